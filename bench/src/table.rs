//! One row's samples, their medians, and how they stand to the targets.

use std::{fmt, time::Duration};

use anyhow::{Context, Result};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Table {
    name: String,
    work: String,
    series: Vec<Series>,
    results: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    MessagesPerSecond,
    CpuMicrosPerMessage,
    Milliseconds,
    Megabytes,
    Percent,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Debug, Serialize)]
struct Series {
    contender: String,
    unit: Unit,
    median: f64,
    least: f64,
    most: f64,
    samples: Vec<f64>,
}

/// A median, or where there is a baseline, a ratio.
#[derive(Debug, Serialize)]
struct Finding {
    contender: String,
    baseline: Option<String>,
    unit: Unit,
    value: f64,
    target: Option<Target>,
    met: Option<bool>,
}

impl Table {
    pub fn new(name: String, work: String) -> Self {
        Self {
            name,
            work,
            series: Vec::new(),
            results: Vec::new(),
        }
    }

    pub fn record(&mut self, contender: &str, unit: Unit, sample: f64) {
        match self.position(contender, unit) {
            Some(index) => self.series[index].add(sample),
            None => self.series.push(Series {
                contender: contender.to_owned(),
                unit,
                median: sample,
                least: sample,
                most: sample,
                samples: vec![sample],
            }),
        }
    }

    pub fn record_time(&mut self, contender: &str, time: Duration) {
        self.record(contender, Unit::Milliseconds, time.as_secs_f64() * 1e3);
    }

    pub fn record_rate(&mut self, contender: &str, messages: u32, time: Duration) {
        let rate = f64::from(messages) / time.as_secs_f64();
        self.record(contender, Unit::MessagesPerSecond, rate);
    }

    pub fn compare(
        &mut self,
        unit: Unit,
        contender: &str,
        baseline: &str,
        target: impl Into<Option<Target>>,
    ) -> Result<()> {
        self.conclude(unit, contender, Some(baseline), target.into())
    }

    pub fn judge(&mut self, unit: Unit, contender: &str, target: Target) -> Result<()> {
        self.conclude(unit, contender, None, Some(target))
    }

    fn conclude(
        &mut self,
        unit: Unit,
        contender: &str,
        baseline: Option<&str>,
        target: Option<Target>,
    ) -> Result<()> {
        let ours = self.series(contender, unit)?;
        let value = match baseline {
            Some(baseline) => ours.ratio_to(self.series(baseline, unit)?),
            None => ours.median,
        };
        self.results.push(Finding {
            contender: contender.to_owned(),
            baseline: baseline.map(str::to_owned),
            met: target.map(|target| match target {
                Target::AtLeast(bound) => value >= bound,
                Target::AtMost(bound) => value <= bound,
            }),
            unit,
            value,
            target,
        });
        Ok(())
    }

    fn series(&self, contender: &str, unit: Unit) -> Result<&Series> {
        let index = self.position(contender, unit);
        Ok(&self.series[index.with_context(|| format!("`{contender}` has no samples"))?])
    }

    fn position(&self, contender: &str, unit: Unit) -> Option<usize> {
        let is_it = |series: &Series| series.contender == contender && series.unit == unit;
        self.series.iter().position(is_it)
    }
}

impl Series {
    /// The machine's speed drifts, so only samples of one round are compared. Of those ratios, the
    /// highest and the lowest quarter are left out, and the rest averaged.
    fn ratio_to(&self, baseline: &Self) -> f64 {
        let pairs = self.samples.iter().zip(&baseline.samples);
        let mut ratios = Vec::from_iter(pairs.map(|(ours, theirs)| ours / theirs));
        ratios.sort_by(f64::total_cmp);
        let middle = &ratios[ratios.len() / 4..ratios.len() - ratios.len() / 4];
        middle.iter().sum::<f64>() / middle.len() as f64
    }

    fn add(&mut self, sample: f64) {
        self.samples.push(sample);
        let mut sorted = self.samples.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        self.median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        (self.least, self.most) = (sorted[0], sorted[last]);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.name, self.work)?;
        let mut in_order: Vec<_> = self.series.iter().collect();
        in_order.sort_by_key(|series| series.unit as u8);
        for series in in_order {
            let [median, least, most] = [series.median, series.least, series.most].map(figure);
            let (contender, unit) = (&series.contender, series.unit.to_string());
            writeln!(
                f,
                "  {contender:<38} {median:>8} {unit:<12} ({least} to {most})"
            )?;
        }
        self.results
            .iter()
            .try_for_each(|finding| writeln!(f, "  => {finding}"))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (contender, unit) = (&self.contender, self.unit);
        match &self.baseline {
            Some(baseline) => write!(f, "{contender} / {baseline}, {unit}: {:.2}x", self.value)?,
            None => write!(f, "{contender}: {} {unit}", figure(self.value))?,
        }
        let verdict = if self.met == Some(true) {
            "met"
        } else {
            "MISSED"
        };
        match self.target {
            Some(Target::AtLeast(bound)) => write!(f, " (at least {bound}: {verdict})"),
            Some(Target::AtMost(bound)) => write!(f, " (at most {bound}: {verdict})"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MessagesPerSecond => "msg/s",
            Self::CpuMicrosPerMessage => "µs CPU/msg",
            Self::Milliseconds => "ms",
            Self::Megabytes => "MB",
            Self::Percent => "%",
        })
    }
}

fn figure(value: f64) -> String {
    let decimals = usize::from(value.abs() < 100.0);
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_of_each_round_without_outliers_and_a_miss_is_shown() {
        let mut table = Table::new("row".into(), "work".into());
        for (ours, theirs) in [(9.0, 1.0), (1.0, 100.0), (3.0, 12.0), (6.0, 8.0)] {
            table.record("ours", Unit::Milliseconds, ours);
            table.record("theirs", Unit::Milliseconds, theirs);
        }
        for target in [Target::AtMost(0.5), Target::AtLeast(0.6)] {
            table
                .compare(Unit::Milliseconds, "ours", "theirs", target)
                .unwrap();
        }
        let text = table.to_string();
        assert!(text.contains("(1.0 to 9.0)"), "{text}");
        assert!(text.contains("0.50x (at most 0.5: met)"), "{text}");
        assert!(text.contains("0.50x (at least 0.6: MISSED)"), "{text}");
    }
}
