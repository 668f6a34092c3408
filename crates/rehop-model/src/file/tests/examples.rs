//! The files that ship with rehop: examples, docs and the schema.

use std::{fs, path::PathBuf};

use serde_json::Value;

use super::{arguments, load, loader};

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", name].iter().collect()
}

pub(super) fn read(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

/// The example files, and each YAML block of the pages on the format.
fn examples() -> Vec<(String, String)> {
    let files = fs::read_dir(path("topology"))
        .unwrap()
        .map(|entry| format!("topology/{}", entry.unwrap().file_name().display()));
    let mut examples: Vec<_> = files
        .filter(|name| name.ends_with(".yaml"))
        .map(|name| (name.clone(), read(&name)))
        .collect();
    assert!(examples.len() >= 4);
    for page in ["docs/file-format.md", "docs/delays.md"] {
        let text = read(page);
        let blocks: Vec<_> = text
            .split("```yaml\n")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap())
            .collect();
        assert!(!blocks.is_empty(), "{page}");
        examples.extend(
            (1..)
                .zip(blocks)
                .map(|(number, block)| (format!("{page}, example {number}"), block.to_owned())),
        );
    }
    examples
}

/// A second parser reads each example and writes it as JSON, where no value's type is in doubt.
#[test]
fn every_example_loads_and_serde_yaml_reads_the_same_values() {
    for (name, text) in examples() {
        let ours = loader().text(&name, text.as_str()).load().unwrap();
        let mut value: serde_yaml::Value = serde_yaml::from_str(&text).unwrap();
        value.apply_merge().unwrap();
        let theirs = load(serde_json::to_string(&value).unwrap());
        assert_eq!(ours.objects(), theirs.objects(), "{name}");
        let settings = |topology: &crate::Topology| {
            format!(
                "{:?} {:?}",
                topology.vhost(),
                Vec::from_iter(topology.work_queues())
            )
        };
        assert_eq!(settings(&ours), settings(&theirs), "{name}");
    }
}

#[test]
fn raw_values_get_the_types_that_serde_yaml_gives_them() {
    let values = "{a: [1, -1, +1, 0, -0, 007, 0x1F, -0x1F, 0o17, 0b11, 1_000, 1.0, .5, 5., 1e3, 1.2.3, 1e999, 12:30, 2001-01-01, inf, nan, 0x, \
        -9223372036854775808, true, True, FALSE, tRUE, yes, off, ~, null, Null, '1', \"true\", !!str 1, '', a b]}";
    let topology = load(format!(
        "queues: {{q: {{parking: false, arguments: {values}}}}}"
    ));
    assert_eq!(
        arguments(&topology, "q"),
        serde_yaml::from_str::<Value>(values).unwrap()
    );
}

#[cfg(feature = "schema")]
#[test]
fn the_schema_file_is_current() {
    assert!(
        read("topology/rehop.schema.json") == crate::json_schema(),
        "run `cargo run -p rehop-cli -- schema > topology/rehop.schema.json`"
    );
}

#[cfg(feature = "schema")]
#[test]
fn the_docs_name_every_key() {
    let schema: Value = serde_json::from_str(&crate::json_schema()).unwrap();
    let docs = read("docs/file-format.md") + &read("docs/delays.md");
    let maps = schema["definitions"]
        .as_object()
        .unwrap()
        .values()
        .chain([&schema]);
    let keys: Vec<_> = maps
        .filter_map(|map| map["properties"].as_object())
        .flat_map(|keys| keys.keys())
        .collect();
    assert!(keys.len() > 80);
    let missing: Vec<_> = keys
        .iter()
        .filter(|key| !docs.contains(&format!("`{key}`")))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}
