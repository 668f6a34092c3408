//! The command line.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use rehop_core::duration;

/// Build a vhost with a history from each seed, run rehop on it, and account for every message
///
/// Uses the broker that REHOP_TEST_URL and REHOP_TEST_MANAGEMENT_URL name, or starts one. Exits 1
/// if any seed fails.
#[derive(Parser)]
#[command(bin_name = "cargo xtask generator")]
pub(crate) struct Options {
    /// The seeds, such as 7 or 1-100,250
    #[arg(long, default_value = "1-20", value_delimiter = ',', value_parser = range)]
    pub(crate) seeds: Vec<RangeInclusive<u64>>,
    /// How many seeds run at once
    #[arg(long, default_value = "12")]
    pub(crate) jobs: NonZeroUsize,
    /// The rehop binary [default: the one built from this checkout]
    #[arg(long, value_name = "PATH")]
    pub(crate) rehop: Option<PathBuf>,
    /// How long one command may take
    #[arg(long, default_value = "2m", value_parser = duration::parse)]
    pub(crate) patience: Duration,
    /// Print the scenario and what each command said, for passing seeds too
    #[arg(long)]
    pub(crate) verbose: bool,
    /// Print only the totals, as JSON. Failing seeds go to standard error
    #[arg(long, conflicts_with = "verbose")]
    pub(crate) json: bool,
}

fn range(text: &str) -> Result<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse()?..=last.parse()?;
    ensure!(!range.is_empty(), "the first seed is above the last");
    Ok(range)
}
