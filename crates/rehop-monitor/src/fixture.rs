use jiff::Timestamp;
use rehop_model::{Topology, WorkQueue};

pub(crate) fn topology() -> Topology {
    let file = "queues:\n  orders: {retry: {delays: [5s, 1m]}, parking: {retention: 30d}}\n";
    file.parse().unwrap()
}

pub(crate) fn orders() -> WorkQueue {
    topology().work_queue("orders").unwrap().clone()
}

pub(crate) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}
