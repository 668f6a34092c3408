//! Triage rules that load, and will not do what they say.
//!
//! These do not stop a file from loading, since consumers and `apply` have no use for its triage.

use std::time::Duration;

use rehop_core::{
    Failure, MAX_NAME_BYTES, duration,
    filter::{contains_in_any_case, reasons},
    group::GroupId,
    text::truncate,
};

use crate::file::{
    Location, TriageAction, TriageFault,
    TriageFaultKind::{self, Broken, Suspect},
    TriageMatch, TriageRule,
    report::{alternatives, closest},
    syntax::{self, At, Field, Text},
};

/// What is common in a regular expression or a glob, and rare in an error or a body.
const PATTERN_SIGNS: [&str; 10] = [
    ".*", ".+", r"\d", r"\w", r"\s", r"\.", "(?", "[0-9]", "[a-z]", "|",
];
/// Keeps a file with very many rules linear.
const EARLIER_RULES_COMPARED: usize = 100;

/// `earlier` are the rules before this one, and `retention` is the lot's.
pub(super) fn find(
    rule: &TriageRule,
    written: &At<syntax::TriageRule>,
    earlier: &[TriageRule],
    retention: Option<Duration>,
) -> Vec<TriageFault> {
    let mut faults = Faults::default();
    if let Some(matches) = written.value.r#match.value() {
        faults.in_names(matches);
        faults.in_texts(matches);
        faults.in_headers(matches);
    }
    faults.in_times(rule, written, retention);
    faults.in_order(rule, &written.at, earlier);
    faults.0
}

#[derive(Default)]
struct Faults(Vec<TriageFault>);

impl Faults {
    fn add(&mut self, kind: TriageFaultKind, at: &Location, message: String, help: &str) {
        self.0.push(TriageFault {
            kind,
            at: at.clone(),
            message,
            help: help.to_owned(),
        });
    }

    fn never(&mut self, at: &Location, why: &str, help: &str) {
        self.add(Broken, at, format!("can match no message: {why}"), help);
    }

    fn in_names(&mut self, written: &syntax::Match) {
        if let Some((group, at)) = text(&written.group)
            && group.parse::<GroupId>().is_err()
        {
            let why = format!("{} is not a group's id", quoted(group));
            self.never(
                at,
                &why,
                "copy the eight hex digits that `rehop parked groups` shows",
            );
        }
        if let Some((reason, at)) = text(&written.reason)
            && !reasons().contains(&reason)
        {
            let help = match closest(reason, reasons()) {
                Some(guess) => format!("did you mean `{guess}`?"),
                None => format!("write {}", alternatives(&reasons())),
            };
            self.never(at, &format!("there is no reason {}", quoted(reason)), &help);
        }
        if let Some(At { value: ids, at }) = written.id.get()
            && let Some(id) = (ids.0.iter()).find(|id| id.is_empty() || id.len() > MAX_NAME_BYTES)
        {
            let message = format!("lists the id {}, which no message has", quoted(id));
            self.add(
                Broken,
                at,
                message,
                "copy the id that `rehop parked list` shows",
            );
        }
        if let Some(("", at)) = text(&written.class) {
            self.never(
                at,
                "its `class` is empty",
                "write the class, or remove the key",
            );
        }
    }

    fn in_texts(&mut self, written: &syntax::Match) {
        for (key, field, most) in [
            ("error", &written.error, Failure::MAX_TEXT_BYTES),
            ("class", &written.class, Failure::MAX_CLASS_BYTES),
            ("key", &written.key, MAX_NAME_BYTES),
            ("body", &written.body, usize::MAX),
        ] {
            let Some((text, at)) = text(field) else {
                continue;
            };
            let is_whole = matches!(key, "class" | "key");
            let has_wildcard =
                key == "key" && text.split('.').any(|word| matches!(word, "*" | "#"));
            if text.len() > most {
                let why = format!("no message's `{key}` is longer than {most} bytes");
                self.never(at, &why, "copy it from `rehop parked list`");
            } else if has_wildcard || reads_as_pattern(text) {
                self.literal(at, key, text);
            } else if text.ends_with('\n')
                || (text.trim() != text && (is_whole || text.trim().is_empty()))
            {
                let message = format!("has white space in its `{key}`, which must match too");
                self.add(Suspect, at, message, "remove it from the start and the end");
            }
        }
    }

    fn in_headers(&mut self, written: &syntax::Match) {
        let Some(At { value: headers, at }) = written.header.get() else {
            return;
        };
        if headers.0.is_empty() {
            let message = "has a `header` with no header, which every message passes".to_owned();
            self.add(Suspect, at, message, "name a header, or remove the key");
        }
        for (At { value: name, at }, value) in &headers.0 {
            // The broker takes `BCC` off before it delivers.
            if name.is_empty() || name.len() > MAX_NAME_BYTES || name == "BCC" {
                let why = format!("none has a header named {}", quoted(name));
                self.never(at, &why, "copy the name from `rehop parked show`");
            } else if let Some(Text(value)) = value
                && reads_as_pattern(value)
            {
                self.literal(at, name, value);
            }
        }
    }

    fn literal(&mut self, at: &Location, key: &str, text: &str) {
        let message = format!(
            "looks for {} in `{key}` as plain text, not as a pattern",
            quoted(text)
        );
        self.add(
            Suspect,
            at,
            message,
            "write the text itself, with one rule for each variant",
        );
    }

    fn in_times(
        &mut self,
        rule: &TriageRule,
        written: &At<syntax::TriageRule>,
        retention: Option<Duration>,
    ) {
        let after = match rule.action {
            TriageAction::Replay { after, .. } => after,
            _ => Duration::ZERO,
        };
        let youngest = rule.matches.until.unwrap_or_default().max(after);
        let since = written.value.r#match.value().and_then(|it| it.since.get());
        if let Some(since) = since.filter(|since| since.value.0 <= youngest) {
            let message = format!(
                "can act on no message: it takes those parked less than {} ago, once they are {} old",
                duration::format(since.value.0),
                duration::format(youngest),
            );
            let help = "make `since` longer than `until` and the replay's `after`";
            self.add(Broken, &since.at, message, help);
        }
        if let Some(retention) = retention.filter(|retention| *retention <= youngest) {
            let message = format!(
                "waits until a message is {} old, and the lot's `retention` deletes it after {}",
                duration::format(youngest),
                duration::format(retention),
            );
            self.add(
                Suspect,
                &written.at,
                message,
                "shorten the wait, or raise `retention`",
            );
        }
    }

    fn in_order(&mut self, rule: &TriageRule, at: &Location, earlier: &[TriageRule]) {
        let mut compared = earlier.iter().take(EARLIER_RULES_COMPARED);
        let Some(first) = compared.find(|first| {
            covers(&first.matches, &rule.matches) && !passes_on(&first.action, &rule.action)
        }) else {
            return;
        };
        let (kind, verb) = match (&first.action, &rule.action) {
            (TriageAction::Discard { archive }, TriageAction::Discard { archive: wanted })
                if *archive || !wanted =>
            {
                (Suspect, "takes")
            }
            (TriageAction::Discard { .. }, _) => (Broken, "discards"),
            _ => (Suspect, "takes"),
        };
        let message = format!("gets no message: `{}` {verb} them all first", first.name);
        self.add(
            kind,
            at,
            message,
            "put the narrower rule first, or remove one",
        );
    }
}

/// Whether a rule with the first action leaves the second anything. A replay does once it is spent.
fn passes_on(first: &TriageAction, second: &TriageAction) -> bool {
    match (first, second) {
        (TriageAction::Replay { max, .. }, TriageAction::Replay { max: later, .. }) => max < later,
        (TriageAction::Replay { .. }, _) => true,
        _ => false,
    }
}

/// Whether `wide` matches all that `narrow` does. What is past a `limit` waits for the same rule.
fn covers(wide: &TriageMatch, narrow: &TriageMatch) -> bool {
    fn implied<T>(wide: &Option<T>, narrow: &Option<T>, by: impl Fn(&T, &T) -> bool) -> bool {
        (wide.as_ref()).is_none_or(|wide| narrow.as_ref().is_some_and(|narrow| by(wide, narrow)))
    }
    let has_ids = || !narrow.ids.is_empty() && narrow.ids.iter().all(|id| wide.ids.contains(id));
    implied(&wide.class, &narrow.class, String::eq)
        && implied(&wide.reason, &narrow.reason, String::eq)
        && implied(&wide.key, &narrow.key, String::eq)
        && implied(&wide.group, &narrow.group, |a, b| a.eq_ignore_ascii_case(b))
        && implied(&wide.since, &narrow.since, Duration::ge)
        && implied(&wide.until, &narrow.until, Duration::le)
        && implied(&wide.body, &narrow.body, |part, whole| whole.contains(part))
        && implied(&wide.error, &narrow.error, |part, whole| {
            contains_in_any_case(whole, part)
        })
        && (wide.json.iter()).all(|(pointer, value)| narrow.json.get(pointer) == Some(value))
        && (wide.headers.iter()).all(|(name, value)| narrow.headers.get(name) == Some(value))
        && (wide.ids.is_empty() || has_ids())
}

fn reads_as_pattern(text: &str) -> bool {
    text.starts_with(['^', '*'])
        || text.ends_with(['$', '*'])
        || PATTERN_SIGNS.iter().any(|sign| text.contains(sign))
}

fn text(field: &Field<Text>) -> Option<(&str, &Location)> {
    field.get().map(|text| (text.value.0.as_str(), &text.at))
}

fn quoted(text: &str) -> String {
    format!("{:?}", truncate(text, 60))
}
