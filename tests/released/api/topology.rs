use rehop_topology as r;
use super::*;
use std::{collections::BTreeMap, collections::BTreeSet, fmt::Debug, fmt::Display, hash::Hash, ops::Range, panic::RefUnwindSafe, panic::UnwindSafe, path::Path, str::FromStr, time::Duration};


fn alerts_fields(r::Alerts { parked_for, parked_per_minute, oldest_parked, replay_success, parked_share, stuck_for, no_consumer_for, retention_left, halted, drift, .. }: r::Alerts) { is::<Option<Duration>>(parked_for); is::<Option<u32>>(parked_per_minute); is::<Option<Duration>>(oldest_parked); is::<Option<f64>>(replay_success); is::<Option<f64>>(parked_share); is::<Option<Duration>>(stuck_for); is::<Option<Duration>>(no_consumer_for); is::<Option<f64>>(retention_left); is::<bool>(halted); is::<bool>(drift); }
fn alerts_traits(it: r::Alerts) -> impl Debug + Clone + PartialEq + Default + Auto { it }

fn apply_progress_variants<'a>(it: r::ApplyProgress<'a>) { match it {
    r::ApplyProgress::WaitingForLock { holder, .. } => { is::<&'a str>(holder); }
    r::ApplyProgress::WaitingForNode { node, .. } => { is::<&'a str>(node); }
    r::ApplyProgress::FinishingDelete { queue, .. } => { is::<&'a str>(queue); }
    r::ApplyProgress::Finished { step, done, total, .. } => { is::<&'a r::PlanStep>(step); is::<usize>(done); is::<usize>(total); }
    r::ApplyProgress::ProvingEmpty { queues, .. } => { is::<usize>(queues); }
    r::ApplyProgress::Migrating { queue, phase, .. } => { is::<&'a str>(queue); is::<r::MigrationPhase>(phase); }
    r::ApplyProgress::Moved { from, moved, left, .. } => { is::<&'a str>(from); is::<u64>(moved); is::<u64>(left); }
    _ => {} } }
fn apply_progress_traits<'a>(it: r::ApplyProgress<'a>) -> impl Debug + Clone + Copy + Auto { it }

fn apply_report_traits(it: r::ApplyReport) -> impl Debug + Clone + serde::Serialize + Auto { it }
const _: fn(&r::ApplyReport) -> &r::Plan = r::ApplyReport::plan;
const _: fn(&r::ApplyReport) -> usize = r::ApplyReport::changes;
const _: fn(&r::ApplyReport) -> &[r::PlanNote] = r::ApplyReport::notes;

fn attach_variants(it: r::Attach) { match it {
    r::Attach::Arguments => {}
    r::Attach::Policy { name, displaces, .. } => { is::<String>(name); is::<Vec<String>>(displaces); }
    _ => {} } }
fn attach_traits(it: r::Attach) -> impl Debug + Clone + PartialEq + Eq + Auto { it }

fn checker_traits(it: r::Checker) -> impl Debug + Clone + Auto { it }
const _: rehop_core::BrokerVersion = r::Checker::DEFAULT_VERSION;
const _: fn(rehop_core::BrokerVersion) -> r::Checker = r::Checker::new;
const _: fn(r::Checker, &r::Rule) -> r::Checker = r::Checker::allow;
fn checker_allow_for(a: r::Checker, b: &r::Rule, c: impl Into<String>) -> r::Checker { r::Checker::allow_for(a, b, c) }
const _: fn(&r::Checker, &r::Topology) -> Vec<r::Finding> = r::Checker::topology;
const _: fn(&r::Checker, &r::VhostDefinitions) -> Vec<r::Finding> = r::Checker::definitions;

fn conflict_fields(r::Conflict { object, group, message, differences, help, rule, .. }: r::Conflict) { is::<r::objects::ObjectName>(object); is::<String>(group); is::<String>(message); is::<Vec<r::Difference>>(differences); is::<String>(help); is::<Option<&'static str>>(rule); }
fn conflict_traits(it: r::Conflict) -> impl Debug + Clone + serde::Serialize + Display + Auto { it }

fn dead_letter_strategy_variants(it: r::DeadLetterStrategy) { match it {
    r::DeadLetterStrategy::AtMostOnce | r::DeadLetterStrategy::AtLeastOnce => {}
    _ => {} } }
fn dead_letter_strategy_traits(it: r::DeadLetterStrategy) -> impl Debug + Clone + Copy + PartialEq + Eq + Auto { it }

fn definitions_traits(it: r::Definitions) -> impl Debug + Clone + Auto { it }
fn definitions_parse(a: impl Into<String>, b: &[u8]) -> Result<r::Definitions, r::LoadError> { r::Definitions::parse(a, b) }
fn definitions_write<'a>(a: impl IntoIterator<Item = (Option<&'a str>, &'a r::objects::Objects)>) -> String { r::Definitions::write(a) }
const _: fn(&r::Definitions) -> Option<rehop_core::BrokerVersion> = r::Definitions::broker_version;
const _: fn(&r::Definitions) -> &[r::VhostDefinitions] = r::Definitions::vhosts;

fn delay_traits(it: r::Delay) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
const _: fn(&r::Delay) -> &str = r::Delay::name;
const _: fn(&r::Delay) -> Duration = r::Delay::after;
const _: fn(&r::Delay) -> &r::objects::Destination = r::Delay::target;
const _: fn(&r::Delay) -> Option<&str> = r::Delay::key;

fn difference_fields(r::Difference { property, broker, file, .. }: r::Difference) { is::<String>(property); is::<Option<r::objects::Value>>(broker); is::<Option<r::objects::Value>>(file); }
fn difference_traits(it: r::Difference) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Display + Auto { it }

fn envelope_traits(it: r::Envelope) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
fn envelope_new(a: impl Into<String>, b: impl Into<String>) -> r::Envelope { r::Envelope::new(a, b) }
fn envelope_with_header(a: r::Envelope, b: impl Into<String>, c: impl Into<r::objects::Value>) -> r::Envelope { r::Envelope::with_header(a, b, c) }
const _: fn(&r::Envelope) -> &str = r::Envelope::exchange;
const _: fn(&r::Envelope) -> &str = r::Envelope::key;

fn escalation_variants(it: r::Escalation) { match it {
    r::Escalation::Webhook(a) => { is::<String>(a); }
    r::Escalation::Program(a) => { is::<Vec<String>>(a); }
    _ => {} } }
fn escalation_traits(it: r::Escalation) -> impl Clone + PartialEq + Eq + Debug + Auto { it }

fn export_traits(it: r::Export) -> impl Debug + Clone + Auto { it }
const _: fn(Option<&str>, &r::objects::Objects, rehop_core::BrokerVersion) -> r::Export = r::Export::new;
const _: fn(&r::Export) -> &str = r::Export::yaml;
const _: fn(&r::Export) -> &[String] = r::Export::notes;
const _: fn(&r::Export) -> &[String] = r::Export::faults;

fn finding_traits(it: r::Finding) -> impl Debug + Clone + PartialEq + Eq + Display + serde::Serialize + Auto { it }
const _: fn(&r::Finding) -> &'static r::Rule = r::Finding::rule;
const _: fn(&r::Finding) -> r::Severity = r::Finding::severity;
const _: fn(&r::Finding) -> &r::objects::ObjectName = r::Finding::object;
const _: fn(&r::Finding) -> &str = r::Finding::message;
const _: fn(&r::Finding) -> &str = r::Finding::help;
const _: fn(&r::Finding) -> &[r::Hop] = r::Finding::path;
const _: fn(&r::Finding) -> Option<&r::Location> = r::Finding::location;

fn graph_traits(it: r::Graph) -> impl Debug + Clone + Auto { it }
const _: fn(&r::Graph) -> String = r::Graph::to_mermaid;
const _: fn(&r::Graph) -> String = r::Graph::to_dot;
const _: fn(rehop_core::BrokerVersion) -> r::Graph = r::Graph::new;
const _: fn(rehop_core::BrokerVersion) -> r::Graph = r::Graph::unfolded;
const _: fn(r::Graph, &r::Topology) -> r::Graph = r::Graph::with_topology;
const _: fn(r::Graph, Option<&str>, &r::objects::Objects) -> r::Graph = r::Graph::with_objects;

fn hop_traits(it: r::Hop) -> impl Debug + Clone + PartialEq + Eq + serde::Serialize + Display + Auto { it }
const _: fn(&r::Hop) -> &r::objects::ObjectName = r::Hop::object;
const _: fn(&r::Hop) -> Option<&str> = r::Hop::reason;

fn load_error_traits(it: r::LoadError) -> impl Clone + PartialEq + Eq + From<r::Mistake> + Display + Debug + std::error::Error + Auto { it }
const _: fn(&r::LoadError) -> &[r::Mistake] = r::LoadError::mistakes;

fn loader_traits(it: r::Loader) -> impl Clone + Default + Auto { it }
const _: fn() -> r::Loader = r::Loader::new;
fn loader_path(a: r::Loader, b: impl AsRef<Path>) -> r::Loader { r::Loader::path(a, b) }
fn loader_text(a: r::Loader, b: impl Into<String>, c: impl Into<Vec<u8>>) -> r::Loader { r::Loader::text(a, b, c) }
fn loader_env(a: r::Loader, b: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> r::Loader { r::Loader::env(a, b) }
const _: fn(&r::Loader) -> Result<Vec<r::Topology>, r::LoadError> = r::Loader::load_all;
const _: fn(&r::Loader) -> Result<r::Topology, r::LoadError> = r::Loader::load;

fn location_traits(it: r::Location) -> impl Clone + Display + Debug + PartialEq + Eq + Auto { it }
const _: fn(&r::Location) -> &str = r::Location::file;
const _: fn(&r::Location) -> usize = r::Location::line;
const _: fn(&r::Location) -> usize = r::Location::column;
const _: fn(&r::Location) -> &str = r::Location::file_text;
const _: fn(&r::Location) -> Range<usize> = r::Location::span;

fn migration_phase_variants(it: r::MigrationPhase) { match it {
    r::MigrationPhase::DeclareHolding | r::MigrationPhase::MoveOut | r::MigrationPhase::RebindOut | r::MigrationPhase::ProveOldEmpty | r::MigrationPhase::DeleteOld | r::MigrationPhase::DeclareNew | r::MigrationPhase::MoveBack | r::MigrationPhase::RebindBack | r::MigrationPhase::ProveHoldingEmpty | r::MigrationPhase::DeleteHolding | r::MigrationPhase::CleanUp => {}
    _ => {} } }
fn migration_phase_traits(it: r::MigrationPhase) -> impl Debug + Clone + Copy + PartialEq + Eq + Display + Auto { it }

fn mistake_traits(it: r::Mistake) -> impl Debug + Clone + PartialEq + Eq + Display + Auto { it }
const _: fn(&r::Mistake) -> &str = r::Mistake::message;
const _: fn(&r::Mistake) -> Option<&r::Location> = r::Mistake::location;
const _: fn(&r::Mistake) -> Option<&str> = r::Mistake::help;

fn note_kind_variants(it: r::NoteKind) { match it {
    r::NoteKind::Extra | r::NoteKind::Kept | r::NoteKind::Unseen | r::NoteKind::Warning => {}
    _ => {} } }
fn note_kind_traits(it: r::NoteKind) -> impl Debug + Clone + Copy + PartialEq + Eq + serde::Serialize + Auto { it }

fn overflow_variants(it: r::Overflow) { match it {
    r::Overflow::DropHead | r::Overflow::RejectPublish | r::Overflow::RejectPublishDlx => {}
    _ => {} } }
fn overflow_traits(it: r::Overflow) -> impl Debug + Clone + Copy + PartialEq + Eq + Auto { it }

fn plan_traits(it: r::Plan) -> impl Display + Debug + Clone + Default + serde::Serialize + Auto { it }
const _: fn(&r::Plan) -> &str = r::Plan::vhost;
const _: fn(&r::Plan) -> &[r::PlanStep] = r::Plan::steps;
const _: fn(&r::Plan) -> &[r::Conflict] = r::Plan::conflicts;
const _: fn(&r::Plan) -> &[r::PlanNote] = r::Plan::notes;
const _: fn(&r::Plan) -> &[r::objects::ObjectName] = r::Plan::unchanged;
const _: fn(&r::Plan) -> bool = r::Plan::has_drift;
const _: fn(&r::Plan) -> bool = r::Plan::needs_consent;

fn plan_note_fields(r::PlanNote { kind, group, message, rule, .. }: r::PlanNote) { is::<r::NoteKind>(kind); is::<Option<String>>(group); is::<String>(message); is::<Option<&'static str>>(rule); }
fn plan_note_traits(it: r::PlanNote) -> impl Debug + Clone + serde::Serialize + Display + Auto { it }

fn plan_step_traits(it: r::PlanStep) -> impl Debug + Clone + Display + serde::Serialize + Auto { it }
const _: fn(&r::PlanStep) -> r::StepKind = r::PlanStep::kind;
const _: fn(&r::PlanStep) -> &str = r::PlanStep::group;
const _: fn(&r::PlanStep) -> Option<r::objects::ObjectName> = r::PlanStep::object;
const _: fn(&r::PlanStep) -> &[r::Difference] = r::PlanStep::differences;
const _: fn(&r::PlanStep) -> Option<r::QueueLoad> = r::PlanStep::at_stake;

fn policies_traits<'a>(it: r::Policies<'a>) -> impl Debug + Auto { it }
fn policies_new<'a>(a: &'a r::objects::Objects, b: rehop_core::BrokerVersion) -> r::Policies<'a> { <r::Policies<'a>>::new(a, b) }
fn policies_queue<'a>(a: &r::Policies<'a>, b: &str, c: &'a r::objects::Queue) -> r::QueueSettings<'a> { <r::Policies<'a>>::queue(a, b, c) }
fn policies_queue_outcomes<'a>(a: &r::Policies<'a>, b: &str, c: &'a r::objects::Queue) -> Vec<r::QueueSettings<'a>> { <r::Policies<'a>>::queue_outcomes(a, b, c) }
fn policies_alternate_exchange<'a>(a: &r::Policies<'a>, b: &str, c: &'a r::objects::Exchange) -> Option<r::Setting<'a, &'a str>> { <r::Policies<'a>>::alternate_exchange(a, b, c) }

fn policy_choice_fields<'a>(r::PolicyChoice { applied, tied, shadowed, skipped, undecided, .. }: r::PolicyChoice<'a>) { is::<Option<&'a str>>(applied); is::<Vec<&'a str>>(tied); is::<Vec<&'a str>>(shadowed); is::<Vec<(&'a str, &'a str)>>(skipped); is::<Vec<&'a str>>(undecided); }
fn policy_choice_traits<'a>(it: r::PolicyChoice<'a>) -> impl Debug + Clone + Default + PartialEq + Eq + Auto { it }

fn prepared_apply_traits_2(it: r::PreparedApply<'static>) -> impl Debug { it }
fn prepared_apply_traits<'a>(it: r::PreparedApply<'a>) -> impl Send + Sync + Unpin { it }
fn prepared_apply_plan<'s>(a: &'s r::PreparedApply<'_>) -> &'s r::Plan { <r::PreparedApply<'_>>::plan(a) }
async fn prepared_apply_apply(a: r::PreparedApply<'_>) -> Result<r::ApplyReport, r::ProvisionError> { send(<r::PreparedApply<'_>>::apply(a)).await }

fn provision_error_variants(it: r::ProvisionError) { match it {
    r::ProvisionError::PruneWithoutOwner | r::ProvisionError::PruneEverything => {}
    r::ProvisionError::Address(a) => { is::<rehop_broker::AddressError>(a); }
    r::ProvisionError::Connect(a) => { is::<rehop_broker::ConnectError>(a); }
    r::ProvisionError::Management(a) => { is::<rehop_broker::management::ManagementError>(a); }
    r::ProvisionError::Conflicts(a) => { is::<Box<r::Plan>>(a); }
    r::ProvisionError::NeedsManagement { work, reason, .. } => { is::<&'static str>(work); is::<String>(reason); }
    r::ProvisionError::Locked { lock, holder, waited, .. } => { is::<String>(lock); is::<String>(holder); is::<Duration>(waited); }
    r::ProvisionError::DifferentBrokers { amqp, management, evidence, .. } => { is::<String>(amqp); is::<String>(management); is::<String>(evidence); }
    r::ProvisionError::UnknownExchangeType { exchange, kind, .. } => { is::<String>(exchange); is::<String>(kind); }
    r::ProvisionError::Forbidden { action, user, needs, source, .. } => { is::<String>(action); is::<String>(user); is::<&'static str>(needs); is::<rehop_broker::Refusal>(source); }
    r::ProvisionError::Refused { action, source, .. } => { is::<String>(action); is::<rehop_broker::Refusal>(source); }
    r::ProvisionError::Disconnected { action, source, .. } => { is::<String>(action); is::<lapin::Error>(source); }
    r::ProvisionError::TimedOut { action, .. } => { is::<String>(action); }
    r::ProvisionError::TooLong(a) => { is::<String>(a); }
    r::ProvisionError::Move(a) => { is::<rehop_broker::PublishError>(a); }
    r::ProvisionError::NotEmpty { queue, reason, .. } => { is::<String>(queue); is::<String>(reason); }
    r::ProvisionError::NodeDown { node, .. } => { is::<String>(node); }
    r::ProvisionError::NoReplica { action, source, .. } => { is::<String>(action); is::<rehop_broker::Refusal>(source); }
    r::ProvisionError::Migration { queue, holding, source, .. } => { is::<String>(queue); is::<String>(holding); is::<Box<r::ProvisionError>>(source); }
    _ => {} } }
fn provision_error_traits(it: r::ProvisionError) -> impl Send + Sync + Unpin + Debug + std::error::Error + Display + From<rehop_broker::AddressError> + From<rehop_broker::ConnectError> + From<rehop_broker::management::ManagementError> { it }

fn provisioner_traits(it: r::Provisioner) -> impl Send + Sync + Unpin + Debug + Clone { it }
const _: fn(rehop_broker::Broker) -> r::Provisioner = r::Provisioner::new;
const _: fn(r::Provisioner, rehop_broker::management::Management) -> r::Provisioner = r::Provisioner::with_management;
const _: fn(r::Provisioner, bool) -> r::Provisioner = r::Provisioner::with_prune;
const _: fn(r::Provisioner, bool) -> r::Provisioner = r::Provisioner::with_migrate;
const _: fn(r::Provisioner, Duration) -> r::Provisioner = r::Provisioner::with_lock_timeout;
fn provisioner_with_progress(a: r::Provisioner, b: impl Fn(r::ApplyProgress<'_>) + Send + Sync + 'static) -> r::Provisioner { r::Provisioner::with_progress(a, b) }
async fn provisioner_plan(a: &r::Provisioner, b: &r::Topology) -> Result<r::Plan, r::ProvisionError> { send(r::Provisioner::plan(a, b)).await }
async fn provisioner_apply(a: &r::Provisioner, b: &r::Topology) -> Result<r::ApplyReport, r::ProvisionError> { send(r::Provisioner::apply(a, b)).await }
async fn provisioner_prepare<'a>(a: &'a r::Provisioner, b: &'a r::Topology) -> Result<r::PreparedApply<'a>, r::ProvisionError> { send(r::Provisioner::prepare(a, b)).await }

fn queue_load_fields(r::QueueLoad { ready, unacked, pending, consumers, .. }: r::QueueLoad) { is::<Option<u64>>(ready); is::<Option<u64>>(unacked); is::<Option<u64>>(pending); is::<Option<u64>>(consumers); }
fn queue_load_traits(it: r::QueueLoad) -> impl Debug + Clone + Copy + Default + PartialEq + Eq + serde::Serialize + Display + Auto { it }

fn queue_settings_fields<'a>(r::QueueSettings { policy, operator_policy, dead_letter_exchange, dead_letter_key, dead_letter_strategy, message_ttl, expires, max_length, max_length_bytes, overflow, delivery_limit, .. }: r::QueueSettings<'a>) { is::<r::PolicyChoice<'a>>(policy); is::<r::PolicyChoice<'a>>(operator_policy); is::<Option<r::Setting<'a, &'a str>>>(dead_letter_exchange); is::<Option<r::Setting<'a, &'a str>>>(dead_letter_key); is::<r::Setting<'a, r::DeadLetterStrategy>>(dead_letter_strategy); is::<Option<r::Setting<'a, Duration>>>(message_ttl); is::<Option<r::Setting<'a, Duration>>>(expires); is::<Option<r::Setting<'a, u64>>>(max_length); is::<Option<r::Setting<'a, u64>>>(max_length_bytes); is::<r::Setting<'a, r::Overflow>>(overflow); is::<Option<r::Setting<'a, u64>>>(delivery_limit); }
fn queue_settings_traits<'a>(it: r::QueueSettings<'a>) -> impl Debug + Clone + PartialEq + Eq + Auto { it }

fn router_traits<'a>(it: r::Router<'a>) -> impl Debug + Auto { it }
fn router_new<'a>(a: &'a r::objects::Objects, b: rehop_core::BrokerVersion) -> r::Router<'a> { <r::Router<'a>>::new(a, b) }
fn router_for_topology<'a>(a: &'a r::Topology, b: rehop_core::BrokerVersion) -> r::Router<'a> { <r::Router<'a>>::for_topology(a, b) }
fn router_route<'a>(a: &r::Router<'a>, b: &r::Envelope) -> Vec<&'a str> { <r::Router<'a>>::route(a, b) }
fn router_dead_letter<'a>(a: &r::Router<'a>, b: &r::Envelope, c: &str, d: &rehop_core::DeathReason) -> Option<r::Envelope> { <r::Router<'a>>::dead_letter(a, b, c, d) }
fn router_trace(a: &r::Router<'_>, b: &r::Envelope) -> r::Trace { <r::Router<'_>>::trace(a, b) }

fn rule_traits(it: r::Rule) -> impl PartialEq + Eq + Debug + Auto { it }
const _: fn() -> &'static [r::Rule] = r::Rule::all;
const _: fn(&str) -> Option<&'static r::Rule> = r::Rule::from_name;
const _: fn(&r::Rule) -> &'static str = r::Rule::name;
const _: fn(&r::Rule) -> r::Severity = r::Rule::severity;
const _: fn(&r::Rule) -> &'static str = r::Rule::summary;
const _: fn(&r::Rule) -> &'static str = r::Rule::explanation;
const _: fn(&r::Rule) -> &'static str = r::Rule::help;

fn scheduler_traits(it: r::Scheduler) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
const _: fn(&r::Scheduler) -> &str = r::Scheduler::name;
const _: fn(&r::Scheduler) -> Duration = r::Scheduler::resolution;
const _: fn(&r::Scheduler) -> Duration = r::Scheduler::max;
const _: fn(&r::Scheduler) -> &rehop_core::schedule::Cascade = r::Scheduler::cascade;
const _: fn(&r::Scheduler) -> &r::objects::Destination = r::Scheduler::target;

fn set_by_variants<'a>(it: r::SetBy<'a>) { match it {
    r::SetBy::Argument | r::SetBy::Default => {}
    r::SetBy::Policy(a) => { is::<&'a str>(a); }
    r::SetBy::OperatorPolicy(a) => { is::<&'a str>(a); }
    _ => {} } }
fn set_by_traits_2(it: r::SetBy<'static>) -> impl Display { it }
fn set_by_traits<'a>(it: r::SetBy<'a>) -> impl Debug + Clone + Copy + PartialEq + Eq + Auto { it }

fn setting_fields<'a, T>(r::Setting { value, set_by, .. }: r::Setting<'a, T>) { is::<T>(value); is::<r::SetBy<'a>>(set_by); }
fn setting_traits_10<'a, T: Eq>(it: r::Setting<'a, T>) -> impl Eq { it }
fn setting_traits_9<'a, T: PartialEq>(it: r::Setting<'a, T>) -> impl PartialEq { it }
fn setting_traits_8<'a, T: Copy>(it: r::Setting<'a, T>) -> impl Copy { it }
fn setting_traits_7<'a, T: Clone>(it: r::Setting<'a, T>) -> impl Clone { it }
fn setting_traits_6<'a, T: Debug>(it: r::Setting<'a, T>) -> impl Debug { it }
fn setting_traits_5<'a, T>(it: r::Setting<'a, T>) -> impl RefUnwindSafe where T: RefUnwindSafe { it }
fn setting_traits_4<'a, T>(it: r::Setting<'a, T>) -> impl UnwindSafe where T: UnwindSafe { it }
fn setting_traits_3<'a, T>(it: r::Setting<'a, T>) -> impl Unpin where T: Unpin { it }
fn setting_traits_2<'a, T>(it: r::Setting<'a, T>) -> impl Sync where T: Sync { it }
fn setting_traits<'a, T>(it: r::Setting<'a, T>) -> impl Send where T: Send { it }

fn severity_variants(it: r::Severity) { match it {
    r::Severity::Warning | r::Severity::Error => {}
    _ => {} } }
fn severity_traits(it: r::Severity) -> impl Debug + Clone + Copy + PartialEq + Eq + PartialOrd + Ord + serde::Serialize + Display + Auto { it }

fn step_kind_variants(it: r::StepKind) { match it {
    r::StepKind::Create | r::StepKind::Change | r::StepKind::Migrate | r::StepKind::Retire | r::StepKind::Prune => {}
    _ => {} } }
fn step_kind_traits(it: r::StepKind) -> impl Debug + Clone + Copy + PartialEq + Eq + serde::Serialize + Auto { it }

fn topology_traits(it: r::Topology) -> impl FromStr<Err = r::LoadError> + Debug + Clone + Default + Auto { it }
fn topology_load(a: impl AsRef<Path>) -> Result<r::Topology, r::LoadError> { r::Topology::load(a) }
const _: fn(&r::Topology) -> Option<&str> = r::Topology::vhost;
const _: fn(&r::Topology) -> Option<&str> = r::Topology::owner;
fn topology_work_queues(a: &r::Topology) -> impl ExactSizeIterator<Item = &r::WorkQueue> { r::Topology::work_queues(a) }
const _: for<'s> fn(&'s r::Topology, &str) -> Option<&'s r::WorkQueue> = r::Topology::work_queue;
fn topology_delays(a: &r::Topology) -> impl ExactSizeIterator<Item = &r::Delay> { r::Topology::delays(a) }
const _: for<'s> fn(&'s r::Topology, &str) -> Option<&'s r::Delay> = r::Topology::delay;
fn topology_schedulers(a: &r::Topology) -> impl ExactSizeIterator<Item = &r::Scheduler> { r::Topology::schedulers(a) }
const _: for<'s> fn(&'s r::Topology, &str) -> Option<&'s r::Scheduler> = r::Topology::scheduler;
fn topology_external_exchanges(a: &r::Topology) -> impl ExactSizeIterator<Item = (&str, Option<&r::objects::ExchangeKind>)> { r::Topology::external_exchanges(a) }
const _: fn(&r::Topology) -> &r::objects::Objects = r::Topology::objects;

fn trace_traits(it: r::Trace) -> impl Debug + Clone + serde::Serialize + Display + Auto { it }
const _: fn(&r::Trace) -> bool = r::Trace::is_delivered;

fn triage_action_variants(it: r::TriageAction) { match it {
    r::TriageAction::Replay { max, after, .. } => { is::<u32>(max); is::<Duration>(after); }
    r::TriageAction::Discard { archive, .. } => { is::<bool>(archive); }
    r::TriageAction::Escalate(a) => { is::<r::Escalation>(a); }
    _ => {} } }
fn triage_action_traits(it: r::TriageAction) -> impl Debug + Clone + PartialEq + Eq + Auto { it }

fn triage_match_fields(r::TriageMatch { ids, error, class, reason, group, key, headers, body, since, until, limit, .. }: r::TriageMatch) { is::<Vec<String>>(ids); is::<Option<String>>(error); is::<Option<String>>(class); is::<Option<String>>(reason); is::<Option<String>>(group); is::<Option<String>>(key); is::<BTreeMap<String, String>>(headers); is::<Option<String>>(body); is::<Option<Duration>>(since); is::<Option<Duration>>(until); is::<Option<u32>>(limit); }
fn triage_match_traits(it: r::TriageMatch) -> impl Debug + Clone + Default + PartialEq + Eq + Auto { it }

fn triage_rule_fields(r::TriageRule { name, matches, action, .. }: r::TriageRule) { is::<String>(name); is::<r::TriageMatch>(matches); is::<r::TriageAction>(action); }
fn triage_rule_traits(it: r::TriageRule) -> impl Debug + Clone + PartialEq + Eq + Auto { it }

fn vhost_definitions_traits(it: r::VhostDefinitions) -> impl Debug + Clone + Default + Auto { it }
const _: fn(&r::VhostDefinitions) -> Option<&str> = r::VhostDefinitions::name;
const _: fn(&r::VhostDefinitions) -> &r::objects::Objects = r::VhostDefinitions::objects;
const _: for<'s> fn(&'s r::VhostDefinitions, &r::objects::ObjectName) -> Option<&'s r::Location> = r::VhostDefinitions::location;

fn work_queue_traits(it: r::WorkQueue) -> impl Debug + Clone + Auto { it }
const _: fn(&r::WorkQueue) -> &str = r::WorkQueue::name;
const _: fn(&r::WorkQueue) -> rehop_core::Names<'_> = r::WorkQueue::names;
const _: fn(&r::WorkQueue) -> r::objects::QueueKind = r::WorkQueue::kind;
const _: fn(&r::WorkQueue) -> &rehop_core::RetryPolicy = r::WorkQueue::retry;
const _: fn(&r::WorkQueue) -> Option<Duration> = r::WorkQueue::retention;
const _: fn(&r::WorkQueue) -> Option<u32> = r::WorkQueue::delivery_limit;
const _: fn(&r::WorkQueue) -> Option<rehop_core::HaltPolicy> = r::WorkQueue::halt;
const _: fn(&r::WorkQueue) -> &r::Attach = r::WorkQueue::attach;
const _: fn(&r::WorkQueue) -> &r::Alerts = r::WorkQueue::alerts;
const _: fn(&r::WorkQueue) -> &[r::TriageRule] = r::WorkQueue::triage;
const _: fn() -> String = r::json_schema;
use r::objects as _;

fn objects_apply_to_variants(it: r::objects::ApplyTo) { match it {
    r::objects::ApplyTo::All | r::objects::ApplyTo::Exchanges | r::objects::ApplyTo::Queues | r::objects::ApplyTo::ClassicQueues | r::objects::ApplyTo::QuorumQueues | r::objects::ApplyTo::Streams => {}
    _ => {} } }
fn objects_apply_to_traits(it: r::objects::ApplyTo) -> impl Debug + Clone + Copy + PartialEq + Eq + serde::Serialize + serde::de::DeserializeOwned + Auto { it }
fn objects_arguments(it: r::objects::Arguments) -> BTreeMap<String, r::objects::Value> { it }

fn objects_binding_fields(r::objects::Binding { source, destination, key, arguments, .. }: r::objects::Binding) { is::<String>(source); is::<r::objects::Destination>(destination); is::<String>(key); is::<r::objects::Arguments>(arguments); }
fn objects_binding_traits(it: r::objects::Binding) -> impl Debug + Clone + PartialEq + Eq + PartialOrd + Ord + Auto { it }

fn objects_destination_variants(it: r::objects::Destination) { match it {
    r::objects::Destination::Queue(a) => { is::<String>(a); }
    r::objects::Destination::Exchange(a) => { is::<String>(a); }
} }
fn objects_destination_traits(it: r::objects::Destination) -> impl Debug + Clone + PartialEq + Eq + PartialOrd + Ord + Auto { it }

fn objects_exchange_fields(r::objects::Exchange { kind, durable, auto_delete, internal, arguments, .. }: r::objects::Exchange) { is::<r::objects::ExchangeKind>(kind); is::<bool>(durable); is::<bool>(auto_delete); is::<bool>(internal); is::<r::objects::Arguments>(arguments); }
fn objects_exchange_traits(it: r::objects::Exchange) -> impl Debug + Clone + PartialEq + Eq + Auto { it }

fn objects_exchange_kind_variants(it: r::objects::ExchangeKind) { match it {
    r::objects::ExchangeKind::Direct | r::objects::ExchangeKind::Fanout | r::objects::ExchangeKind::Topic | r::objects::ExchangeKind::Headers => {}
    r::objects::ExchangeKind::Plugin(a) => { is::<String>(a); }
    _ => {} } }
fn objects_exchange_kind_traits(it: r::objects::ExchangeKind) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
const _: fn(&str) -> r::objects::ExchangeKind = r::objects::ExchangeKind::from_name;
const _: fn(&r::objects::ExchangeKind) -> &str = r::objects::ExchangeKind::name;

fn objects_float_fields(r::objects::Float(a): r::objects::Float) { is::<f64>(a); }
fn objects_float_traits(it: r::objects::Float) -> impl Debug + Clone + Copy + serde::Serialize + serde::de::DeserializeOwned + Ord + PartialOrd + PartialEq + Eq + Auto { it }

fn objects_object_name_variants(it: r::objects::ObjectName) { match it {
    r::objects::ObjectName::Exchange(a) => { is::<String>(a); }
    r::objects::ObjectName::Queue(a) => { is::<String>(a); }
    r::objects::ObjectName::Policy(a) => { is::<String>(a); }
    _ => {} } }
fn objects_object_name_traits(it: r::objects::ObjectName) -> impl Debug + Clone + PartialEq + Eq + PartialOrd + Ord + Hash + serde::Serialize + Auto { it }

fn objects_objects_fields(r::objects::Objects { exchanges, queues, bindings, policies, operator_policies, .. }: r::objects::Objects) { is::<BTreeMap<String, r::objects::Exchange>>(exchanges); is::<BTreeMap<String, r::objects::Queue>>(queues); is::<BTreeSet<r::objects::Binding>>(bindings); is::<BTreeMap<String, r::objects::Policy>>(policies); is::<BTreeMap<String, r::objects::Policy>>(operator_policies); }
fn objects_objects_traits(it: r::objects::Objects) -> impl Debug + Clone + Default + PartialEq + Eq + Auto { it }

fn objects_policy_fields(r::objects::Policy { pattern, apply_to, priority, definition, .. }: r::objects::Policy) { is::<String>(pattern); is::<r::objects::ApplyTo>(apply_to); is::<i64>(priority); is::<r::objects::Arguments>(definition); }
fn objects_policy_traits(it: r::objects::Policy) -> impl Debug + Clone + PartialEq + Eq + Auto { it }

fn objects_queue_fields(r::objects::Queue { kind, durable, auto_delete, arguments, .. }: r::objects::Queue) { is::<r::objects::QueueKind>(kind); is::<bool>(durable); is::<bool>(auto_delete); is::<r::objects::Arguments>(arguments); }
fn objects_queue_traits(it: r::objects::Queue) -> impl Debug + Clone + PartialEq + Eq + Auto { it }

fn objects_queue_kind_variants(it: r::objects::QueueKind) { match it {
    r::objects::QueueKind::Quorum | r::objects::QueueKind::Classic | r::objects::QueueKind::Stream => {}
    _ => {} } }
fn objects_queue_kind_traits(it: r::objects::QueueKind) -> impl Debug + Clone + Copy + PartialEq + Eq + serde::Serialize + Auto { it }
const _: fn(&str) -> Option<r::objects::QueueKind> = r::objects::QueueKind::from_name;
const _: fn(r::objects::QueueKind) -> &'static str = r::objects::QueueKind::name;

fn objects_value_variants(it: r::objects::Value) { match it {
    r::objects::Value::Null => {}
    r::objects::Value::Bool(a) => { is::<bool>(a); }
    r::objects::Value::Integer(a) => { is::<i64>(a); }
    r::objects::Value::Float(a) => { is::<r::objects::Float>(a); }
    r::objects::Value::Text(a) => { is::<String>(a); }
    r::objects::Value::List(a) => { is::<Vec<r::objects::Value>>(a); }
    r::objects::Value::Table(a) => { is::<r::objects::Arguments>(a); }
    _ => {} } }
fn objects_value_traits(it: r::objects::Value) -> impl Debug + Clone + PartialEq + Eq + PartialOrd + Ord + serde::Serialize + serde::de::DeserializeOwned + From<&'static str> + From<String> + From<i64> + From<bool> + Display + Auto { it }
const _: fn(&r::objects::Value) -> Option<&str> = r::objects::Value::as_text;
const _: fn(&r::objects::Value) -> Option<i64> = r::objects::Value::as_integer;
async fn read_vhost(a: &rehop_broker::management::Management) -> Result<r::objects::Objects, rehop_broker::management::ManagementError> { send(r::read_vhost(a)).await }
