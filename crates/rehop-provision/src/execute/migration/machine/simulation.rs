//! The machine against a broker in memory, under seeded schedules of deliveries, confirms,
//! traffic, failures, signals and kills.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use fastrand::Rng;
use rehop_core::Safety;
use rehop_model::objects::{Queue, QueueKind};

use super::*;

const SCHEDULES: u64 = 10_000;
const MOST_KILLS: u32 = 4;

#[derive(Debug, Clone, Copy)]
struct Message {
    number: u64,
    bytes: u64,
    /// No copy of it can be the same.
    is_awkward: bool,
    /// How often its queue has taken it back.
    returns: u64,
}

#[derive(Default)]
struct SimulatedQueue {
    ready: VecDeque<Message>,
    /// Held by a consumer that is not the migration's.
    unacked: Vec<Message>,
}

/// What survives a kill.
struct Broker {
    random: Rng,
    limits: Limits,
    queue: Option<SimulatedQueue>,
    is_old: bool,
    holding: Option<SimulatedQueue>,
    is_holding_bound: bool,
    /// Someone has bound the source since its bindings last moved.
    has_late_binding: bool,
    has_exchange: bool,
    has_consumer: bool,
    /// A wait queue dead-letters to the queue by its name.
    has_feeder: bool,
    published: u64,
    /// One bit for each message.
    handled: u64,
    kills: u32,
}

/// One run of the apply.
struct Simulation<'a> {
    machine: Machine<'a>,
    now: Duration,
    direction: Direction,
    /// 0 while it has no consumer.
    window: u16,
    has_widened: bool,
    holds_feeder: bool,
    /// The last look at the nodes has found them all running.
    has_all_nodes: bool,
    unacked: BTreeMap<u64, Message>,
    next_id: u64,
    /// What the machine has asked for, and the broker has not done yet.
    pending: Vec<Command>,
}

impl SimulatedQueue {
    fn take_back(&mut self, mut message: Message) {
        message.returns += 1;
        self.ready.push_front(message);
    }
}

impl Broker {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let has_consumer = random.bool();
        let mut limit = |range| (has_consumer && random.bool()).then(|| random.u64(range));
        let (messages, bytes) = (limit(2..8), limit(10..40));
        let mut broker = Self {
            limits: Limits {
                messages,
                bytes,
                deliveries: None,
            },
            queue: Some(SimulatedQueue::default()),
            is_old: true,
            holding: None,
            is_holding_bound: false,
            has_late_binding: false,
            has_exchange: false,
            has_consumer,
            has_feeder: messages.or(bytes).is_none() && random.bool(),
            published: 0,
            handled: 0,
            kills: 0,
            random,
        };
        for _ in 0..broker.random.u32(..12) {
            broker.publish(false);
        }
        broker
    }

    /// What the planner would make of it; `None` once there is nothing to do.
    fn plan(&self) -> Option<Migration> {
        let queue = Queue::new(QueueKind::Quorum, Default::default());
        let start = match (self.is_old && self.queue.is_some(), self.holding.is_some()) {
            (true, _) => Start::MoveOut(queue.kind, Limits::default()),
            (false, true) => Start::MoveBack,
            (false, false) => self.has_exchange.then_some(Start::CleanUp)?,
        };
        Some(Migration {
            queue: "q".to_owned(),
            target: queue.clone(),
            limits: self.limits,
            course: crate::plan::Course::Replace,
            former: None,
            holding_name: rehop_model::names::holding("q"),
            holding: queue,
            holding_limits: Limits::default(),
            resumes: self.holding.is_some(),
            start,
            feeders: Vec::new(),
            counts_for: None,
            is_parking_lot: false,
            counts_properties: false,
            is_consumed: self.has_consumer,
        })
    }

    /// The source and the target.
    fn ends(&mut self, direction: Direction) -> [&mut Option<SimulatedQueue>; 2] {
        match direction {
            Direction::Out => [&mut self.queue, &mut self.holding],
            Direction::Back => [&mut self.holding, &mut self.queue],
        }
    }

    fn publish(&mut self, to_holding: bool) {
        let message = Message {
            number: self.published,
            bytes: self.random.u64(1..10),
            is_awkward: self.random.u32(..60) == 0,
            returns: 0,
        };
        self.published += 1;
        let queue = if to_holding {
            &mut self.holding
        } else {
            &mut self.queue
        };
        queue
            .as_mut()
            .expect("published into nothing")
            .ready
            .push_back(message);
    }

    /// What others do meanwhile. They leave a limited queue alone, so any overflow is the move's.
    fn live(&mut self, holds_feeder: bool) {
        let is_limited = !self.is_old && self.limits != Limits::default();
        match self.random.u32(..6) {
            _ if self.published > 40 => {}
            0 if self.is_holding_bound || !is_limited => self.publish(self.is_holding_bound),
            1 if self.has_feeder && !holds_feeder => self.publish(false),
            _ => {}
        }
        if let Some(queue) = self.queue.as_mut().filter(|_| self.has_consumer) {
            match (self.random.u32(..8), queue.unacked.pop()) {
                (0..3, None) => queue.unacked.extend(queue.ready.pop_front()),
                (0, Some(held)) if self.is_old => queue.take_back(held),
                (1..5, Some(held)) => self.handled |= 1 << held.number,
                (_, held) => queue.unacked.extend(held),
            }
        }
    }

    fn assert_nothing_is_lost(&self, also: impl Iterator<Item = u64>) {
        let queues = self.queue.iter().chain(&self.holding);
        let kept = queues.flat_map(|queue| queue.ready.iter().chain(&queue.unacked));
        let numbers = kept.map(|message| message.number).chain(also);
        let found = numbers.fold(self.handled, |found, number| found | 1 << number);
        assert_eq!(found, (1 << self.published) - 1, "a message is lost");
    }
}

impl Simulation<'_> {
    /// `None` if it was killed.
    fn finish(&mut self, broker: &mut Broker) -> Option<Outcome> {
        let mut event = Some(Event::Answered(Ok(Answer::Done)));
        for _ in 0..100_000 {
            let commands = event.map(|event| self.machine.step(event, self.now));
            for command in commands.into_iter().flatten() {
                match command {
                    Command::End(outcome, _) => return Some(outcome),
                    Command::Report(_) | Command::Moved { .. } | Command::Undoing => {}
                    command => self.pending.push(command),
                }
            }
            self.now += Duration::from_millis(broker.random.u64(..30));
            broker.live(self.holds_feeder);
            let may_fail = broker.kills < MOST_KILLS;
            event = match broker.random.u32(..400) {
                0 if may_fail => return None,
                1 if may_fail => Some(Event::Stop),
                2 if may_fail => self.fail_one(broker),
                0..120 => self.deliver(broker),
                _ => self
                    .take_pending(broker)
                    .and_then(|it| self.carry_out(it, broker)),
            };
        }
        panic!("it does not end, in {:?}", self.machine.state);
    }

    fn take_pending(&mut self, broker: &mut Broker) -> Option<Command> {
        let count = self.pending.len();
        (count > 0).then(|| self.pending.remove(broker.random.usize(..count)))
    }

    /// The broker may have done what it then fails to answer.
    fn fail_one(&mut self, broker: &mut Broker) -> Option<Event> {
        let command = self.take_pending(broker)?;
        if let Command::Publish(id) = command
            && broker.random.bool()
        {
            return Some(Event::Mover(MoverEvent::Unsendable(id, String::new())));
        }
        let error = ProvisionError::TimedOut {
            action: String::new(),
        };
        let is_request = matches!(command, Command::Ask(..));
        if broker.random.bool() || matches!(command, Command::Ask(_, Request::Close)) {
            self.carry_out(command, broker);
        }
        Some(match is_request {
            true => Event::Answered(Err(error)),
            false => Event::Mover(MoverEvent::Failed(error)),
        })
    }

    fn deliver(&mut self, broker: &mut Broker) -> Option<Event> {
        let has_room = self.machine.wants_delivery() && self.unacked.len() < self.window.into();
        let source = broker.ends(self.direction)[0].as_mut();
        let message = source.filter(|_| has_room)?.ready.pop_front()?;
        self.next_id += 1;
        self.unacked.insert(self.next_id, message);
        Some(Event::Mover(MoverEvent::Delivered(Delivered {
            id: self.next_id,
            bytes: message.bytes,
            returns: message.returns,
            was_published_directly: false,
            would_expire: false,
            change: message.is_awkward.then(String::new),
        })))
    }

    fn carry_out(&mut self, command: Command, broker: &mut Broker) -> Option<Event> {
        let (limits, is_old) = (broker.limits, broker.is_old);
        let [_, target] = broker.ends(self.direction);
        Some(Event::Mover(match command {
            Command::Ask(delay, request) => {
                self.now += delay;
                return Some(Event::Answered(Ok(self.answer(request, broker))));
            }
            Command::Publish(id) => {
                let (message, ready) = (self.unacked[&id], &mut target.as_mut()?.ready);
                ready.push_back(Message {
                    returns: 0,
                    ..message
                });
                if self.direction == Direction::Out {
                    assert!(!message.is_awkward, "changed, though it could stay");
                } else if !is_old {
                    let bytes = ready.iter().map(|message| message.bytes).sum::<u64>();
                    assert!(
                        limits.messages.is_none_or(|it| ready.len() as u64 <= it),
                        "overflow"
                    );
                    assert!(limits.bytes.is_none_or(|it| bytes <= it), "overflow");
                }
                MoverEvent::Confirmed(id)
            }
            Command::Ack(id) => {
                self.unacked.remove(&id);
                broker.assert_nothing_is_lost(self.unacked.values().map(|it| it.number));
                MoverEvent::Acked
            }
            Command::LookAtTarget { .. } => {
                MoverEvent::Target(self.depth(broker, 1).unwrap_or_default(), None)
            }
            Command::WakeAfter(_) => MoverEvent::Woken,
            _ => return None,
        }))
    }

    fn depth(&self, broker: &mut Broker, end: usize) -> Option<Depth> {
        let consumers = u64::from(end == 0 || broker.has_consumer);
        let ready = broker.ends(self.direction)[end].as_ref()?.ready.len() as u64;
        Some(Depth { ready, consumers })
    }

    fn answer(&mut self, request: Request, broker: &mut Broker) -> Answer {
        let is_out = self.direction == Direction::Out;
        match request {
            Request::Nothing => {}
            Request::DeclareHolding => {
                broker.holding.get_or_insert_default();
                broker.has_exchange = true;
            }
            Request::Route(direction) => self.direction = direction,
            Request::Consume(window) => {
                self.has_widened |= is_out && self.next_id > 0;
                self.window = window;
            }
            Request::SourceDepth => return Answer::Depth(self.depth(broker, 0)),
            Request::TargetDepth => return Answer::Depth(self.depth(broker, 1)),
            Request::HoldFeeders => self.holds_feeder = is_out,
            Request::MoveBindings => {
                let before = std::mem::replace(&mut broker.is_holding_bound, is_out);
                let late = usize::from(std::mem::take(&mut broker.has_late_binding));
                return Answer::MovedBindings(usize::from(before != is_out) + late);
            }
            Request::Prove if broker.kills < MOST_KILLS && broker.random.u32(..60) == 0 => {
                return Answer::Proof(Safety::Unknown("no statistics".to_owned()));
            }
            Request::Prove => {
                broker.has_late_binding |= broker.random.u32(..10) == 0;
                let source = broker.ends(self.direction)[0].as_ref();
                let total = source.map_or(0, |it| it.ready.len() + it.unacked.len());
                return Answer::Proof(match total + self.unacked.len() {
                    0 => Safety::Verified,
                    total => Safety::Unsafe(format!("it has {total}")),
                });
            }
            Request::CheckNodesAndFeeders => {
                self.has_all_nodes = broker.random.u32(..10) > 0;
                return Answer::Proof(match self.has_all_nodes {
                    true => Safety::Verified,
                    false => Safety::Unsafe("a node has restarted".to_owned()),
                });
            }
            Request::DeleteSource => {
                assert!(self.has_all_nodes, "a node misses the delete");
                assert!(!broker.has_late_binding, "a binding is lost");
                *broker.ends(self.direction)[0] = None;
                broker.assert_nothing_is_lost(std::iter::empty());
                broker.is_old &= !is_out;
                if is_out && broker.has_feeder {
                    broker.queue.get_or_insert_default();
                }
                return Answer::Deleted { lost: 0 };
            }
            Request::EndOldReplicas => return Answer::Deleted { lost: 0 },
            Request::DeclareNew => drop(broker.queue.get_or_insert_default()),
            Request::Cancel => self.window = 0,
            Request::Close => self.close(broker),
            Request::CleanUp => broker.has_exchange = false,
        }
        Answer::Done
    }

    /// As a closed channel or a kill does.
    fn close(&mut self, broker: &mut Broker) {
        (self.window, self.holds_feeder) = (0, false);
        if self.direction == Direction::Out {
            // The other consumer may have given back one, and a narrow window may hold one.
            let again = self.unacked.values().filter(|it| it.returns > 0).count();
            assert!(
                again <= 2 || !self.machine.migration.resumes,
                "{again} go back again"
            );
        }
        self.pending.clear();
        for message in std::mem::take(&mut self.unacked).into_values().rev() {
            if let Some(source) = broker.ends(self.direction)[0] {
                source.take_back(message);
            }
        }
    }
}

#[test]
fn no_schedule_loses_a_message_overflows_a_queue_or_goes_on_for_ever() {
    let (mut undone, mut interrupted, mut widened) = (0, 0, 0);
    for seed in 0..SCHEDULES {
        println!("seed {seed}");
        let mut broker = Broker::new(seed);
        while let Some(migration) = broker.plan() {
            let windows = Windows {
                returned: if migration.resumes { 1 } else { 3 },
                out: 3,
                back: 4,
            };
            let mut simulation = Simulation {
                machine: Machine::new(&migration, "holding", windows),
                now: Duration::ZERO,
                direction: Direction::Out,
                window: 0,
                has_widened: false,
                holds_feeder: false,
                has_all_nodes: false,
                unacked: BTreeMap::new(),
                next_id: 0,
                pending: Vec::new(),
            };
            let outcome = simulation.finish(&mut broker);
            simulation.close(&mut broker);
            widened += u32::from(simulation.has_widened);
            broker.assert_nothing_is_lost(std::iter::empty());
            match outcome {
                Some(Outcome::Migrated) => assert!(!broker.is_old),
                Some(Outcome::Undone(_)) => {
                    assert!(broker.is_old);
                    undone += 1;
                    break;
                }
                _ => (broker.kills, interrupted) = (broker.kills + 1, interrupted + 1),
            }
            assert!(
                broker.kills <= MOST_KILLS,
                "it fails with no fault: {outcome:?}"
            );
        }
        assert!(broker.queue.is_some() && broker.holding.is_none() && !broker.is_holding_bound);
    }
    assert!(
        undone > 100 && interrupted > 1_000 && widened > 100,
        "{undone}, {interrupted}, {widened}"
    );
}
