//! Files that would take the machine.

use std::fmt::Write;

use super::{load, loader, mistakes, try_load};

#[track_caller]
fn assert_refused(text: String, cause: &str) {
    let said = mistakes(text);
    assert!(said.contains(cause) && said.lines().count() == 1, "{said}");
}

fn numbered(count: usize, line: fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn an_alias_bomb_is_refused() {
    let mut text = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..20 {
        writeln!(
            text,
            "a{level}: &a{level} [{}]",
            format!("*a{},", level - 1).repeat(10)
        )
        .unwrap();
    }
    assert_refused(text, "passes the limit of 64 MiB");
    assert_refused(
        format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000)),
        "passes the limit of 64 MiB",
    );
}

#[test]
fn deep_nesting_is_refused_however_it_is_made() {
    let nested = |depth| {
        format!(
            "queues: {{q: {{arguments: {{a: {}{}}}}}}}",
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    assert!(try_load(nested(28)).is_ok());
    assert_refused(nested(29), "more than 32 deep");
    assert_refused("[".repeat(1_000_000), "more than 32 deep");
    assert_refused("- ".repeat(1_000_000), "more than 32 deep");
    assert_refused(
        format!(
            "a0: &a0 []\n{}",
            numbered(40, |n| format!("a{0}: &a{0} [*a{n}]\n", n + 1))
        ),
        "more than 32 deep",
    );
}

#[test]
fn a_huge_file_is_refused_before_it_is_parsed() {
    assert_refused("[".repeat((16 << 20) + 1), "past the limit of 16 MiB");
    #[cfg(unix)]
    assert!(
        loader()
            .path("/dev/zero")
            .load()
            .unwrap_err()
            .to_string()
            .contains("past the limit of 16 MiB")
    );
}

#[test]
fn defaults_and_keys_cannot_multiply_without_bound() {
    let large = "x".repeat(1 << 20);
    let queues = numbered(100, |n| format!("  q{n}:\n"));
    assert_refused(
        format!("defaults: {{allow: [{large}]}}\nqueues:\n{queues}"),
        "limit of 64 MiB",
    );
    let keys = numbered(100, |n| format!("k{n},"));
    assert_refused(
        format!(
            "queues: {{q: {{bindings: [{{exchange: amq.match, keys: [{keys}], arguments: {{a: {large}}}}}]}}}}"
        ),
        "limit of 64 MiB",
    );
}

#[test]
fn too_many_objects_are_refused() {
    let keys = "k,".repeat(1000);
    let queues = numbered(500, |n| format!("  q{n}:\n"));
    assert_refused(
        format!(
            "defaults: {{bindings: [{{exchange: amq.topic, keys: [{keys}]}}]}}\nqueues:\n{queues}"
        ),
        "limit of 500000",
    );
}

#[test]
fn a_flood_of_mistakes_is_cut_off_and_says_so() {
    let error = try_load(numbered(1500, |n| format!("key{n}: 1\n"))).unwrap_err();
    assert_eq!(error.mistakes().len(), 1001);
    assert_eq!(
        error.mistakes()[1000].message(),
        "there are more mistakes than these 1000"
    );
}

#[test]
fn five_thousand_ladders_are_within_the_limits() {
    let queues = numbered(5000, |n| {
        format!("  q{n}: {{bindings: [{{exchange: amq.topic, key: k{n}}}]}}\n")
    });
    let topology = load(format!(
        "owner: me\ndefaults: {{retry: {{delays: [5s, 30s, 5m]}}}}\nqueues:\n{queues}"
    ));
    assert_eq!(topology.objects().queues.len(), 25_000);
}
