use std::{io, path::PathBuf};

use rehop_topology::{Checker, Rule};

use super::{
    inputs::{Inputs, VersionArg},
    report::{Format, Report, Vhost},
};
use crate::{
    exit::{Exit, Result},
    table,
    terminal::say,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop check rehop.yaml
  rehop check topology/ --broker-version 3.13 --format github
  rehop check definitions.json --allow silent-expiry=metrics
  rehop check --explain dead-letter-cycle

Exits 1 if there is an error, and with --strict also if there is a warning.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Topology files, folders of them, definitions files or the topology operator's manifests; -
    /// is standard input
    #[arg(value_name = "FILE", required_unless_present = "explain")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    version: VersionArg,

    /// Turn a rule off, for all objects or for those of one name
    #[arg(long, value_name = "RULE[=NAME]", value_parser = allowance)]
    allow: Vec<(&'static Rule, Option<String>)>,

    /// Fail on warnings too
    #[arg(long)]
    strict: bool,

    /// How to print the findings
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,

    /// Explain a rule, or list them all
    #[arg(long, value_name = "RULE", value_parser = rule, exclusive = true)]
    explain: Option<Option<&'static Rule>>,
}

pub(crate) fn run(args: Args) -> Result {
    if let Some(rule) = args.explain {
        return explain(rule);
    }
    let checker = |version| {
        (args.allow.iter()).fold(Checker::new(version), |checker, (rule, name)| match name {
            Some(name) => checker.allow_for(rule, name),
            None => checker.allow(rule),
        })
    };
    let inputs = Inputs::read(&args.files);
    let mut report = Report::default();
    for error in &inputs.errors {
        report.mistakes.extend(error.mistakes());
    }
    for topology in &inputs.topologies {
        let version = args.version.or(None);
        report.vhosts.push(Vhost {
            name: topology.vhost(),
            version,
            objects: topology.objects(),
            findings: checker(version).topology(topology),
        });
    }
    for definitions in &inputs.definitions {
        let version = args.version.or(definitions.broker_version());
        for vhost in definitions.vhosts() {
            report.vhosts.push(Vhost {
                name: vhost.name(),
                version,
                objects: vhost.objects(),
                findings: checker(version).definitions(vhost),
            });
        }
    }
    report.print(if args.json { Format::Json } else { args.format })?;
    let failed = report.errors() > 0 || (args.strict && report.warnings() > 0);
    Ok(Exit::failed_if(failed))
}

fn explain(rule: Option<&Rule>) -> Result {
    let Some(rule) = rule else {
        let row = |rule: &Rule| {
            [
                rule.name().into(),
                rule.severity().to_string(),
                rule.summary().into(),
            ]
        };
        table::write(&mut io::stdout().lock(), &[], Rule::all().iter().map(row))?;
        return Ok(Exit::Done);
    };
    say!(
        "{} ({})\n\n{}",
        rule.name(),
        rule.severity(),
        rule.summary()
    )?;
    say!("\n{}\n\nWhat to do: {}.", rule.explanation(), rule.help())?;
    Ok(Exit::Done)
}

fn rule(name: &str) -> Result<&'static Rule, &'static str> {
    Rule::from_name(name).ok_or("there is no such rule; `rehop check --explain` lists them")
}

fn allowance(text: &str) -> Result<(&'static Rule, Option<String>), &'static str> {
    match text.split_once('=') {
        Some((name, object)) => Ok((rule(name)?, Some(object.to_owned()))),
        None => Ok((rule(text)?, None)),
    }
}
