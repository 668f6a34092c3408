//! What `check` found, as text, JSON or GitHub annotations.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Write},
};

use rehop_core::{BrokerVersion, text::escape};
use rehop_topology::{Finding, Hop, Location, Mistake, Severity, objects::Objects};
use serde_json::json;

use crate::{
    exit::Result,
    terminal::{self, counted},
    topology_args::render,
};

/// What stands for a rule's name where a file could not be loaded.
const MISTAKE: &str = "invalid-file";

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    /// For people
    Text,
    /// One JSON document
    Json,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Default)]
pub(super) struct Report<'a> {
    pub(super) mistakes: Vec<&'a Mistake>,
    pub(super) vhosts: Vec<Vhost<'a>>,
}

pub(super) struct Vhost<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) version: BrokerVersion,
    pub(super) objects: &'a Objects,
    pub(super) findings: Vec<Finding>,
}

/// A mistake or a finding, as text and annotations show it.
struct Item<'a> {
    severity: Severity,
    rule: &'a str,
    message: String,
    help: Option<&'a str>,
    location: Option<&'a Location>,
}

impl Report<'_> {
    pub(super) fn errors(&self) -> usize {
        self.mistakes.len() + self.count(Severity::Error)
    }

    pub(super) fn warnings(&self) -> usize {
        self.count(Severity::Warning)
    }

    pub(super) fn print(&self, format: Format) -> Result<()> {
        let colour = terminal::wants_colour(&io::stdout());
        let line = match format {
            Format::Json => return terminal::print_json(&self.json()),
            Format::Text => Item::text,
            Format::Github => |item: &Item<'_>, _| item.annotation(),
        };
        let mut out = BufWriter::new(io::stdout().lock());
        for item in self.items() {
            writeln!(out, "{}", line(&item, colour))?;
        }
        writeln!(out, "{}", self.summary())?;
        Ok(out.flush()?)
    }

    fn findings(&self) -> impl Iterator<Item = (Option<&str>, &Finding)> {
        (self.vhosts.iter())
            .flat_map(|vhost| vhost.findings.iter().map(|found| (vhost.name, found)))
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings()
            .filter(|(_, found)| found.severity() == severity)
            .count()
    }

    fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let mistakes = self.mistakes.iter().map(|mistake| Item {
            severity: Severity::Error,
            rule: MISTAKE,
            message: mistake.message().to_owned(),
            help: mistake.help(),
            location: mistake.location(),
        });
        mistakes.chain(self.findings().map(|(vhost, found)| {
            let mut message = match vhost.filter(|_| self.vhosts.len() > 1) {
                Some(vhost) => format!("in vhost `{}`, {}", escape(vhost), found.message()),
                None => found.message().to_owned(),
            };
            if !found.path().is_empty() {
                let hops: Vec<_> = found.path().iter().map(Hop::to_string).collect();
                message += &format!("\npath: {}", hops.join(" -> "));
            }
            Item {
                severity: found.severity(),
                rule: found.rule().name(),
                message,
                help: Some(found.help()),
                location: found.location(),
            }
        }))
    }

    fn json(&self) -> serde_json::Value {
        let mistakes = self.mistakes.iter().map(|mistake| {
            let at = mistake.location();
            json!({
                "severity": Severity::Error,
                "rule": MISTAKE,
                "vhost": null,
                "object": null,
                "message": mistake.message(),
                "help": mistake.help(),
                "path": [],
                "file": at.map(Location::file),
                "line": at.map(Location::line),
                "column": at.map(Location::column),
            })
        });
        let findings = self.findings().map(|(vhost, found)| {
            let mut entry = json!(found);
            entry["vhost"] = json!(vhost);
            entry
        });
        json!({
            "errors": self.errors(),
            "warnings": self.warnings(),
            "findings": mistakes.chain(findings).collect::<Vec<_>>(),
        })
    }

    fn summary(&self) -> String {
        let found = format!(
            "{}, {}",
            counted(self.errors(), "error"),
            counted(self.warnings(), "warning")
        );
        if self.vhosts.is_empty() {
            return format!("{found}; routes are checked once the files load");
        }
        let total =
            |count: fn(&Objects) -> usize| self.vhosts.iter().map(|v| count(v.objects)).sum();
        let releases: BTreeSet<_> = self
            .vhosts
            .iter()
            .map(|v| (v.version.major, v.version.minor))
            .collect();
        let releases: Vec<_> = releases
            .iter()
            .map(|(major, minor)| format!("{major}.{minor}"))
            .collect();
        format!(
            "{found} in {} and {}, judged as on RabbitMQ {}",
            counted(total(|objects| objects.queues.len()), "queue"),
            counted(total(|objects| objects.exchanges.len()), "exchange"),
            releases.join(" and "),
        )
    }
}

impl Item<'_> {
    fn text(&self, colour: bool) -> String {
        let severity = match self.severity {
            Severity::Warning => miette::Severity::Warning,
            _ => miette::Severity::Error,
        };
        let code = format!("{}[{}]", self.severity, self.rule);
        let code = (self.rule != MISTAKE).then_some(code.as_str());
        render(
            severity,
            code,
            &self.message,
            self.help,
            self.location,
            colour,
        )
    }

    fn annotation(&self) -> String {
        let data = |text: &str| {
            text.replace('%', "%25")
                .replace('\r', "%0D")
                .replace('\n', "%0A")
        };
        let place = self.location.map_or_else(String::new, |at| {
            let file = data(&escape(at.file()))
                .replace(':', "%3A")
                .replace(',', "%2C");
            format!("file={file},line={},col={},", at.line(), at.column())
        });
        let help = self
            .help
            .map_or_else(String::new, |help| format!("\nhelp: {help}"));
        let text = data(&format!("{}{help}", self.message));
        format!("::{} {place}title={}::{text}", self.severity, self.rule)
    }
}
