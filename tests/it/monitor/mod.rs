//! `rehop status`, `rehop alerts`, `rehop serve` and its console.

mod access;
mod alerts;
mod browser;
mod console;
mod discovery;
mod incident;
mod login;
mod prometheus;
mod roles;
mod scale;
mod shop;
mod status;
