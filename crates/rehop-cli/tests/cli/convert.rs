use insta::assert_snapshot;

use crate::{rehop, stdout, transcript};

#[test]
fn import_writes_a_document_for_each_vhost_and_no_secret() {
    let shown = transcript("import legacy.json");
    assert!(!shown.contains("secret") && !shown.contains("c2VjcmV0"));
    assert_snapshot!(shown);
}

#[test]
fn import_names_the_vhosts_that_it_has() {
    assert_snapshot!(transcript("import legacy.json --vhost shop"));
}

#[test]
fn a_topology_comes_back_from_its_definitions_file() {
    let definitions = stdout(&mut rehop("export --definitions -f shop.yaml --vhost shop"));
    let topology = stdout(rehop("import -").write_stdin(definitions.clone()));
    assert_snapshot!(topology);
    let again = stdout(rehop("export --definitions -f -").write_stdin(topology));
    assert_eq!(again, definitions);
}

#[test]
fn export_has_no_default_broker() {
    assert_snapshot!(transcript("export"));
}

#[test]
fn json_documents_hold_no_terminal_control() {
    for command in [
        "export --definitions -f -",
        "route -f - --key q\u{9b} --json",
    ] {
        let file = r#"{"queues": [{"name": "q\u009b", "vhost": "/"}]}"#;
        let file = match command.starts_with("export") {
            true => stdout(rehop("import -").write_stdin(file)),
            false => file.to_owned(),
        };
        let json = stdout(rehop(command).write_stdin(file));
        assert!(
            json.contains(r"q\u009b") && !json.contains('\u{9b}'),
            "{json:?}"
        );
    }
}

#[test]
fn manifests_are_imported_and_checked_but_not_applied() {
    let commands = ["import", "check", "export --definitions -f"];
    assert_snapshot!(
        commands
            .map(|it| transcript(&format!("{it} manifests.yaml")))
            .join("\n")
    );
}

#[test]
fn a_mistake_in_a_secret_is_placed_and_not_quoted() {
    let broken = include_str!("files/manifests.yaml").replace("hunter2\"", "hunter2\" x");
    for command in ["import -", "check -", "export --definitions -f -"] {
        let output = rehop(command).write_stdin(&*broken).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            !output.status.success() && said.contains("<stdin>"),
            "{said}"
        );
        assert!(!said.contains("hunter2"), "{said}");
    }
}
