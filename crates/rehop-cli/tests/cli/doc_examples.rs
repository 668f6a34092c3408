use crate::{rehop, stdout};

const CHECK: &str = include_str!("../../../../docs/check.md");
const PROVISIONING: &str = include_str!("../../../../docs/provisioning.md");

/// The first fenced block in this language.
fn block<'a>(page: &'a str, language: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_topologies_in_the_docs_are_sound() {
    for page in [CHECK, PROVISIONING] {
        let mut check = rehop("check - --strict");
        check.write_stdin(block(page, "yaml")).assert().success();
    }
}

#[test]
fn the_output_in_the_docs_is_what_is_printed() {
    let (command, shown) = block(CHECK, "console").split_once('\n').unwrap();
    let printed = stdout(&mut rehop(command.trim_start_matches("$ rehop ")));
    assert_eq!(printed, shown);

    let findings = rehop("check legacy.json").output().unwrap().stdout;
    let findings = String::from_utf8(findings).unwrap();
    let of_one_vhost = findings.replace("in vhost `/`, ", "");
    assert!(of_one_vhost.contains(block(CHECK, "text")), "{findings}");
}
