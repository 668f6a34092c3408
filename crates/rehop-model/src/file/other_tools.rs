//! Recognising the files of other tools, so that each gets one mistake and not one for each key.

use std::sync::Arc;

use super::{
    Mistake,
    location::Source,
    node::{Content, Node},
    report::closest,
    yaml::Reader,
};

/// What a file is, and how to get from there to a topology.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Format {
    what: &'static str,
    help: &'static str,
}

const FROM_BROKER: &str = "rehop does not read it; once its queues are on a broker, \
    `rehop export` writes a topology file from there";
const UNRELATED: &str = "give rehop only its topology files, and keep other files out of their \
    folder; `rehop init` writes a starter file";
const FROM_DEFINITIONS: &str = "if it loads a definitions file, give that to `rehop import`; \
    `rehop export` writes a topology file from a running broker";

const fn format(what: &'static str, help: &'static str) -> Format {
    Format { what, help }
}

const TOPOLOGY: Format = format(
    "a topology file",
    "`rehop check`, `plan` and `apply` take a topology file as it is; a definitions file is JSON",
);
const OPERATOR: Format = format(
    "a manifest for RabbitMQ's messaging topology operator",
    "`rehop import` turns such manifests into a topology file",
);
const KUBERNETES: Format = format(
    "a Kubernetes manifest with no queue, exchange, binding, policy or vhost",
    "if it holds a topology or a definitions file, give rehop that file itself; \
     `rehop export` writes a topology file from a running broker",
);
const RASCAL: Format = format("a Rascal configuration", FROM_BROKER);
const TERRAFORM: Format = format("a Terraform file", FROM_BROKER);
const ANSIBLE: Format = format("an Ansible playbook", FROM_BROKER);
const SPRING: Format = format("a Spring configuration", FROM_BROKER);
const COMPOSE: Format = format("a Compose file", FROM_DEFINITIONS);
const HELM_VALUES: Format = format("the values of a Helm chart", FROM_DEFINITIONS);
const HELM_CHART: Format = format(
    "a part of a Helm chart",
    "if the chart has manifests for the topology operator, give the output of `helm template` \
     to `rehop import -`",
);
const KUSTOMIZATION: Format = format(
    "a kustomization",
    "if it has manifests for the topology operator, give the output of `kubectl kustomize` \
     to `rehop import -`",
);
const BROKER_SETTINGS: Format = format("RabbitMQ's own configuration", FROM_DEFINITIONS);

/// The kinds of the topology operator that describe a topology.
pub(crate) const OPERATOR_KINDS: [&str; 6] = [
    "Vhost",
    "Exchange",
    "Queue",
    "Policy",
    "OperatorPolicy",
    "Binding",
];

/// Top-level keys that neither a topology nor a definitions file has.
const KEYS: [(&[&str], Format); 9] = [
    (&["asyncapi"], format("an AsyncAPI document", FROM_BROKER)),
    (
        &["openapi", "swagger"],
        format("an OpenAPI document", UNRELATED),
    ),
    (&["terraform", "terraform_version", "resource"], TERRAFORM),
    (&["spring"], SPRING),
    (
        &["framework", "old_sound_rabbit_mq"],
        format("a Symfony configuration", FROM_BROKER),
    ),
    (&["jobs", "stages"], format("a CI workflow", UNRELATED)),
    (
        &["replicaCount", "image", "loadDefinition", "extraSecrets"],
        HELM_VALUES,
    ),
    (&["resources", "patches"], KUSTOMIZATION),
    (&["apiVersion"], HELM_CHART),
];

/// How a line starts, in a file that is not a YAML map.
const LINES: [(&[&str], Format); 7] = [
    (
        &["resource \"", "provider \"", "module \"", "terraform {"],
        TERRAFORM,
    ),
    (&["{{-", "{{ include ", "{{ range "], HELM_CHART),
    (&["apiVersion:"], KUBERNETES),
    (&["community.rabbitmq.", "- hosts:"], ANSIBLE),
    (&["<rabbit:", "spring.rabbitmq."], SPRING),
    (
        &[
            "listeners.",
            "loopback_users",
            "load_definitions",
            "management.",
            "definitions.",
            "default_user",
            "{rabbit,",
            "[{rabbit,",
        ],
        BROKER_SETTINGS,
    ),
    (&["vhosts: {", "\"vhosts\": {"], RASCAL),
];

impl Format {
    /// The format of a file that reads as these documents, or with `None` is no YAML.
    pub(super) fn of(source: &Source, documents: Option<&[Node]>) -> Option<Self> {
        let is_map = |node: &Node| matches!(node.content, Content::Map(_));
        match documents {
            Some(documents) if documents.iter().any(is_map) => {
                let mut resources = documents.iter().flat_map(resources);
                match resources.any(|resource| operator_kind(resource).is_some()) {
                    true => Some(OPERATOR),
                    false => documents.iter().find_map(Self::of_document),
                }
                .map(|format| format.unless_templated(source))
            }
            _ => Self::of_lines(source),
        }
    }

    /// The format of a file that was given as a definitions file, and is none.
    pub(crate) fn instead_of_definitions(source: &Arc<Source>) -> Option<Self> {
        let documents = Reader::literal().documents(source).ok();
        Self::of(source, documents.as_deref()).or(has_sections(source).then_some(TOPOLOGY))
    }

    /// One mistake for all files of this format. It has no place, since the line at a place is
    /// shown, and may hold a secret.
    pub(crate) fn mistake(self, files: &[&str], expected: &str) -> Mistake {
        let (what, first) = (self.what, files.first().copied().unwrap_or_default());
        let more = match files {
            [] | [_] => String::new(),
            [_, second] => format!("; so does {second}"),
            [_, others @ ..] => format!("; so do {} other files", others.len()),
        };
        Mistake::new(format!("{first} looks like {what}, not {expected}{more}"))
            .with_help(self.help)
    }

    pub(super) fn is_operators(self) -> bool {
        self == OPERATOR
    }

    fn of_document(node: &Node) -> Option<Self> {
        let has = |key: &&str| node.get(key).is_some();
        // A stray key in a topology or a definitions file is a mistake of its own.
        if ["queues", "exchanges", "policies", "delays", "schedulers"]
            .iter()
            .any(has)
        {
            return None;
        }
        let any_under = |key, marks: &[&str]| match node.get(key).map(|node| &node.content) {
            Some(Content::Map(entries)) => (entries.iter())
                .any(|(_, entry)| marks.iter().any(|mark| entry.get(mark).is_some())),
            _ => false,
        };
        match node.get("kind").and_then(Node::text) {
            Some("Kustomization") => Some(KUSTOMIZATION),
            Some(_) if has(&"apiVersion") => Some(KUBERNETES),
            _ if any_under("services", &["image", "build", "extends"]) => Some(COMPOSE),
            _ if any_under("vhosts", &["connection", "exchanges", "queues"]) => Some(RASCAL),
            _ => (KEYS.iter()).find_map(|(keys, format)| keys.iter().any(has).then_some(*format)),
        }
    }

    fn of_lines(source: &Source) -> Option<Self> {
        let lines = || source.text().lines();
        if has_sections(source) {
            return None;
        }
        let starts = |mark: &&str| lines().any(|line| line.trim_start().starts_with(mark));
        let (_, format) = LINES.iter().find(|(marks, _)| marks.iter().any(starts))?;
        let is_operators = *format == KUBERNETES && source.text().contains("rabbitmq.com/");
        Some(if is_operators { OPERATOR } else { *format }.unless_templated(source))
    }

    fn unless_templated(self, source: &Source) -> Self {
        let marks = ["{{ .Values.", "{{ .Release.", "{{ include "];
        let mut lines = (source.text().lines()).filter(|line| !line.trim_start().starts_with('#'));
        let is_template = matches!(self, OPERATOR | KUBERNETES)
            && lines.any(|line| marks.iter().any(|mark| line.contains(mark)));
        if is_template { HELM_CHART } else { self }
    }
}

/// Whether it has the sections of a topology file, however broken it is otherwise.
fn has_sections(source: &Source) -> bool {
    let mut lines = source.text().lines();
    lines.any(|line| line.starts_with("queues:") || line.starts_with("exchanges:"))
}

/// The Kubernetes objects in a document: itself, or the items of a list.
pub(super) fn resources(document: &Node) -> Vec<&Node> {
    let kind = document.get("kind").and_then(Node::text);
    match document.get("items").map(|items| &items.content) {
        Some(Content::List(items)) if kind.is_some_and(|kind| kind.ends_with("List")) => {
            items.iter().flat_map(resources).collect()
        }
        _ => vec![document],
    }
}

/// Its kind, if that is one of [`OPERATOR_KINDS`].
pub(super) fn operator_kind(resource: &Node) -> Option<&'static str> {
    let kind = rabbitmq_kind(resource)?;
    OPERATOR_KINDS.into_iter().find(|known| *known == kind)
}

/// The one of [`OPERATOR_KINDS`] that its kind is a slip for.
pub(super) fn misspelt_kind(resource: &Node) -> Option<&'static str> {
    let kind = rabbitmq_kind(resource)?;
    closest(kind, OPERATOR_KINDS).filter(|meant| *meant != kind)
}

/// Other projects have a `Queue` and a `Policy` too.
fn rabbitmq_kind(resource: &Node) -> Option<&str> {
    let version = resource.get("apiVersion")?.text()?;
    (resource.get("kind")?.text()).filter(|_| version.starts_with("rabbitmq.com/"))
}
