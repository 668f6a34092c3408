//! `plan` and `apply` on a real broker, and the ladder that they build.

mod access;
mod adoption;
mod amqp_only;
mod apply;
mod cluster;
mod guides;
mod hosted;
mod ladder;
mod locks;
mod management;
mod migration;
mod migration_edges;
mod migration_inflow;
mod migration_limits;
mod migration_messages;
mod policies;
mod prune;
mod rename;
mod retry_changes;
mod review;
mod stopping;
mod support;
