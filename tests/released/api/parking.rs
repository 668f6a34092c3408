use rehop_parking as r;
use super::*;
use std::{borrow::Cow, collections::BTreeMap, collections::BTreeSet, convert::Infallible, fmt::Debug, fmt::Display, hash::Hash, panic::RefUnwindSafe, panic::UnwindSafe, path::Path, path::PathBuf, str::FromStr, time::Duration};


fn archive_fault_variants(it: r::ArchiveFault) { match it {
    r::ArchiveFault::Truncated { messages, .. } => { is::<u64>(messages); }
    r::ArchiveFault::Invalid { line, why, .. } => { is::<u64>(line); is::<String>(why); }
    r::ArchiveFault::Io(a) => { is::<std::io::Error>(a); }
    _ => {} } }
fn archive_fault_traits_2(it: r::Error) -> impl From<r::ArchiveFault> { it }
fn archive_fault_traits(it: r::ArchiveFault) -> impl Send + Sync + Unpin + Debug + std::error::Error + Display + From<std::io::Error> { it }

fn audit_log_traits(it: r::AuditLog) -> impl Debug + Clone + Auto { it }
fn audit_log_new(a: impl Into<PathBuf>) -> r::AuditLog { r::AuditLog::new(a) }
fn audit_log_who(a: r::AuditLog, b: impl Into<String>) -> r::AuditLog { r::AuditLog::who(a, b) }
fn audit_log_note(a: r::AuditLog, b: impl Into<String>) -> r::AuditLog { r::AuditLog::note(a, b) }
const _: fn(&r::AuditLog) -> &Path = r::AuditLog::path;

fn body_variants(it: r::Body) { match it {
    r::Body::Text(a) => { is::<String>(a); }
    r::Body::Base64(a) => { is::<String>(a); }
} }
fn body_traits(it: r::Body) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Auto { it }

fn check_fields(r::Check { name, verdict, detail, .. }: r::Check) { is::<r::CheckName>(name); is::<r::Verdict>(verdict); is::<String>(detail); }
fn check_traits(it: r::Check) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Auto { it }

fn check_name_variants(it: r::CheckName) { match it {
    r::CheckName::Samples | r::CheckName::Complete | r::CheckName::Depth | r::CheckName::Outcomes | r::CheckName::HandlerTime | r::CheckName::Duplicates | r::CheckName::Order => {}
    _ => {} } }
fn check_name_traits(it: r::CheckName) -> impl Debug + Clone + Copy + PartialEq + Eq + serde::Serialize + Display + Auto { it }

fn details_fields(r::Details { summary, first_failed_at, consumer, history, properties, headers, body, .. }: r::Details) { is::<r::Summary>(summary); is::<Option<jiff::Timestamp>>(first_failed_at); is::<Option<String>>(consumer); is::<Vec<r::HistoryEntry>>(history); is::<BTreeMap<String, serde_json::Value>>(properties); is::<BTreeMap<String, serde_json::Value>>(headers); is::<r::Body>(body); }
fn details_traits(it: r::Details) -> impl Debug + Clone + PartialEq + serde::Serialize + Auto { it }

fn discard_report_fields(r::DiscardReport { id, depth_before, discarded, archive, .. }: r::DiscardReport) { is::<String>(id); is::<u64>(depth_before); is::<u64>(discarded); is::<Option<PathBuf>>(archive); }
fn discard_report_traits(it: r::DiscardReport) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Auto { it }

fn error_variants(it: r::Error) { match it {
    r::Error::CutShort => {}
    r::Error::Connect(a) => { is::<Box<rehop_broker::ConnectError>>(a); }
    r::Error::NoQueue { queue, vhost, .. } => { is::<String>(queue); is::<String>(vhost); }
    r::Error::Busy { queue, holder, .. } => { is::<String>(queue); is::<String>(holder); }
    r::Error::UnsafeToLook { queue, why, .. } => { is::<String>(queue); is::<String>(why); }
    r::Error::Unsupported { queue, why, .. } => { is::<String>(queue); is::<&'static str>(why); }
    r::Error::Refused { action, source, .. } => { is::<String>(action); is::<rehop_broker::Refusal>(source); }
    r::Error::Lost { action, source, .. } => { is::<String>(action); is::<Option<lapin::Error>>(source); }
    r::Error::Publish { id, queue, source, .. } => { is::<String>(id); is::<String>(queue); is::<Box<rehop_broker::PublishError>>(source); }
    r::Error::KeyWouldChange { queue, exchange, .. } => { is::<String>(queue); is::<String>(exchange); }
    r::Error::File { action, path, source, .. } => { is::<&'static str>(action); is::<PathBuf>(path); is::<std::io::Error>(source); }
    r::Error::Archive(a) => { is::<r::ArchiveFault>(a); }
    r::Error::PastRetention { queue, count, retention, .. } => { is::<String>(queue); is::<u64>(count); is::<Duration>(retention); }
    _ => {} } }
fn error_traits(it: r::Error) -> impl Send + Sync + Unpin + Debug + std::error::Error + Display + From<rehop_broker::ConnectError> { it }

fn evidence_variants(it: r::Evidence) { match it {
    r::Evidence::Receipts | r::Evidence::Inferred | r::Evidence::None => {}
    _ => {} } }
fn evidence_traits(it: r::Evidence) -> impl Debug + Clone + Copy + PartialEq + Eq + serde::Serialize + Auto { it }

fn filter_fields(r::Filter { ids, error, class, reason, group, key, headers, body, search, since, until, limit, .. }: r::Filter) { is::<BTreeSet<String>>(ids); is::<Option<String>>(error); is::<Option<String>>(class); is::<Option<String>>(reason); is::<Option<r::GroupId>>(group); is::<Option<String>>(key); is::<BTreeMap<String, String>>(headers); is::<Option<String>>(body); is::<Option<String>>(search); is::<Option<jiff::Timestamp>>(since); is::<Option<jiff::Timestamp>>(until); is::<Option<u64>>(limit); }
fn filter_traits_3(it: r::Selection) -> impl From<&'static r::Filter> { it }
fn filter_traits_2(it: r::Filter) -> impl serde::de::DeserializeOwned where r::Filter: Default { it }
fn filter_traits(it: r::Filter) -> impl Debug + Clone + Default + PartialEq + Eq + serde::Serialize + Auto { it }
const _: fn(&r::Filter, &r::ParkedMessage) -> bool = r::Filter::matches;

fn group_fields(r::Group { id, class, pattern, count, oldest, newest, example_id, example_error, .. }: r::Group) { is::<r::GroupId>(id); is::<String>(class); is::<String>(pattern); is::<u64>(count); is::<Option<jiff::Timestamp>>(oldest); is::<Option<jiff::Timestamp>>(newest); is::<String>(example_id); is::<String>(example_error); }
fn group_traits(it: r::Group) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Auto { it }

fn group_id_traits_2(it: String) -> impl From<r::GroupId> { it }
fn group_id_traits(it: r::GroupId) -> impl Debug + Clone + Copy + PartialEq + Eq + Hash + PartialOrd + Ord + serde::Serialize + serde::de::DeserializeOwned + Display + FromStr<Err = &'static str> + TryFrom<String, Error = &'static str> + Auto { it }

fn groups_fields(r::Groups { depth, matched, groups, ungrouped, .. }: r::Groups) { is::<u64>(depth); is::<u64>(matched); is::<Vec<r::Group>>(groups); is::<u64>(ungrouped); }
fn groups_traits(it: r::Groups) -> impl Debug + Clone + Default + PartialEq + Eq + serde::Serialize + Auto { it }

fn history_entry_fields(r::HistoryEntry { queue, reason, count, first_at, .. }: r::HistoryEntry) { is::<String>(queue); is::<String>(reason); is::<u64>(count); is::<Option<jiff::Timestamp>>(first_at); }
fn history_entry_traits(it: r::HistoryEntry) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Auto { it }

fn import_traits(it: r::Import) -> impl Send + Sync + Unpin + Debug { it }
const _: fn(r::Import, &r::Filter) -> r::Import = r::Import::filter;
const _: fn(r::Import, bool) -> r::Import = r::Import::allow_partial;
const _: fn(r::Import, bool) -> r::Import = r::Import::allow_expired;
async fn import_run(a: r::Import, b: impl std::io::Read + Send + 'static) -> Result<r::ImportReport, r::Error> { send(r::Import::run(a, b)).await }

fn import_report_fields(r::ImportReport { id, read, imported, notices, .. }: r::ImportReport) { is::<String>(id); is::<u64>(read); is::<u64>(imported); is::<Vec<String>>(notices); }
fn import_report_traits(it: r::ImportReport) -> impl Debug + Clone + Default + PartialEq + Eq + serde::Serialize + Auto { it }

fn keep_variants(it: r::Keep) { match it {
    r::Keep::Nothing => {}
    r::Keep::File(a) => { is::<PathBuf>(a); }
    r::Keep::InFolder(a) => { is::<PathBuf>(a); }
    _ => {} } }
fn keep_traits(it: r::Keep) -> impl Debug + Clone + PartialEq + Eq + Auto { it }

fn listing_traits(it: r::Listing) -> impl Debug + Iterator<Item = Result<r::ParkedMessage, r::Error>> + ExactSizeIterator + Auto { it }
const _: fn(&r::Listing) -> u64 = r::Listing::depth;
fn listing_export(a: r::Listing, b: impl std::io::Write) -> Result<(), r::Error> { r::Listing::export(a, b) }
const _: fn(r::Listing, &Path) -> Result<(), r::Error> = r::Listing::export_to_file;

fn lot_traits(it: r::Lot) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
const _: fn(&str) -> r::Lot = r::Lot::of;
const _: fn(&str) -> r::Lot = r::Lot::foreign;
const _: fn(&str, &str) -> r::Lot = r::Lot::foreign_of;
const _: fn(&r::Lot) -> &str = r::Lot::queue;
const _: fn(&r::Lot) -> Option<&str> = r::Lot::work_queue;

fn order_by_variants(it: r::OrderBy) { match it {
    r::OrderBy::RoutingKey => {}
    r::OrderBy::Header(a) => { is::<String>(a); }
    _ => {} } }
fn order_by_traits(it: r::OrderBy) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + FromStr<Err = Infallible> + Auto { it }

fn parked_by_variants(it: r::ParkedBy) { match it {
    r::ParkedBy::Middleware | r::ParkedBy::Broker | r::ParkedBy::Publisher => {}
    _ => {} } }
fn parked_by_traits(it: r::ParkedBy) -> impl Debug + Clone + Copy + PartialEq + Eq + serde::Serialize + Auto { it }

fn parked_message_traits(it: r::ParkedMessage) -> impl Clone + Debug + Auto { it }
const _: fn(&r::ParkedMessage) -> r::Summary = r::ParkedMessage::summary;
const _: fn(&r::ParkedMessage) -> r::Details = r::ParkedMessage::details;
const _: fn(&r::ParkedMessage) -> Cow<'_, str> = r::ParkedMessage::id;
const _: fn(&r::ParkedMessage) -> Option<&str> = r::ParkedMessage::queue;
const _: fn(&r::ParkedMessage) -> Option<jiff::Timestamp> = r::ParkedMessage::parked_at;
const _: fn(&r::ParkedMessage) -> &str = r::ParkedMessage::reason;
const _: fn(&r::ParkedMessage) -> &rehop_core::Failure = r::ParkedMessage::failure;
const _: fn(&r::ParkedMessage) -> r::GroupId = r::ParkedMessage::group;
const _: fn(&r::ParkedMessage) -> &rehop_core::Route = r::ParkedMessage::origin;
const _: fn(&r::ParkedMessage) -> u32 = r::ParkedMessage::replays;
const _: fn(&r::ParkedMessage) -> &lapin::BasicProperties = r::ParkedMessage::properties;
const _: fn(&r::ParkedMessage) -> &[u8] = r::ParkedMessage::body;

fn parking_lot_traits(it: r::ParkingLot) -> impl Send + Sync + Unpin + Debug + Clone { it }
async fn parking_lot_discard(a: &r::ParkingLot, b: impl Into<r::Selection> + Send, c: r::Keep, d: &r::AuditLog) -> Result<r::DiscardReport, r::Error> { send(r::ParkingLot::discard(a, b, c, d)).await }
const _: fn(&r::ParkingLot, &r::AuditLog) -> r::Import = r::ParkingLot::import;
async fn parking_lot_groups(a: &r::ParkingLot, b: &r::Filter) -> Result<r::Groups, r::Error> { send(r::ParkingLot::groups(a, b)).await }
async fn parking_lot_list(a: &r::ParkingLot, b: &r::Filter) -> Result<r::Listing, r::Error> { send(r::ParkingLot::list(a, b)).await }
async fn parking_lot_scan<S: Send + 'static>(a: &r::ParkingLot, b: &r::Filter, c: S, d: impl FnMut(&mut S, r::ParkedMessage) + Send + 'static) -> Result<(S, u64), r::Error> { send(r::ParkingLot::scan::<S>(a, b, c, d)).await }
const _: fn(rehop_broker::Broker, r::Lot) -> r::ParkingLot = r::ParkingLot::new;
const _: fn(r::ParkingLot, rehop_broker::management::Management) -> r::ParkingLot = r::ParkingLot::with_management;
const _: fn(r::ParkingLot, Duration) -> r::ParkingLot = r::ParkingLot::with_wait;
const _: fn(r::ParkingLot) -> r::ParkingLot = r::ParkingLot::accept_unsafe_look;
const _: fn(&r::ParkingLot) -> &r::Lot = r::ParkingLot::lot;
async fn parking_lot_place(a: &r::ParkingLot) -> Result<r::Place, r::Error> { send(r::ParkingLot::place(a)).await }
fn parking_lot_replay(a: &r::ParkingLot, b: impl Into<r::Selection>, c: &r::AuditLog) -> r::Replay { r::ParkingLot::replay(a, b, c) }
async fn parking_lot_preview(a: &r::ParkingLot, b: &r::Filter) -> Result<r::Preview, r::Error> { send(r::ParkingLot::preview(a, b)).await }
fn parking_lot_triage(a: &r::ParkingLot, b: &[rehop_topology::TriageRule], c: impl Into<PathBuf>, d: &r::AuditLog) -> r::Triage { r::ParkingLot::triage(a, b, c, d) }

fn phase_variants(it: r::Phase) { match it {
    r::Phase::Scanning | r::Phase::Sampling | r::Phase::Replaying | r::Phase::Settling => {}
    _ => {} } }
fn phase_traits(it: r::Phase) -> impl Debug + Clone + Copy + Default + PartialEq + Eq + serde::Serialize + Auto { it }

fn place_fields(r::Place { broker, cluster, version, vhost, queue, lot, .. }: r::Place) { is::<String>(broker); is::<Option<String>>(cluster); is::<Option<String>>(version); is::<String>(vhost); is::<Option<String>>(queue); is::<String>(lot); }
fn place_traits(it: r::Place) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Auto { it }

fn preview_fields(r::Preview { depth, matched, groups, targets, without_target, first, .. }: r::Preview) { is::<u64>(depth); is::<u64>(matched); is::<Vec<r::Group>>(groups); is::<BTreeMap<String, u64>>(targets); is::<u64>(without_target); is::<Vec<r::Summary>>(first); }
fn preview_traits_2(it: r::Selection) -> impl From<&'static r::Preview> { it }
fn preview_traits(it: r::Preview) -> impl Debug + Clone + serde::Serialize + Auto { it }

fn progress_fields(r::Progress { phase, selected, replayed, succeeded, failed_again, .. }: r::Progress) { is::<r::Phase>(phase); is::<u64>(selected); is::<u64>(replayed); is::<u64>(succeeded); is::<u64>(failed_again); }
fn progress_traits(it: r::Progress) -> impl Debug + Clone + Copy + Default + PartialEq + Eq + serde::Serialize + Auto { it }

fn replay_traits(it: r::Replay) -> impl Send + Unpin + Debug { it }
const _: fn(r::Replay, u32) -> r::Replay = r::Replay::rate;
const _: fn(r::Replay, bool) -> r::Replay = r::Replay::sample;
const _: fn(r::Replay, rehop_core::Share) -> r::Replay = r::Replay::max_failures;
const _: fn(r::Replay, r::OrderBy) -> r::Replay = r::Replay::order_by;
const _: fn(r::Replay, Duration) -> r::Replay = r::Replay::max_p95;
const _: fn(r::Replay, Duration) -> r::Replay = r::Replay::outcome_timeout;
const _: fn(r::Replay, Duration) -> r::Replay = r::Replay::settle;
const _: fn(r::Replay, Duration) -> r::Replay = r::Replay::pass;
fn replay_observe(a: r::Replay, b: impl FnMut(r::ReplayEvent<'_>) + Send + 'static) -> r::Replay { r::Replay::observe(a, b) }
const _: fn(r::Replay, tokio_util::sync::CancellationToken) -> r::Replay = r::Replay::stop_on;
async fn replay_run(a: r::Replay) -> Result<r::ReplayReport, r::Error> { send(r::Replay::run(a)).await }

fn replay_event_variants<'a>(it: r::ReplayEvent<'a>) { match it {
    r::ReplayEvent::Selected(a) => { is::<&'a r::Preview>(a); }
    r::ReplayEvent::Sampled(a) => { is::<&'a r::Sample>(a); }
    r::ReplayEvent::Progress(a) => { is::<r::Progress>(a); }
    r::ReplayEvent::Notice(a) => { is::<&'a str>(a); }
    _ => {} } }
fn replay_event_traits<'a>(it: r::ReplayEvent<'a>) -> impl Debug + Clone + Copy + Auto { it }

fn replay_report_fields(r::ReplayReport { id, place, depth_before, depth_after, selected, replayed, in_doubt, succeeded, discarded, failed_again, unknown, evidence, handler_p95_ms, duplicates, rate, passes, samples, stopped, notices, checks, .. }: r::ReplayReport) { is::<String>(id); is::<r::Place>(place); is::<u64>(depth_before); is::<Option<u64>>(depth_after); is::<u64>(selected); is::<u64>(replayed); is::<u64>(in_doubt); is::<u64>(succeeded); is::<u64>(discarded); is::<u64>(failed_again); is::<u64>(unknown); is::<r::Evidence>(evidence); is::<Option<f64>>(handler_p95_ms); is::<u64>(duplicates); is::<Option<f64>>(rate); is::<u32>(passes); is::<Vec<r::Sample>>(samples); is::<Option<r::Stop>>(stopped); is::<Vec<String>>(notices); is::<Vec<r::Check>>(checks); }
fn replay_report_traits(it: r::ReplayReport) -> impl Debug + Clone + PartialEq + serde::Serialize + Auto { it }
const _: fn(&r::ReplayReport) -> bool = r::ReplayReport::passed;

fn rule_report_fields(r::RuleReport { name, action, due, done, waiting, problem, .. }: r::RuleReport) { is::<String>(name); is::<&'static str>(action); is::<u64>(due); is::<u64>(done); is::<u64>(waiting); is::<Option<String>>(problem); }
fn rule_report_traits(it: r::RuleReport) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Auto { it }

fn sample_fields(r::Sample { id, group, outcome, evidence, error, .. }: r::Sample) { is::<String>(id); is::<r::GroupId>(group); is::<r::SampleOutcome>(outcome); is::<r::Evidence>(evidence); is::<Option<String>>(error); }
fn sample_traits(it: r::Sample) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Auto { it }

fn sample_outcome_variants(it: r::SampleOutcome) { match it {
    r::SampleOutcome::Succeeded | r::SampleOutcome::Failed | r::SampleOutcome::Unknown => {}
    _ => {} } }
fn sample_outcome_traits(it: r::SampleOutcome) -> impl Debug + Clone + Copy + PartialEq + Eq + serde::Serialize + Auto { it }

fn selection_traits(it: r::Selection) -> impl Debug + Clone + Auto { it }

fn stop_variants(it: r::Stop) { match it {
    r::Stop::SampleFailed | r::Stop::NoConsumer | r::Stop::NoOutcome | r::Stop::TooManyFailures | r::Stop::ConsumerHalted | r::Stop::Interrupted => {}
    r::Stop::Error(a) => { is::<String>(a); }
    _ => {} } }
fn stop_traits(it: r::Stop) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Display + Auto { it }

fn summary_fields(r::Summary { id, queue, parked_at, parked_by, reason, attempts, replays, class, error, group, exchange, routing_key, body_bytes, .. }: r::Summary) { is::<String>(id); is::<Option<String>>(queue); is::<Option<jiff::Timestamp>>(parked_at); is::<r::ParkedBy>(parked_by); is::<String>(reason); is::<Option<u32>>(attempts); is::<u32>(replays); is::<String>(class); is::<String>(error); is::<r::GroupId>(group); is::<String>(exchange); is::<String>(routing_key); is::<usize>(body_bytes); }
fn summary_traits(it: r::Summary) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Auto { it }

fn triage_traits(it: r::Triage) -> impl Send + Sync + Unpin + Debug { it }
const _: fn(r::Triage, rehop_topology::Escalation) -> r::Triage = r::Triage::escalate_unmatched_to;
const _: fn(r::Triage, bool) -> r::Triage = r::Triage::dry_run;
const _: fn(r::Triage, u32) -> r::Triage = r::Triage::rate;
const _: fn(r::Triage, tokio_util::sync::CancellationToken) -> r::Triage = r::Triage::stop_on;
async fn triage_run(a: r::Triage) -> Result<r::TriageReport, r::Error> { send(r::Triage::run(a)).await }

fn triage_report_fields(r::TriageReport { lot, depth, dry_run, rules, unmatched, .. }: r::TriageReport) { is::<String>(lot); is::<u64>(depth); is::<bool>(dry_run); is::<Vec<r::RuleReport>>(rules); is::<r::RuleReport>(unmatched); }
fn triage_report_traits(it: r::TriageReport) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Auto { it }
const _: fn(&r::TriageReport) -> bool = r::TriageReport::passed;

fn verdict_variants(it: r::Verdict) { match it {
    r::Verdict::Pass | r::Verdict::Fail | r::Verdict::NotRun => {}
    _ => {} } }
fn verdict_traits(it: r::Verdict) -> impl Debug + Clone + Copy + PartialEq + Eq + serde::Serialize + Display + Auto { it }
