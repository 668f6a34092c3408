//! The last hour of counts, for the console's charts.

use std::collections::{HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{QueueStatus, Status};

const POINTS: usize = 120;
const WIDEST_STEP: SignedDuration = SignedDuration::from_secs(30);

/// The points start close together, so that a new monitor soon has a line to show.
#[derive(Debug, Default)]
pub(crate) struct Trends {
    step: SignedDuration,
    /// The vhost and name of the queue at each place in a sample.
    queues: Vec<(String, String)>,
    samples: VecDeque<(Timestamp, Vec<Point>)>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Point {
    ready: Option<u64>,
    waiting: Option<u64>,
    parked: Option<u64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Series {
    times: Vec<i64>,
    ready: Vec<Option<u64>>,
    waiting: Vec<Option<u64>>,
    parked: Vec<Option<u64>>,
}

impl Trends {
    pub(crate) fn add(&mut self, status: &Status) {
        self.follow_queues(status);
        let step = self.step.max(SignedDuration::from_secs(1));
        if self
            .samples
            .back()
            .is_some_and(|(at, _)| status.at.duration_since(*at).abs() < step)
        {
            return;
        }
        if self.samples.len() == POINTS && self.step < WIDEST_STEP {
            let span = status.at.duration_since(self.samples[0].0);
            self.step = (span / (POINTS as i32 / 2)).min(WIDEST_STEP);
            self.samples = self.samples.drain(..).step_by(2).collect();
        } else if self.samples.len() == POINTS {
            self.samples.pop_front();
        }
        let points = status.queues.iter().map(|queue| Point {
            ready: queue.ready,
            waiting: queue.waiting(),
            parked: queue.parked,
        });
        self.samples.push_back((status.at, points.collect()));
    }

    /// Discovery adds and removes queues, and each must keep its own line.
    fn follow_queues(&mut self, status: &Status) {
        let is_same = |(now, then): (&QueueStatus, &(String, String))| {
            now.vhost == then.0 && now.name == then.1
        };
        if status.queues.len() == self.queues.len()
            && status.queues.iter().zip(&self.queues).all(is_same)
        {
            return;
        }
        let earlier: HashMap<_, _> = self.queues.drain(..).zip(0..).collect();
        let names = status
            .queues
            .iter()
            .map(|it| (it.vhost.clone(), it.name.clone()));
        self.queues = names.collect();
        let places: Vec<Option<&usize>> = self.queues.iter().map(|it| earlier.get(it)).collect();
        for (_, points) in &mut self.samples {
            let point =
                |place: &Option<&usize>| place.map_or_else(Point::default, |at| points[*at]);
            *points = places.iter().map(point).collect();
        }
    }

    /// The places of the queues that `picks` takes by vhost and name, in the order of a status.
    pub(crate) fn places(&self, picks: impl Fn(&str, &str) -> bool) -> Vec<usize> {
        let all = self.queues.iter().enumerate();
        let picked = all.filter(|(_, (vhost, name))| picks(vhost, name));
        picked.map(|(place, _)| place).collect()
    }

    /// Summed over those of the queues at these places that are known.
    pub(crate) fn series(&self, places: &[usize]) -> Series {
        let line = |count: fn(&Point) -> Option<u64>| {
            let value = |(_, points): &(_, Vec<Point>)| {
                let known = places.iter().filter_map(|&at| count(points.get(at)?));
                known.reduce(|a, b| a + b)
            };
            self.samples.iter().map(value).collect()
        };
        Series {
            times: self.samples.iter().map(|(at, _)| at.as_second()).collect(),
            ready: line(|point| point.ready),
            waiting: line(|point| point.waiting),
            parked: line(|point| point.parked),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::at;

    #[test]
    fn a_queue_keeps_its_line_when_another_is_found_before_it() {
        let mut trends = Trends::default();
        for (second, queues) in [(0, &[("b", 2)][..]), (5, &[("a", 1), ("b", 3)])] {
            let queue = |&(name, parked): &(&str, u64)| QueueStatus {
                name: name.to_owned(),
                parked: Some(parked),
                ..QueueStatus::default()
            };
            trends.add(&Status {
                at: at(second),
                broker: String::new(),
                vhosts: Vec::new(),
                queues: queues.iter().map(queue).collect(),
                alerts: Vec::new(),
            });
        }
        assert_eq!(trends.series(&[0]).parked, [None, Some(1)]);
        assert_eq!(trends.series(&[1]).parked, [Some(2), Some(3)]);
    }

    #[test]
    fn a_day_of_readings_leaves_the_last_hour() {
        let mut trends = Trends::default();
        for second in (0..86_400).step_by(5) {
            let queue = |parked| QueueStatus {
                parked,
                ..QueueStatus::default()
            };
            trends.add(&Status {
                at: at(second),
                broker: String::new(),
                vhosts: Vec::new(),
                queues: vec![queue(Some(2)), queue(None), queue(Some(3))],
                alerts: Vec::new(),
            });
        }
        let all = trends.series(&[0, 1, 2]);
        assert_eq!(all.times[POINTS - 1] - all.times[0], 3_570);
        assert_eq!((all.parked[0], all.ready[0]), (Some(5), None));
        assert_eq!(trends.series(&[2]).parked, [Some(3); POINTS]);
    }
}
