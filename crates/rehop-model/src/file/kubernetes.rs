//! Kubernetes objects in YAML or JSON, with their values typed as `kubectl` types them.

use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::{
    LoadError, Location, Mistake,
    location::Source,
    node::{Content, Node},
    other_tools::{self, Format},
    yaml::Reader,
};

/// One Kubernetes object.
pub(crate) struct Resource {
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) namespace: Option<String>,
    /// Read only for the topology operator's kinds, so that no secret is.
    pub(crate) spec: Option<Map<String, Json>>,
    pub(crate) at: Location,
}

/// The objects in these files, unless none of them is for the topology operator.
pub(crate) fn resources(sources: &[Arc<Source>]) -> Option<Result<Vec<Resource>, LoadError>> {
    let mut reader = Reader::literal();
    let files: Vec<_> = (sources.iter())
        .map(|source| {
            let documents = reader.documents(source);
            let format = Format::of(source, documents.as_deref().ok());
            (source, documents, format)
        })
        .collect();
    let (first, ..) =
        (files.iter()).find(|(.., format)| format.is_some_and(Format::is_operators))?;
    let (mut found, mut mistakes) = (Vec::new(), Vec::new());
    for (source, documents, format) in &files {
        let documents = match documents {
            Ok(documents) => documents,
            Err(mistake) => {
                mistakes.push(without_quote(mistake));
                continue;
            }
        };
        for node in documents.iter().flat_map(other_tools::resources) {
            match resource(node) {
                Ok(Some(resource)) => found.push(resource),
                Ok(None) if format.is_some_and(|format| !format.is_operators()) => {
                    found.push(other_file(source, node));
                }
                Ok(None) => {
                    let (at, first) = (&node.at, first.name());
                    let message = format!(
                        "{at}: this has no `apiVersion` and `kind`, but {first} has manifests for \
                         the topology operator"
                    );
                    let help = "give rehop manifests or topology files, not both; `rehop import` \
                        turns manifests into a topology file";
                    return Some(Err(Mistake::new(message).with_help(help).into()));
                }
                Err(mistake) => mistakes.push(mistake),
            }
        }
    }
    mistakes.truncate(super::limits::MISTAKES);
    Some(match mistakes.is_empty() {
        true => Ok(found),
        false => Err(LoadError::new(mistakes)),
    })
}

fn resource(node: &Node) -> Result<Option<Resource>, Mistake> {
    let (Some(_), Some(kind)) = (
        node.get("apiVersion"),
        node.get("kind").and_then(Node::text),
    ) else {
        return Ok(None);
    };
    if let Some(meant) = other_tools::misspelt_kind(node) {
        let message = format!("the topology operator has no kind `{kind}`");
        return Err(Mistake::at(&node.at, message).with_help(format!("did you mean `{meant}`?")));
    }
    let metadata = |key| Some(node.get("metadata")?.get(key)?.text()?.to_owned());
    let written = node.get("spec");
    let read = other_tools::operator_kind(node).map(|_| written.map_or(Ok(Json::Null), json));
    let spec = match read.transpose()? {
        None => None,
        Some(Json::Object(spec)) => Some(spec),
        Some(_) => {
            return Err(Mistake::at(&node.at, format!("this {kind} has no `spec`"))
                .with_help("add one; if this is a patch, give rehop the patched manifests"));
        }
    };
    let named = written.and_then(|spec| spec.get("name").or(spec.get("destination")));
    Ok(Some(Resource {
        kind: kind.to_owned(),
        name: metadata("name").unwrap_or_default(),
        namespace: metadata("namespace"),
        spec,
        at: named.unwrap_or(node).at.clone(),
    }))
}

/// What stands for a file that lies among manifests, such as a kustomization.
fn other_file(source: &Source, node: &Node) -> Resource {
    Resource {
        kind: "other file".to_owned(),
        name: source.name().to_owned(),
        namespace: None,
        spec: None,
        at: node.at.clone(),
    }
}

/// The line at a mistake's place is shown, and this one may be a Secret's.
fn without_quote(mistake: &Mistake) -> Mistake {
    let place = mistake.location().map(|at| format!("{at}: "));
    Mistake::new(place.unwrap_or_default() + mistake.message())
        .with_help(mistake.help().unwrap_or("mend it there"))
}

fn json(node: &Node) -> Result<Json, Mistake> {
    Ok(match &node.content {
        Content::Null => Json::Null,
        Content::Quoted(text) => Json::from(&**text),
        Content::Plain(text) => plain(text),
        Content::List(items) => items.iter().map(json).collect::<Result<_, _>>()?,
        Content::Map(entries) => {
            let mut fields = Map::new();
            for (key, value) in entries.iter() {
                json(key)?;
                let name = key.text().ok_or_else(|| {
                    Mistake::at(&key.at, "this key is not text")
                        .with_help("if this is a template, fill in its placeholders first")
                })?;
                fields.insert(name.to_owned(), json(value)?);
            }
            Json::Object(fields)
        }
        Content::Faulty(fault) => return Err(Mistake::at(&node.at, &fault.0).with_help(&fault.1)),
    })
}

/// Kubernetes reads YAML 1.1, and a whole float reaches the broker as an integer.
fn plain(text: &str) -> Json {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Json> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let (sign, digits) = (
        &text[..text.len() - unsigned.len()],
        unsigned.replace('_', ""),
    );
    let radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let integer = radixes.into_iter().find_map(|(prefix, radix)| {
        i64::from_str_radix(&format!("{sign}{}", digits.strip_prefix(prefix)?), radix).ok()
    });
    integer.map(Json::from).or_else(|| {
        let float: f64 = format!("{sign}{digits}").parse().ok()?;
        let whole = float.to_string().parse::<i64>().map(Json::from);
        float.is_finite().then(|| whole.unwrap_or(float.into()))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn plain_values_are_typed_as_kubectl_types_them() {
        for (text, typed) in [
            ("yes", json!(true)),
            ("Off", json!(false)),
            ("0", json!(0)),
            ("-1", json!(-1)),
            ("60_000", json!(60_000)),
            ("010", json!(8)),
            ("8.64e+07", json!(86_400_000)),
            ("0.5", json!(0.5)),
            ("7D", json!("7D")),
            ("1.2.3", json!("1.2.3")),
            ("inf", json!("inf")),
        ] {
            assert_eq!(super::plain(text), typed, "{text}");
        }
    }
}
