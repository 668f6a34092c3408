use jiff::Timestamp;
use rehop_model::Topology;

use crate::watched::WatchedQueue;

pub(crate) fn topology() -> Topology {
    let file = "queues:\n  orders: {retry: {delays: [5s, 1m]}, parking: {retention: 30d}}\n";
    file.parse().unwrap()
}

pub(crate) fn orders() -> WatchedQueue {
    topology().work_queue("orders").unwrap().into()
}

pub(crate) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}
