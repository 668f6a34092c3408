//! A consumer need not have the variables of the parts of a file that it does not use, such as the
//! secret URL of a webhook.

use super::node::{Content, Node};

/// Who the files are read for.
#[derive(Debug, Clone, Default)]
pub enum Audience {
    /// Every key counts.
    #[default]
    Anyone,
    /// It declares and consumes, but runs no triage and raises no alert.
    Application,
    /// It only consumes these queues.
    Consumer(Vec<String>),
}

impl Audience {
    /// The document without the keys that are not needed and cannot be filled in.
    pub(super) fn trim(&self, node: &Node, path: &[&str]) -> Node {
        let Content::Map(entries) = &node.content else {
            return node.clone();
        };
        let trimmed = entries.iter().filter_map(|(key, value)| {
            let path = [path, &[key.text().unwrap_or_default()]].concat();
            match path[..] {
                ["queues" | "defaults" | "policies"] | ["queues", _] => {
                    Some((key.clone(), self.trim(value, &path)))
                }
                _ if !self.needs(&path) && is_faulty(value) => None,
                _ => Some((key.clone(), value.clone())),
            }
        });
        Node {
            content: Content::Map(trimmed.collect()),
            ..node.clone()
        }
    }

    fn needs(&self, path: &[&str]) -> bool {
        match (self, path) {
            (Self::Anyone, _) => true,
            (
                _,
                ["defaults", "triage" | "alerts" | "mask"]
                | ["queues", _, "triage" | "alerts" | "mask"]
                | ["services"],
            ) => false,
            (Self::Consumer(_), ["policies", _] | ["queues", _, "bindings"]) => false,
            (Self::Consumer(own), ["queues", queue, _]) => own.iter().any(|own| own == queue),
            _ => true,
        }
    }
}

fn is_faulty(node: &Node) -> bool {
    match &node.content {
        Content::Faulty(_) => true,
        Content::List(items) => items.iter().any(is_faulty),
        Content::Map(entries) => entries
            .iter()
            .any(|(key, value)| is_faulty(key) || is_faulty(value)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::Audience::{self, *};
    use crate::Loader;

    fn loads(audience: &Audience, keys: &str, of_others: &str) -> bool {
        let text = format!("queues: {{own: {{{keys}}}, other: {{{of_others}}}}}");
        let loader = Loader::new().text("shop.yaml", text).env([("SET", "")]);
        loader.for_audience(audience.clone()).load().is_ok()
    }

    #[test]
    fn only_the_variables_that_are_used_must_be_set() {
        let triage = "triage: [{escalate: {webhook: '${PAGER}'}}]";
        let retry = "retry: {delays: ['${DELAY}']}";
        let audiences = [Anyone, Application, Consumer(vec!["own".to_owned()])];
        let each = |keys, of_others| audiences.each_ref().map(|it| loads(it, keys, of_others));
        assert_eq!(each(triage, triage), [false, true, true]);
        assert_eq!(each("", retry), [false, false, true]);
        assert_eq!(each(retry, ""), [false; 3]);
        assert_eq!(each("", "retyr: false"), [false; 3]);
    }
}
