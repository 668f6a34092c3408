use rehop_core as r;
use super::*;
use std::{fmt::Debug, fmt::Display, hash::Hash, panic::RefUnwindSafe, panic::UnwindSafe, str::FromStr, time::Duration, time::SystemTime};


fn broker_version_fields(r::BrokerVersion { major, minor, patch }: r::BrokerVersion) { is::<u32>(major); is::<u32>(minor); is::<u32>(patch); }
fn broker_version_traits(it: r::BrokerVersion) -> impl Debug + Clone + Copy + PartialEq + Eq + PartialOrd + Ord + Hash + FromStr<Err = r::VersionError> + Display + Auto { it }
const fn broker_version_new(a: u32, b: u32, c: u32) -> r::BrokerVersion { r::BrokerVersion::new(a, b, c) }

fn death_fields(r::Death { queue, reason, count, time, exchange, routing_keys, original_expiration, .. }: r::Death) { is::<String>(queue); is::<r::DeathReason>(reason); is::<u64>(count); is::<Option<SystemTime>>(time); is::<Option<String>>(exchange); is::<Vec<String>>(routing_keys); is::<Option<String>>(original_expiration); }
fn death_traits(it: r::Death) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
const _: fn(&lapin::types::FieldTable) -> Vec<r::Death> = r::Death::read_all;

fn death_reason_variants(it: r::DeathReason) { match it {
    r::DeathReason::Rejected | r::DeathReason::Expired | r::DeathReason::MaxLength | r::DeathReason::DeliveryLimit => {}
    r::DeathReason::Other(a) => { is::<String>(a); }
    _ => {} } }
fn death_reason_traits(it: r::DeathReason) -> impl Debug + Clone + PartialEq + Eq + Hash + Display + Auto { it }
const _: fn(&str) -> r::DeathReason = r::DeathReason::from_name;
const _: fn(&r::DeathReason) -> &str = r::DeathReason::name;

fn failure_fields(r::Failure { class, text, .. }: r::Failure) { is::<String>(class); is::<String>(text); }
fn failure_traits(it: r::Failure) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
const _: fn(&str, &str) -> r::Failure = r::Failure::new;

fn failure_record_fields(r::FailureRecord { queue, reason, failure, attempts, origin, first_failed_at, parked_at, consumer, .. }: r::FailureRecord) { is::<String>(queue); is::<r::ParkReason>(reason); is::<r::Failure>(failure); is::<u32>(attempts); is::<r::Route>(origin); is::<SystemTime>(first_failed_at); is::<SystemTime>(parked_at); is::<String>(consumer); }
fn failure_record_traits(it: r::FailureRecord) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
const _: fn(&lapin::types::FieldTable) -> Option<r::FailureRecord> = r::FailureRecord::read;

fn halt_count_variants(it: r::HaltCount) { match it {
    r::HaltCount::FirstAttempts | r::HaltCount::Parked => {}
    _ => {} } }
fn halt_count_traits(it: r::HaltCount) -> impl Debug + Clone + Copy + Default + PartialEq + Eq + Auto { it }

fn halt_policy_traits(it: r::HaltPolicy) -> impl Debug + Clone + Copy + PartialEq + Eq + Auto { it }
const _: fn(r::Share, u32) -> Result<r::HaltPolicy, r::HaltPolicyError> = r::HaltPolicy::new;
const _: fn(r::HaltPolicy, r::HaltCount) -> r::HaltPolicy = r::HaltPolicy::with_count;
const _: fn(r::HaltPolicy, Duration) -> r::HaltPolicy = r::HaltPolicy::with_probe_after;
const _: fn(&r::HaltPolicy) -> r::Share = r::HaltPolicy::above;
const _: fn(&r::HaltPolicy) -> u32 = r::HaltPolicy::window;
const _: fn(&r::HaltPolicy) -> r::HaltCount = r::HaltPolicy::count;
const _: fn(&r::HaltPolicy) -> Option<Duration> = r::HaltPolicy::probe_after;

fn halt_policy_error_variants(it: r::HaltPolicyError) { match it {
    r::HaltPolicyError::NotAShare | r::HaltPolicyError::NeverReached | r::HaltPolicyError::WindowOutOfRange => {}
    _ => {} } }
fn halt_policy_error_traits(it: r::HaltPolicyError) -> impl Debug + Clone + PartialEq + Eq + std::error::Error + Display + Auto { it }

fn names_traits<'a>(it: r::Names<'a>) -> impl Debug + Clone + Copy + PartialEq + Eq + Auto { it }
fn names_of<'a>(a: &'a str) -> r::Names<'a> { <r::Names<'a>>::of(a) }
fn names_dead_letter_exchange<'a>(a: r::Names<'a>) -> String { <r::Names<'a>>::dead_letter_exchange(a) }
fn names_retry_exchange<'a>(a: r::Names<'a>) -> String { <r::Names<'a>>::retry_exchange(a) }
fn names_first_retry_exchange<'a>(a: r::Names<'a>) -> String { <r::Names<'a>>::first_retry_exchange(a) }
fn names_return_exchange<'a>(a: r::Names<'a>) -> String { <r::Names<'a>>::return_exchange(a) }
fn names_parking_exchange<'a>(a: r::Names<'a>) -> String { <r::Names<'a>>::parking_exchange(a) }
fn names_parked_queue<'a>(a: r::Names<'a>) -> String { <r::Names<'a>>::parked_queue(a) }
fn names_receipt_exchange<'a>(a: r::Names<'a>) -> String { <r::Names<'a>>::receipt_exchange(a) }
fn names_rung_queue<'a>(a: r::Names<'a>, b: r::Rung) -> String { <r::Names<'a>>::rung_queue(a, b) }
fn names_after_key<'a>(a: r::Names<'a>, b: u32) -> String { <r::Names<'a>>::after_key(a, b) }

fn park_reason_variants(it: r::ParkReason) { match it {
    r::ParkReason::Exhausted | r::ParkReason::Permanent | r::ParkReason::Undecodable | r::ParkReason::Malformed | r::ParkReason::DeliveryLimit | r::ParkReason::WaitTooLong => {}
    r::ParkReason::Other(a) => { is::<String>(a); }
    _ => {} } }
fn park_reason_traits(it: r::ParkReason) -> impl Debug + Clone + PartialEq + Eq + Hash + Display + Auto { it }
const _: fn(&r::ParkReason) -> &str = r::ParkReason::name;

fn policy_error_variants(it: r::PolicyError) { match it {
    r::PolicyError::NoDelays | r::PolicyError::TooManyDelays | r::PolicyError::DelayOutOfRange | r::PolicyError::TooManyAttempts | r::PolicyError::BackoffDoesNotGrow => {}
    r::PolicyError::TooFewAttempts { least, .. } => { is::<u32>(least); }
    _ => {} } }
fn policy_error_traits(it: r::PolicyError) -> impl Debug + Clone + PartialEq + Eq + std::error::Error + Display + Auto { it }

fn retry_policy_traits(it: r::RetryPolicy) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
const _: fn() -> r::RetryPolicy = r::RetryPolicy::none;
fn retry_policy_new(a: impl IntoIterator<Item = Duration>) -> Result<r::RetryPolicy, r::PolicyError> { r::RetryPolicy::new(a) }
const _: fn(Duration, f64, Duration, Option<u32>) -> Result<r::RetryPolicy, r::PolicyError> = r::RetryPolicy::backoff;
const _: fn(r::RetryPolicy, u32) -> Result<r::RetryPolicy, r::PolicyError> = r::RetryPolicy::with_attempts;
const _: fn(&r::RetryPolicy) -> u32 = r::RetryPolicy::attempts;
const _: fn(&r::RetryPolicy) -> &[Duration] = r::RetryPolicy::delays;
fn retry_policy_rungs(a: &r::RetryPolicy) -> impl DoubleEndedIterator<Item = r::Rung> + ExactSizeIterator + '_ { r::RetryPolicy::rungs(a) }
const _: fn(&r::RetryPolicy) -> bool = r::RetryPolicy::repeats_last_rung;

fn route_fields(r::Route { exchange, routing_key, .. }: r::Route) { is::<String>(exchange); is::<String>(routing_key); }
fn route_traits(it: r::Route) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
fn route_new(a: impl Into<String>, b: impl Into<String>) -> r::Route { r::Route::new(a, b) }

fn rung_traits(it: r::Rung) -> impl Debug + Clone + Copy + PartialEq + Eq + PartialOrd + Ord + Hash + Auto { it }
const _: fn(u32, Duration) -> r::Rung = r::Rung::new;
const _: fn(r::Rung) -> u32 = r::Rung::number;
const _: fn(r::Rung) -> Duration = r::Rung::delay;

fn share_traits(it: r::Share) -> impl Debug + Clone + Copy + PartialEq + Eq + PartialOrd + Ord + FromStr<Err = r::HaltPolicyError> + Display + Auto { it }
const _: fn(r::Share) -> f64 = r::Share::as_fraction;

fn version_error_traits(it: r::VersionError) -> impl Debug + Clone + PartialEq + Eq + std::error::Error + Display + Auto { it }
use r::schedule as _;

fn schedule_cascade_traits(it: r::schedule::Cascade) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
fn schedule_cascade_new(a: impl Into<String>, b: Duration, c: Duration) -> Result<r::schedule::Cascade, r::schedule::CascadeError> { r::schedule::Cascade::new(a, b, c) }
fn schedule_cascade_with_target_exchange(a: r::schedule::Cascade, b: impl Into<String>) -> r::schedule::Cascade { r::schedule::Cascade::with_target_exchange(a, b) }
const _: fn(&r::schedule::Cascade) -> &str = r::schedule::Cascade::name;
const _: fn(&r::schedule::Cascade) -> Duration = r::schedule::Cascade::resolution;
const _: fn(&r::schedule::Cascade) -> Duration = r::schedule::Cascade::max;
const _: fn(&r::schedule::Cascade, Duration) -> Result<(), r::schedule::PastMax> = r::schedule::Cascade::check;
const _: fn(&r::schedule::Cascade, Duration) -> Result<lapin::types::FieldTable, r::schedule::PastMax> = r::schedule::Cascade::headers;

fn schedule_cascade_error_variants(it: r::schedule::CascadeError) { match it {
    r::schedule::CascadeError::BadName | r::schedule::CascadeError::BadResolution | r::schedule::CascadeError::MaxBelowResolution | r::schedule::CascadeError::MaxTooLong => {}
    _ => {} } }
fn schedule_cascade_error_traits(it: r::schedule::CascadeError) -> impl Debug + Clone + PartialEq + Eq + std::error::Error + Display + Auto { it }

fn schedule_past_max_traits(it: r::schedule::PastMax) -> impl Debug + Clone + PartialEq + Eq + std::error::Error + Display + Auto { it }
