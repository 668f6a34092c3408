//! Runs sessions against a model of the broker, in seeded schedules with faults, until every
//! message has reached an end. A failure names its seed, which `run` repeats.

mod broker;
mod process;

use std::time::Duration;

use fastrand::Rng;
use rehop_core::BrokerVersion;

use self::{
    broker::{Broker, DELIVERY_LIMIT, Entry},
    process::Process,
};
use super::{Command, Event, Machine, Settings, SingleActive};
use crate::{
    handling::BatchLimits,
    verdict::{Fate, Verdict},
};

/// Every second one is of a queue with an order.
const SCHEDULES: u64 = 20_000;
const MOST_SESSIONS: u32 = 200;
const SETTINGS: Settings = Settings {
    concurrency: 1,
    prefetch: 16,
    batch: BatchLimits {
        size: 1,
        wait: Duration::ZERO,
    },
    interval: Duration::ZERO,
    last_probe: 0,
    active_bytes: 100,
    delivery_limit: DELIVERY_LIMIT as u32,
    shutdown_timeout: Duration::from_secs(20),
    probe_after: None,
    version: None,
    single_active: None,
};

/// What outlasts a session.
struct World {
    random: Rng,
    broker: Broker,
    messages: Vec<Message>,
    /// The message whose handler ends the process.
    killer: Option<usize>,
    has_crashed: bool,
    faults_left: u32,
    /// How many more calls fail, whatever their message.
    outage: u32,
    is_halted: bool,
    /// It refuses every copy of a probe.
    is_full: bool,
    last_probe: u64,
    /// The queue has a single active consumer, and keys.
    is_ordered: bool,
}

struct Message {
    key: Option<u64>,
    failures_left: u32,
    /// It has succeeded, is parked, or was in a queue that was deleted.
    has_ended: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut random, mut broker) = (Rng::with_seed(seed), Broker::default());
        let (count, returned) = (random.usize(1..=14), random.usize(..4));
        let mut messages = Vec::new();
        let is_ordered = seed % 2 == 1;
        for message in 0..count {
            let key = Some(random.u64(..4)).filter(|key| is_ordered && *key > 0);
            broker.ready.push_back(Entry {
                message,
                key,
                tag: 0,
                bytes: [0, 1, 1, 1, 40, 60, 150][random.usize(..7)],
                // So few that all faults together cannot take it past the limit.
                returns: if message < returned && !is_ordered {
                    random.u64(5..8)
                } else {
                    0
                },
                is_suspect: false,
            });
            messages.push(Message {
                key,
                failures_left: random.u32(..8).saturating_sub(5),
                has_ended: false,
            });
        }
        Self {
            killer: (random.u8(..10) == 0).then(|| random.usize(..count)),
            faults_left: random.u32(..=4),
            has_crashed: false,
            outage: 0,
            is_halted: false,
            is_full: random.u8(..5) == 0,
            last_probe: 0,
            is_ordered,
            random,
            broker,
            messages,
        }
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.random.u32(..times) == 0
    }

    fn has_fault(&mut self, once_in: u32) -> bool {
        let has_fault = self.faults_left > 0 && self.one_in(once_in);
        self.faults_left -= u32::from(has_fault);
        has_fault
    }
}

fn run(seed: u64) {
    let mut world = World::new(seed);
    let random = &mut world.random;
    let concurrency = random.u16(1..=4);
    let size = [1, 1, 2, 5][random.usize(..4)];
    let settings = Settings {
        concurrency,
        batch: BatchLimits {
            size,
            wait: Duration::from_millis(random.u64(..3) * 50),
        },
        interval: Duration::from_millis([0, 0, 1, 100][random.usize(..4)]),
        prefetch: concurrency * size + [0, 1, 8, 16][random.usize(..4)],
        shutdown_timeout: Duration::from_millis([0, 3, 20_000, 20_000][random.usize(..4)]),
        version: Some(BrokerVersion::new(4, random.choice([2, 3]).unwrap(), 0)),
        ..SETTINGS
    };
    let pause = Duration::from_secs(random.u64(1..60));
    let parks_at = Some(DELIVERY_LIMIT - DELIVERY_LIMIT / 4);
    let single_active = world.is_ordered.then_some(SingleActive {
        probe_after: Some(pause),
        parks_at,
        drains: false,
    });
    for _ in 0..MOST_SESSIONS {
        let (probe_after, last_probe) = (world.is_halted.then_some(pause), world.last_probe);
        Process::new(
            &mut world,
            Settings {
                probe_after,
                last_probe,
                single_active,
                ..settings
            },
        )
        .run();
        world.broker.close();
        for message in world.broker.dead.drain(..) {
            assert_eq!(
                Some(message),
                world.killer,
                "a neighbour passed the delivery limit"
            );
            world.messages[message].has_ended = true;
        }
        if world.broker.ready.is_empty() {
            let lost = world.messages.iter().position(|it| !it.has_ended);
            return assert_eq!(lost, None, "a message is lost");
        }
    }
    panic!("the messages never reach an end");
}

#[test]
fn every_schedule_is_safe_and_ends() {
    for seed in 0..SCHEDULES {
        assert!(
            std::panic::catch_unwind(|| run(seed)).is_ok(),
            "seed {seed}"
        );
    }
}

#[test]
fn a_success_and_an_empty_queue_end_a_halt_however_rare_the_probes() {
    let pause = Duration::from_secs(300);
    let mut machine = Machine::new(Settings {
        probe_after: Some(pause),
        ..SETTINGS
    });
    let probe = World::new(0).broker.ready[0];
    let success = Some(Verdict::new(Fate::Ack, Some(Duration::ZERO)));
    for event in [
        Event::Delivered(probe),
        Event::Judged(vec![(probe, success)]),
    ] {
        machine.step(event, Duration::ZERO).for_each(drop);
    }
    loop {
        let now = machine.deadline().unwrap();
        match machine.step(Event::Woken, now).next() {
            None | Some(Command::Settle(_)) => assert!(now < pause),
            Some(Command::EndHalt) => return assert_eq!(now, pause),
            Some(other) => panic!("{other:?}"),
        }
    }
}
