//! The verdicts on a finished replay.

use super::ledger::Ledger;
use crate::replay::{
    options::Options,
    report::{
        Check, CheckName, Evidence, ReplayReport, SampleOutcome,
        Verdict::{self, Fail, NotRun, Pass},
    },
};

type Judged = (Verdict, String);

pub(super) fn all(report: &ReplayReport, ledger: &Ledger, options: &Options) -> Vec<Check> {
    let by_receipts = |judged: Judged| match report.evidence {
        Evidence::Receipts => judged,
        _ if report.replayed == 0 => not_run("nothing was replayed"),
        _ => not_run("it takes receipts from the middleware, and none came"),
    };
    let checks = [
        (CheckName::Samples, samples(report, options)),
        (CheckName::Complete, complete(report)),
        (CheckName::Depth, depth(report, ledger)),
        (CheckName::Outcomes, outcomes(report)),
        (CheckName::HandlerTime, by_receipts(time(report, options))),
        (CheckName::Duplicates, by_receipts(duplicates(report))),
        (CheckName::Order, by_receipts(order(ledger, options))),
    ];
    let check = |(name, (verdict, detail))| Check {
        name,
        verdict,
        detail,
    };
    checks.into_iter().map(check).collect()
}

fn samples(report: &ReplayReport, options: &Options) -> Judged {
    let samples = || report.samples.iter();
    let count = |outcome| samples().filter(|it| it.outcome == outcome).count();
    let is_inferred = samples().any(|it| it.evidence == Evidence::Inferred);
    let how = if is_inferred { " (inferred)" } else { "" };
    match (count(SampleOutcome::Failed), count(SampleOutcome::Unknown)) {
        _ if !options.sample => not_run("samples were turned off"),
        _ if report.samples.is_empty() => not_run("none was sent"),
        (0, 0) => (Pass, format!("each succeeded{how}")),
        (0, unknown) => (NotRun, format!("the outcome of {unknown} is not known")),
        _ if is_inferred => (Fail, format!("at least one failed again{how}")),
        (failed, _) => (Fail, format!("{failed} failed again")),
    }
}

fn complete(report: &ReplayReport) -> Judged {
    let done = format!("{} of {} replayed", report.replayed, report.selected);
    match &report.stopped {
        Some(stop) => (Fail, format!("{done}; stopped because {stop}")),
        None => holds(report.replayed == report.selected, done),
    }
}

fn depth(report: &ReplayReport, ledger: &Ledger) -> Judged {
    let Some(after) = report.depth_after else {
        return not_run("the lot could not be counted");
    };
    let change = format!("{} before, {after} after", report.depth_before);
    let more = (after + report.replayed).saturating_sub(report.depth_before);
    let are_ours = match report.evidence {
        Evidence::Receipts => ledger.parked_again > 0,
        Evidence::Inferred => true,
        Evidence::None => false,
    };
    match more {
        _ if report.in_doubt > 0 => {
            let doubt = report.in_doubt;
            (
                Fail,
                format!("{change}; {doubt} may be both parked and replayed"),
            )
        }
        0 => (Pass, change),
        _ if are_ours => (Fail, format!("{change}; {more} came back")),
        _ => (Pass, format!("{change}; {more} other(s) arrived meanwhile")),
    }
}

fn outcomes(report: &ReplayReport) -> Judged {
    let mut counts = format!(
        "{} succeeded, {} failed again",
        report.succeeded, report.failed_again
    );
    for (count, label) in [
        (report.discarded, "discarded"),
        (report.unknown, "not known"),
    ] {
        if count > 0 {
            counts += &format!(", {count} {label}");
        }
    }
    if report.evidence == Evidence::Inferred {
        counts += " (inferred from queue depths)";
    }
    match report.evidence {
        _ if report.replayed == 0 => not_run("nothing was replayed"),
        Evidence::None => not_run("no consumer was seen to take the messages"),
        _ if report.failed_again == 0 && report.unknown > 0 => (NotRun, counts),
        _ => holds(report.failed_again == 0, counts),
    }
}

fn time(report: &ReplayReport, options: &Options) -> Judged {
    let p95 = report.handler_p95_ms.unwrap_or_default();
    let measured = format!("95th percentile {p95:.1} ms");
    match options.max_p95 {
        Some(limit) => holds(
            p95 <= limit.as_secs_f64() * 1e3,
            format!(
                "{measured}; the limit is {}",
                rehop_core::duration::format(limit)
            ),
        ),
        None => (NotRun, format!("{measured}; no limit was given")),
    }
}

fn duplicates(report: &ReplayReport) -> Judged {
    match report.duplicates {
        _ if report.succeeded == 0 => not_run("nothing succeeded"),
        0 => (Pass, "no id succeeded twice".to_owned()),
        extra => (Fail, format!("{extra} success(es) for an id that had one")),
    }
}

fn order(ledger: &Ledger, options: &Options) -> Judged {
    match (ledger.ordered, ledger.out_of_order) {
        (0, _) if options.order_by.is_none() => not_run("no key to order by was given"),
        (0, _) => not_run("no message that succeeded has that key"),
        (all, 0) => (Pass, format!("{all} succeeded in parked order")),
        (all, late) => (
            Fail,
            format!("{late} of {all} succeeded after a later one of their key"),
        ),
    }
}

fn holds(is_true: bool, detail: String) -> Judged {
    (if is_true { Pass } else { Fail }, detail)
}

fn not_run(why: &str) -> Judged {
    (NotRun, why.to_owned())
}
