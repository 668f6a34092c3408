//! From a seed to a scenario.
//!
//! No scenario loses a message unless rehop is there. Each combination that is left out says why.

use std::time::Duration;

use fastrand::Rng;

use crate::bindings::{Binding, Value};
use crate::scenario::{
    Api, Change, Consumer, Job, Kill, Limit, LookedAt, Loop, Old, OperatorPolicy, Policy, Queue,
    QueueType, Returned, Scenario, Shape, Step,
};

/// What the broker has. Anything that it lacks is left out, and the rest of the seed stays the same.
pub(crate) struct Features {
    pub(crate) delayed_retry: bool,
    pub(crate) exchange_types: Vec<String>,
}

pub(crate) fn scenario(seed: u64, features: &Features) -> Scenario {
    let mut dice = Dice(Rng::with_seed(seed));
    let queue = dice.queue();
    let change = dice.change(&queue);
    let consumer = dice.consumer(&queue, change);
    let mut scenario = Scenario {
        bindings: (0..dice.0.usize(..=3)).map(|_| dice.binding()).collect(),
        policy: dice.policy(),
        operator_policy: dice.operator_policy(&queue),
        looked_at: dice.looked_at(&queue),
        old: dice.old(),
        backlog: match change {
            Change::Shrink(_) => 60,
            _ if queue.is_tight() => 5,
            _ if queue.returned.is_some() => 40,
            _ => dice.pick(&[(1, 0), (6, 30), (1, 300)]),
        },
        narrow_permissions: dice.chance(30),
        user_ids: dice.chance(30),
        steps: dice.steps(&queue),
        queue,
        change,
        consumer,
    };
    leave_out_missing(&mut scenario, features);
    scenario
}

fn leave_out_missing(scenario: &mut Scenario, features: &Features) {
    let has = |name: &str| features.exchange_types.iter().any(|known| known == name);
    let bindings = &mut scenario.bindings;
    bindings.retain(|binding| has(binding.exchange_type()));
    if !features.delayed_retry {
        let Scenario { queue, policy, .. } = scenario;
        queue.returned.take_if(|how| *how == Returned::Delayed);
        policy.take_if(|policy| *policy == Policy::DelayedRetry);
        if scenario.old.1 == Old::Delayed {
            scenario.old.1 = Old::Unacked;
        }
    }
}

struct Dice(Rng);

impl Dice {
    fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(..100) < percent
    }

    /// One of the choices, each as likely as its weight.
    fn pick<T: Copy>(&mut self, choices: &[(usize, T)]) -> T {
        let repeated = |&(weight, choice)| std::iter::repeat_n(choice, weight);
        let all: Vec<T> = choices.iter().flat_map(repeated).collect();
        all[self.0.usize(..all.len())]
    }

    fn millis(&mut self, most: u64) -> Duration {
        Duration::from_millis(self.0.u64(..=most))
    }

    fn queue_type(&mut self) -> QueueType {
        self.pick(&[(1, QueueType::Classic), (1, QueueType::Quorum)])
    }

    fn limit(&mut self, tight: bool) -> Limit {
        Limit {
            in_bytes: self.chance(40),
            tight,
            drop_head: self.chance(50),
        }
    }

    fn queue(&mut self) -> Queue {
        let queue_type = self.queue_type();
        let retry_loop = Loop {
            wait_type: self.queue_type(),
            shared: self.chance(50),
            default_exchange: self.chance(60),
        };
        let shape = self.pick(&[
            (6, Shape::Plain),
            (2, Shape::Ladder { rungs: 0 }),
            (3, Shape::Ladder { rungs: 1 }),
            (2, Shape::Ladder { rungs: 2 }),
            (3, Shape::LadderByPolicy),
            (4, Shape::Loop(retry_loop)),
        ]);
        // The broker drops a retry that comes back to a full queue.
        let tight = matches!(shape, Shape::Plain | Shape::Ladder { rungs: 0 }) && self.chance(35);
        let mut limit = (tight || self.chance(20)).then(|| self.limit(tight));
        // rehop does not make a ladder whose retries a classic queue could refuse.
        let retries = matches!(shape, Shape::Ladder { rungs: 1.. } | Shape::LadderByPolicy);
        if let Some(limit) = &mut limit {
            limit.drop_head |= retries && queue_type == QueueType::Classic;
        }
        let returned = self.pick(&[
            (2, None),
            (1, Some(Returned::AtDeliveryLimit)),
            (2, Some(Returned::Delayed)),
        ]);
        let returned = returned
            .filter(|_| (queue_type, shape, tight) == (QueueType::Quorum, Shape::Plain, false));
        Queue {
            queue_type,
            shape,
            limit,
            ttl_hours: self.chance(20).then_some(24),
            priorities: self.chance(30),
            // A second consumer would get nothing, and a quorum queue would refuse `basic.get`.
            single_active: self.chance(20) && !tight && returned.is_none(),
            returned,
            retention: false,
        }
    }

    fn change(&mut self, queue: &Queue) -> Change {
        let plain = usize::from(queue.shape == Shape::Plain && !queue.is_tight());
        let shrink = Change::Shrink(self.limit(true));
        self.pick(&[
            (5, Change::Type),
            (4, Change::Ttl),
            (3 * plain, Change::AddLadder),
            (2 * plain, shrink),
            (3 * usize::from(queue.has_ladder()), Change::Retention),
        ])
    }

    fn consumer(&mut self, queue: &Queue, change: Change) -> Option<Consumer> {
        let wanted = self.chance(50);
        if queue.is_tight() {
            // Without one, the queue's own traffic would overflow it.
            Some(Consumer::Application)
        } else if !wanted || queue.returned.is_some() || matches!(change, Change::Shrink(_)) {
            None
        } else if queue.has_ladder() {
            Some(Consumer::Rehop)
        } else {
            Some(Consumer::Application)
        }
    }

    fn binding(&mut self) -> Binding {
        let value = Value::ALL[self.0.usize(..Value::ALL.len())];
        self.pick(&[
            (10, Binding::Headers(value)),
            (2, Binding::IgnoredArgument(value)),
            (4, Binding::ThroughExchange),
            (3, Binding::BeforeAlternate),
            (3, Binding::OnAlternate),
            (2, Binding::AutoDeleteExchange),
            (2, Binding::OtherTeams),
            (2, Binding::ConsistentHash),
            (1, Binding::Random),
            (1, Binding::RecentHistory),
        ])
    }

    fn policy(&mut self) -> Option<Policy> {
        self.pick(&[
            (4, None),
            (2, Some(Policy::HostedDefault)),
            (3, Some(Policy::Outranking)),
            (2, Some(Policy::DelayedRetry)),
        ])
    }

    fn operator_policy(&mut self, queue: &Queue) -> Option<OperatorPolicy> {
        // Any other queue may lack a route for what expires, or make a cycle of it.
        let parks = matches!(queue.shape, Shape::Ladder { .. });
        self.pick(&[
            (10, None),
            (2, Some(OperatorPolicy::IdleExpiry)),
            (3, Some(OperatorPolicy::LowDeliveryLimit)),
            (3 * usize::from(parks), Some(OperatorPolicy::ShortTtl)),
        ])
    }

    fn looked_at(&mut self, queue: &Queue) -> LookedAt {
        self.pick(&[
            (40 * usize::from(queue.has_ladder()), LookedAt::Lot),
            (3, LookedAt::Classic),
            (2, LookedAt::AutoDelete),
            (2, LookedAt::Priorities),
            (1, LookedAt::SingleActive),
            (1, LookedAt::Quorum),
            (4, LookedAt::QuorumWithoutLimit),
        ])
    }

    fn old(&mut self) -> (QueueType, Old) {
        let late = Old::Late(self.millis(10_000));
        let default_exchange = self.chance(50);
        let drawn = self.queue_type();
        let state = self.pick(&[
            (7, Old::Empty),
            (3, Old::EmptyLadder),
            (1, Old::Ready),
            (1, Old::Unacked),
            (2, Old::Delayed),
            (1, Old::Parked),
            (1, Old::AutoDelete),
            (3, late),
            (2, Old::DeadLetterTarget { default_exchange }),
        ]);
        match state {
            Old::Delayed => (QueueType::Quorum, state),
            Old::AutoDelete => (QueueType::Classic, state),
            _ => (drawn, state),
        }
    }

    fn steps(&mut self, queue: &Queue) -> Vec<Step> {
        let mut jobs = vec![Job::Look, Job::Prune, Job::Migrate];
        jobs.extend(queue.has_ladder().then_some(Job::Consume));
        self.0.shuffle(&mut jobs);
        jobs.into_iter().map(|job| self.step(job)).collect()
    }

    fn step(&mut self, job: Job) -> Step {
        let (up, killed, longest) = match job {
            Job::Look => (9, 30, 40),
            Job::Consume => (9, 50, 500),
            Job::Prune => (24, 40, self.pick(&[(1, 1000), (1, 6000)])),
            // The backlog moves in the first moments, and most of the rest is waiting.
            Job::Migrate => (24, 70, self.pick(&[(1, 400), (1, 3000), (1, 15_000)])),
        };
        Step {
            job,
            api: self.pick(&[
                (up, Api::Up),
                (1, Api::Down),
                (1, Api::Refusing),
                (1, Api::NoStatistics),
            ]),
            kill: self.chance(killed).then(|| Kill {
                after: self.millis(longest),
                pause: Duration::from_millis(300) + self.millis(1000),
            }),
        }
    }
}
