//! An HTTP service that takes orders, and works through them with rehop.

pub mod handlers;
pub mod http;
pub mod payments;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use serde::{Deserialize, Serialize};

pub const TOPOLOGY: &str = include_str!("../topology.yaml");
pub const EVENTS: &str = "shop.events";

/// What the handlers and the routes share. A real service would have a database here.
#[derive(Default)]
pub struct App {
    pub payments: payments::Provider,
    pub cancelled: Mutex<BTreeSet<u64>>,
    /// By order, so that a message that comes twice counts once.
    pub ledger: Mutex<BTreeMap<u64, i64>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub id: u64,
    pub card: String,
    pub cents: i64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Payment {
    pub order: u64,
    pub cents: i64,
}
