//! From what the management API says to [`Objects`].

use std::collections::{BTreeMap, HashSet};

use rehop_model::{
    Entry,
    objects::{Binding, Destination, Exchange, Objects, Policy, Queue, Value},
    owner,
};
use serde::{Deserialize, Deserializer, de::Error};

use super::{Management, QueueInfo, Result, Table};

/// How the API writes a void value.
#[doc(hidden)]
pub const VOID: &str = "undefined";

/// An object as the API lists it, read as an entry of a definitions file is.
#[derive(Debug, Clone)]
pub struct Listed<T> {
    /// The API's name for it. A binding's is made of its key and a hash of its arguments.
    pub name: String,
    /// How it is declared.
    pub object: T,
}

/// A binding, with the name by which the API removes it.
pub type BindingInfo = Listed<Binding>;

struct ListedQueue {
    /// `None` for a plugin's type, which no topology can name.
    queue: Option<Queue>,
    is_exclusive: bool,
}

#[derive(Deserialize)]
struct CountedQueue {
    // First, since a struct takes its fields away from what follows.
    #[serde(flatten)]
    declared: Listed<ListedQueue>,
    #[serde(flatten)]
    info: QueueInfo,
}

trait Listable: Sized {
    const NAME: &str = "name";

    fn read(entry: Entry<'_>) -> Result<Self, String>;
}

/// Reads everything that is declared in the client's vhost.
///
/// Exclusive queues are left out. Queues and exchanges keep their owner marks; bindings and
/// policies come without, as a topology file gives them.
pub async fn read_vhost(management: &Management) -> Result<Objects> {
    let mut objects = management.marked_objects().await?;
    owner::unmark(&mut objects);
    Ok(objects)
}

impl Management {
    /// Everything that is declared in the vhost, live and with every owner mark.
    ///
    /// Exclusive queues and their bindings, the broker's own exchanges and the default
    /// exchange's bindings are left out. The `management` tag is enough.
    #[doc(hidden)]
    pub async fn marked_objects(&self) -> Result<Objects> {
        self.objects_around(self.list("queues")).await
    }

    /// What [`read_vhost`] gives, and every queue's statistics from the same listing.
    ///
    /// It takes five requests. The broker goes through all queues for each page, so there are none.
    #[doc(hidden)]
    pub async fn objects_with_counts(&self) -> Result<(Vec<QueueInfo>, Objects)> {
        let mut counts = Vec::new();
        let queues = async {
            let declared;
            (counts, declared) = self.counted_queues().await?;
            Ok(declared)
        };
        let mut objects = self.objects_around(queues).await?;
        owner::unmark(&mut objects);
        Ok((counts, objects))
    }

    /// The same without exchanges and bindings.
    #[doc(hidden)]
    pub async fn queues_with_policies(&self) -> Result<(Vec<QueueInfo>, Objects)> {
        let (counts, declared) = self.counted_queues().await?;
        let mut objects = self.all_policies().await?;
        let lasting = declared.into_iter().filter(|it| !it.object.is_exclusive);
        (objects.queues).extend(lasting.filter_map(|it| Some((it.name, it.object.queue?))));
        owner::unmark(&mut objects);
        Ok((counts, objects))
    }

    async fn counted_queues(&self) -> Result<(Vec<QueueInfo>, Vec<Listed<ListedQueue>>)> {
        let columns = format!("{},durable,auto_delete", QueueInfo::COLUMNS);
        let request = self.read("list the queues", "queues", &[]);
        let listed: Vec<CountedQueue> = self.http.fetch(request.query("columns", &columns)).await?;
        Ok(listed.into_iter().map(|it| (it.info, it.declared)).unzip())
    }

    async fn objects_around(
        &self,
        queues: impl Future<Output = Result<Vec<Listed<ListedQueue>>>>,
    ) -> Result<Objects> {
        let (queues, mut objects, exchanges, bindings) = futures::try_join!(
            queues,
            self.all_policies(),
            self.list("exchanges"),
            self.list::<BindingInfo>("bindings"),
        )?;
        objects.exchanges = by_name(exchanges);
        (objects.exchanges).retain(|name, _| !name.is_empty() && !name.starts_with("amq."));
        let mut exclusive = HashSet::new();
        for Listed { name, object } in queues {
            if object.is_exclusive {
                exclusive.insert(name);
            } else if let Some(queue) = object.queue {
                objects.queues.insert(name, queue);
            }
        }
        let is_lasting = |binding: &Binding| {
            !binding.source.is_empty()
                && !matches!(&binding.destination, Destination::Queue(it) if exclusive.contains(it))
        };
        objects.bindings = (bindings.into_iter().map(|it| it.object).filter(is_lasting)).collect();
        Ok(objects)
    }

    /// One queue's statistics, and as objects that queue and all policies, without their marks.
    #[doc(hidden)]
    pub async fn queue_with_policies(&self, name: &str) -> Result<Option<(QueueInfo, Objects)>> {
        let request = self.read(&format!("read queue {name:?}"), "queues", &[name]);
        let (answer, mut objects) =
            futures::try_join!(self.http.find(request), self.all_policies())?;
        owner::unmark(&mut objects);
        Ok(answer.map(|CountedQueue { declared, info }| {
            (objects.queues).extend(declared.object.queue.map(|queue| (declared.name, queue)));
            (info, objects)
        }))
    }

    async fn all_policies(&self) -> Result<Objects> {
        let (user, operator) = futures::try_join!(self.policies(), self.list("operator-policies"))?;
        let mut objects = Objects::default();
        (objects.policies, objects.operator_policies) = (by_name(user), by_name(operator));
        Ok(objects)
    }
}

fn by_name<T>(listed: Vec<Listed<T>>) -> BTreeMap<String, T> {
    listed.into_iter().map(|it| (it.name, it.object)).collect()
}

impl<'de, T: Listable> Deserialize<'de> for Listed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Table::deserialize(deserializer)?;
        let entry = Entry::of_broker(&fields);

        Ok(Self {
            name: entry
                .required(T::NAME)
                .map_err(D::Error::custom)?
                .to_owned(),
            object: T::read(entry).map_err(D::Error::custom)?,
        })
    }
}

impl Listable for ListedQueue {
    fn read(entry: Entry<'_>) -> Result<Self, String> {
        Ok(Self {
            queue: entry.queue(None)?,
            is_exclusive: entry.flag("exclusive", false)?,
        })
    }
}

impl Listable for Exchange {
    fn read(entry: Entry<'_>) -> Result<Self, String> {
        entry.exchange()
    }
}

impl Listable for Policy {
    fn read(entry: Entry<'_>) -> Result<Self, String> {
        entry.policy()
    }
}

impl Listable for Binding {
    const NAME: &str = "properties_key";

    fn read(entry: Entry<'_>) -> Result<Self, String> {
        entry.binding()
    }
}

impl BindingInfo {
    /// Whether both have the same arguments, of the same types. JSON does not tell the types, but
    /// the broker's name for a binding ends in a hash of them.
    pub fn has_arguments_of(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|it| Some(it.name.rsplit_once('~')?.1));
        own.is_some() && own == other
    }
}

/// A binding as the API would list it.
#[doc(hidden)]
pub fn as_listed(binding: &Binding) -> Binding {
    fn replace_void(value: &mut Value) {
        match value {
            Value::Null => *value = VOID.into(),
            Value::List(items) => items.iter_mut().for_each(replace_void),
            Value::Table(table) => table.values_mut().for_each(replace_void),
            _ => {}
        }
    }
    let mut listed = binding.clone();
    listed.arguments.values_mut().for_each(replace_void);
    listed
}

#[cfg(test)]
mod tests {
    use rehop_model::objects::ApplyTo;
    use serde_json::json;

    use super::*;

    fn read<T: Listable>(listed: serde_json::Value) -> T {
        Listed::deserialize(listed).unwrap().object
    }

    #[test]
    fn a_flag_that_an_import_left_undefined_is_off() {
        let listed =
            json!({"name": "x", "type": "topic", "durable": true, "auto_delete": "undefined"});
        let exchange: Exchange = read(listed);
        assert!(exchange.durable && !exchange.auto_delete && !exchange.internal);
        let listed: ListedQueue = read(json!({"name": "q", "durable": "undefined"}));
        assert!(!listed.queue.unwrap().durable);
    }

    #[test]
    fn what_a_plugin_or_a_later_release_adds_is_no_error() {
        let listed = json!({"name": "q", "type": "jms", "arguments": {"x-queue-type": "classic"}});
        assert_eq!(read::<ListedQueue>(listed).queue, None);
        let exchange: Exchange = read(json!({"name": "x", "type": "odd", "arguments": ""}));
        assert_eq!(exchange.kind.name(), "odd");
        let listed = json!({"name": "p", "pattern": "", "apply-to": "jms", "definition": []});
        assert_eq!(read::<Policy>(listed).apply_to, ApplyTo::All);
    }
}
