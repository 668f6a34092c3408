//! A vhost's queues, exchanges, bindings and policies at one moment.

use std::collections::BTreeSet;

use rehop_tests::Vhost;

#[derive(PartialEq)]
pub(crate) struct Objects {
    definitions: BTreeSet<String>,
    /// Without the exclusive ones, such as locks.
    pub(crate) queues: BTreeSet<String>,
    /// The queues and exchanges that rehop makes for its own use.
    pub(crate) temporary: BTreeSet<String>,
}

impl Objects {
    pub(crate) async fn of(vhost: &Vhost) -> Self {
        let all = vhost.management().get("definitions/{vhost}").await;
        let list = |kind: &str| all[kind].as_array().into_iter().flatten();
        let names = |kind| list(kind).filter_map(|item| Some(item["name"].as_str()?.to_owned()));
        let kinds = ["queues", "exchanges", "bindings", "policies"].into_iter();
        let definitions =
            kinds.flat_map(|kind| list(kind).map(move |item| format!("{kind} {item}")));
        let named = names("queues").chain(names("exchanges"));
        Self {
            definitions: definitions.collect(),
            queues: names("queues").collect(),
            temporary: named.filter(|name| name.starts_with("rehop.")).collect(),
        }
    }

    /// What has gone and what has come, a line for each.
    pub(crate) fn changes(&self, after: &Self) -> String {
        let gone = self.definitions.difference(&after.definitions);
        let new = after.definitions.difference(&self.definitions);
        let lines = gone.map(|item| format!("\n- {item}"));
        lines.chain(new.map(|item| format!("\n+ {item}"))).collect()
    }
}
