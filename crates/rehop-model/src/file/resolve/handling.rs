//! What becomes of a work queue's failures: retention, halts, alerts and triage.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use rehop_core::{HaltPolicy, HaltPolicyError, filter};

use super::{layers::Layers, triage_faults};
use crate::file::{
    Alerts, Escalation, Location, Origin, TriageAction, TriageMatch, TriageRule,
    report::Report,
    syntax::{self, At, Field, Named, OrFalse, Text, Time},
};

const DEFAULT_HALT_WINDOW: u32 = 1000;

pub(super) fn retention(layers: &Layers, report: &mut Report) -> Option<Duration> {
    let lots = [layers.own, layers.defaults]
        .into_iter()
        .filter_map(|queue| queue.parking.enabled());
    let given = lots.filter_map(|lot| lot.0.retention.get()).next()?;
    let retention = given.value.0.as_ref()?.0;
    if retention.is_zero() {
        report.add(
            &given.at,
            "a retention of zero would delete every parked message at once",
            "remove the key to keep messages until someone acts",
        );
    }
    Some(retention)
}

pub(super) fn halt(
    field: &Field<OrFalse<syntax::Halt>>,
    report: &mut Report,
) -> Option<HaltPolicy> {
    let written = field.enabled()?;
    let above = written.above.get()?;
    let window = written.window.get();
    let mut policy = HaltPolicy::new(
        above.value.0,
        window.map_or(DEFAULT_HALT_WINDOW, |window| window.value.get()),
    )
    .map_err(|error| {
        let at = window
            .filter(|_| error == HaltPolicyError::WindowOutOfRange)
            .map_or(&above.at, |window| &window.at);
        report.add(at, "this halt threshold cannot work", error.to_string());
    })
    .ok()?;
    if let Some(count) = written.count.value() {
        policy = policy.with_count(count.0);
    }
    if let Some(At {
        value: Time(pause),
        at,
    }) = written.probe_after.get()
    {
        if pause.is_zero() {
            report.add(
                at,
                "with no pause between probes, the consumer would never halt",
                "write a pause, such as `30s`",
            );
        }
        policy = policy.with_probe_after(*pause);
    }
    Some(policy)
}

/// The built-in thresholds, changed by the defaults and then by the queue.
/// What the defaults of another file than the queue's do to it that its authors would not expect.
pub(super) fn distant_defaults(
    layers: &Layers,
    queue: &crate::Location,
) -> Vec<(&'static str, crate::Location)> {
    let Layers { own, defaults, .. } = layers;
    let gives_triage = own.triage.is_absent() && !defaults.triage.items().is_empty();
    let alone = syntax::Queue::default();
    let silences = !defaults.alerts.is_absent()
        && alerts(layers).count() < alerts(&Layers::new(own, &alone)).count();
    let effects = [
        (
            "give triage rules to",
            defaults.triage.key().filter(|_| gives_triage),
        ),
        (
            "turn off alerts of",
            defaults.alerts.key().filter(|_| silences),
        ),
    ];
    let distant = |(effect, at): (_, Option<&crate::Location>)| {
        Some((effect, at.filter(|at| at.file() != queue.file())?.clone()))
    };
    effects.into_iter().filter_map(distant).collect()
}

pub(super) fn alerts(layers: &Layers) -> Alerts {
    fn set<W, T>(threshold: &mut Option<T>, written: &Field<OrFalse<W>>, value: fn(&W) -> T) {
        if let Some(OrFalse(written)) = written.value() {
            *threshold = written.as_ref().map(value);
        }
    }
    if let Some(OrFalse(None)) = layers.get(|queue| &queue.alerts).value() {
        return Alerts::OFF;
    }
    let time = |time: &Time| time.0;
    let share = |share: &syntax::Percentage| share.0.as_fraction();
    let mut alerts = Alerts::default();
    for syntax::OrTrue(written) in [layers.defaults, layers.own]
        .into_iter()
        .filter_map(|queue| queue.alerts.enabled())
    {
        set(&mut alerts.parked_for, &written.parked_for, time);
        set(
            &mut alerts.parked_per_minute,
            &written.parked_per_minute,
            |count| count.get(),
        );
        set(&mut alerts.oldest_parked, &written.oldest_parked, time);
        set(&mut alerts.replay_success, &written.replay_success, share);
        set(&mut alerts.parked_share, &written.parked_share, share);
        set(&mut alerts.stuck_for, &written.stuck_for, time);
        set(&mut alerts.no_consumer_for, &written.no_consumer_for, time);
        set(&mut alerts.retention_left, &written.retention_left, share);
        alerts.halted = written.halted.value().map_or(alerts.halted, |flag| flag.0);
        alerts.drift = written.drift.value().map_or(alerts.drift, |flag| flag.0);
    }
    alerts
}

pub(super) fn triage(
    written: &[At<syntax::TriageRule>],
    retention: Option<Duration>,
    origin: &Origin,
    report: &mut Report,
) -> Vec<TriageRule> {
    let mut names = BTreeSet::new();
    let mut rules = Vec::new();
    for (number, written) in (1..).zip(written) {
        let At { value: rule, at } = written;
        let name = rule
            .name
            .value()
            .map_or_else(|| format!("rule {number}"), |name| name.0.clone());
        if !names.insert(name.clone()) {
            report.add(
                rule.name.key().unwrap_or(at),
                format!("two triage rules are named `{name}`"),
                "rename one",
            );
        }
        let matches = rule
            .r#match
            .get()
            .map(|written| triage_match(written, report))
            .unwrap_or_default();
        let Some(action) = action(rule, at, report) else {
            continue;
        };
        // One line that is commented out must not turn a rule on the whole lot.
        let takes_all = matches
            == TriageMatch {
                limit: matches.limit,
                ..TriageMatch::default()
            };
        if takes_all && matches!(action, TriageAction::Discard { .. }) {
            report.add(
                at,
                "this rule would discard every parked message",
                "give it a `match`; `match: {until: 7d}` takes all that are a week old",
            );
        }
        let mut rule = TriageRule {
            name,
            matches,
            action,
            faults: Vec::new(),
        };
        rule.faults = triage_faults::find(&rule, written, &rules, retention);
        rule.faults
            .retain(|fault| !origin.allows(fault.kind.rule()));
        rules.push(rule);
    }
    rules
}

fn triage_match(At { value: written, at }: &At<syntax::Match>, report: &mut Report) -> TriageMatch {
    for text in [&written.error, &written.body]
        .into_iter()
        .filter_map(Field::get)
    {
        if let Err(fault) = filter::check_text(&text.value.0) {
            let help = "write the text to look for, or remove the key";
            report.add(&text.at, fault.to_string(), help);
        }
    }
    if let Some(ids) = written.id.get().filter(|ids| ids.value.0.is_empty()) {
        report.add(
            &ids.at,
            "this list has no id",
            "list an id, or remove the key",
        );
    }
    let text = |field: &Field<Text>| field.value().map(|text| text.0.clone());
    let pairs = |field: &Field<Named<Text>>| {
        (field.named().iter())
            .filter_map(|(name, value)| Some((name.value.clone(), value.as_ref()?.0.clone())))
            .collect()
    };
    for (pointer, value) in written.json.named() {
        if let Err(fault) = filter::check_pointer(&pointer.value) {
            report.add(
                &pointer.at,
                fault.to_string(),
                "write a `/` before each step",
            );
        } else if value.is_none() {
            report.add(
                &pointer.at,
                "this field has no value",
                "write the value that it must have",
            );
        }
    }
    let matches = TriageMatch {
        ids: written
            .id
            .value()
            .map(|ids| ids.0.clone())
            .unwrap_or_default(),
        error: text(&written.error),
        class: text(&written.class),
        reason: text(&written.reason),
        group: text(&written.group),
        key: text(&written.key),
        headers: pairs(&written.header),
        json: pairs(&written.json),
        body: text(&written.body),
        since: written.since.value().map(|time| time.0),
        until: written.until.value().map(|time| time.0),
        limit: written.limit.value().map(|limit| limit.get()),
    };
    if let Err(fault) = filter::check_times(matches.since.map(Reverse), matches.until.map(Reverse))
    {
        let help = "both are times ago, so `since` is the longer one";
        report.add(at, fault.to_string(), help);
    }
    matches
}

fn action(rule: &syntax::TriageRule, at: &Location, report: &mut Report) -> Option<TriageAction> {
    use Field::{Absent, Given, Unreadable};
    match (&rule.replay, &rule.discard, &rule.escalate) {
        (Unreadable, ..) | (_, Unreadable, _) | (.., Unreadable) => None,
        (Given { value: replay, .. }, Absent, Absent) => {
            let replay = &replay.value.0;
            Some(TriageAction::Replay {
                max: replay.max.value().map_or(1, |max| max.get()),
                after: replay.after.value().map_or(Duration::ZERO, |time| time.0),
            })
        }
        (Absent, Given { value: discard, .. }, Absent) => Some(TriageAction::Discard {
            archive: discard.value.0.archive.value().is_none_or(|flag| flag.0),
        }),
        (Absent, Absent, Given { value, .. }) => {
            escalation(value, report).map(TriageAction::Escalate)
        }
        _ => {
            report.add(
                at,
                "a triage rule needs exactly one action",
                "give it one of `replay`, `discard` and `escalate`",
            );
            None
        }
    }
}

fn escalation(
    At { value: written, at }: &At<syntax::Escalate>,
    report: &mut Report,
) -> Option<Escalation> {
    let (at, message, help) = match (&written.webhook, &written.program) {
        (Field::Unreadable, _) | (_, Field::Unreadable) => return None,
        (Field::Given { value: url, .. }, Field::Absent) => {
            if ["http://", "https://"].iter().any(|scheme| {
                url.value
                    .0
                    .strip_prefix(scheme)
                    .is_some_and(|rest| !rest.is_empty())
            }) {
                return Some(Escalation::Webhook(url.value.0.clone()));
            }
            (
                &url.at,
                "this is not the URL of a webhook",
                "start it with `https://` or `http://`",
            )
        }
        (Field::Absent, Field::Given { value: program, .. }) => {
            if program.value.0.first().is_some_and(|name| !name.is_empty()) {
                return Some(Escalation::Program(program.value.0.clone()));
            }
            (
                &program.at,
                "no program is named",
                "write it and its arguments, as in `[./page.sh, orders]`",
            )
        }
        _ => (
            at,
            "an escalation needs exactly one way to tell someone",
            "give it `webhook` or `program`",
        ),
    };
    report.add(at, message, help);
    None
}
