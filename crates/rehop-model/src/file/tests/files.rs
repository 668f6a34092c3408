//! Files and folders as people keep them.

use std::fs;

use super::{examples, listing, load, loader, mistakes};

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

#[test]
fn a_file_means_the_same_however_it_is_saved() {
    let clean = examples::read("topology/payments.yaml").replace("charges", "gebühren");
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>()
    };
    let saved = [
        marked.clone().into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replace('\n', "  \n\n").into_bytes(),
        clean.trim_end().into(),
        format!("---\n{clean}\n...\n---\n").into_bytes(),
        [b"# Geb\xfchren, in Latin-1\n", clean.as_bytes()].concat(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        serde_json::to_vec_pretty(&serde_yaml::from_str::<serde_json::Value>(&clean).unwrap())
            .unwrap(),
    ];
    let expected = load(clean);
    for (index, bytes) in saved.into_iter().enumerate() {
        assert_eq!(load(bytes).objects(), expected.objects(), "variant {index}");
    }
}

#[test]
fn a_name_in_a_legacy_encoding_is_never_guessed() {
    assert_eq!(
        mistakes(*b"queues:\r\n  geb\xfchren:"),
        "t.yaml:2:3: this text is not UTF-8; save the file as UTF-8"
    );
}

#[test]
fn utf32_and_unmarked_utf16_load_after_the_command_that_the_error_names() {
    let clean = "queues: {gebühren: {}}\n";
    let marked = format!("\u{feff}{clean}");
    let utf32 = |bytes: fn(u32) -> [u8; 4]| marked.chars().map(u32::from).flat_map(bytes).collect();
    let utf16 = clean.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved: [(&str, Vec<u8>); 3] = [
        ("iconv -f UTF-32 -t UTF-8", utf32(u32::to_le_bytes)),
        ("iconv -f UTF-32 -t UTF-8", utf32(u32::to_be_bytes)),
        ("iconv -f UTF-16LE -t UTF-8", utf16),
    ];
    for (command, bytes) in saved {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &bytes).unwrap();
        let said = mistakes(bytes);
        assert!(
            said.starts_with("t.yaml:1:") && said.contains(command),
            "{said}"
        );
        let mut iconv = std::process::Command::new("iconv");
        iconv.args(command.split(' ').skip(1)).arg(file.path());
        assert_eq!(
            load(iconv.output().unwrap().stdout).objects(),
            load(clean).objects()
        );
    }
}

#[test]
fn half_a_utf16_character_in_a_name_is_refused_with_its_place() {
    let units = "\u{feff}queues:\n  a"
        .encode_utf16()
        .chain([0xd83e, b':'.into()]);
    let said = mistakes(Vec::from_iter(units.flat_map(u16::to_le_bytes)));
    assert!(
        said.starts_with("t.yaml:2:3: this text is not UTF-8"),
        "{said}"
    );
}

#[test]
fn a_folder_is_one_topology() {
    let folder = folder(&[
        (
            "base.yaml",
            "vhost: shop\nowner: me\ndefaults: {retry: quick}\nretry_policies: {quick: {delays: [1s]}}\nexchanges: {e: {type: topic}}",
        ),
        (
            "teams/orders.YML",
            "queues: {orders: {bindings: [{exchange: e}]}}",
        ),
        (".hidden/copy.yaml", "queues: {orders: }"),
        ("rehop.schema.json", "{"),
    ]);
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), folder.path().join("loop")).unwrap();
    let topology = loader()
        .path(folder.path())
        .path(folder.path().join("base.yaml"))
        .load()
        .unwrap();
    assert_eq!(
        (topology.vhost(), topology.owner()),
        (Some("shop"), Some("me"))
    );
    assert_eq!(topology.work_queue("orders").unwrap().retry().attempts(), 2);
}

#[test]
fn documents_with_defaults_of_their_own_keep_them() {
    let topology = load(
        "defaults: {type: classic, parking: false}\nqueues: {a: }\n---\ndefaults: {type: stream}\nqueues: {b: }",
    );
    assert_eq!(
        listing(topology.objects()),
        "classic queue a {}\nstream queue b {}"
    );
}

#[test]
fn each_vhost_is_a_topology_of_its_own() {
    let text = "vhost: b\nowner: x\nqueues: {q: }\n---\nvhost: a\nqueues: {q: }\n---\nvhost: b\nqueues: {r: }";
    let all = loader().text("t.yaml", text).load_all().unwrap();
    let summary: Vec<_> = all
        .iter()
        .map(|topology| {
            (
                topology.vhost(),
                topology.owner(),
                topology.work_queues().len(),
            )
        })
        .collect();
    assert_eq!(summary, [(Some("a"), None, 1), (Some("b"), Some("x"), 2)]);
}

#[test]
fn a_file_that_cannot_be_read_hides_no_mistake_and_causes_none() {
    let folder = folder(&[
        (
            "b.yaml",
            "queues: {q: {typ: classic, bindings: [{exchange: in-a}]}}",
        ),
        ("empty/notes.txt", ""),
    ]);
    let paths = ["a.yaml", "b.yaml", "empty"].map(|name| folder.path().join(name));
    let error = paths
        .iter()
        .fold(loader(), |loader, path| loader.path(path))
        .load()
        .unwrap_err();
    let said: Vec<_> = error
        .mistakes()
        .iter()
        .map(|mistake| {
            mistake
                .message()
                .replace(folder.path().to_str().unwrap(), "")
        })
        .collect();
    assert!(said[0].starts_with("cannot read /a.yaml: "), "{said:?}");
    assert_eq!(
        said[1..],
        [
            "the folder /empty has no .yaml or .yml file",
            "a queue has no key `typ`"
        ]
    );
}
