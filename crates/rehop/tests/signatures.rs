//! What the compiler says of a function that is no handler.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use std::{
    io::Write,
    process::{Command, Stdio},
};

/// The errors for a program with this `handle`, against the library that this test was built with.
fn errors(handle: &str, call: &str) -> String {
    let folder = std::env::current_exe()
        .unwrap()
        .parent()
        .unwrap()
        .to_owned();
    let libraries = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let libraries = libraries.filter(|path| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("librehop-") && name.ends_with(".rlib")
    });
    let newest = libraries
        .max_by_key(|path| path.metadata().unwrap().modified().unwrap())
        .unwrap();
    let mut rustc = Command::new("rustc")
        .args([
            "-",
            "--edition=2024",
            "--crate-type=lib",
            "--emit=metadata",
            "-Awarnings",
            "--out-dir",
            env!("CARGO_TARGET_TMPDIR"),
        ])
        .arg(format!("--extern=rehop={}", newest.display()))
        .arg(format!("-Ldependency={}", folder.display()))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let program = format!(
        "use rehop::prelude::*; #[derive(Clone)] struct App; struct Plain; {handle}
         fn add(rehop: Rehop, queue: rehop::Queue) {{ rehop.consumer().with_state(App).{call}; }}"
    );
    rustc
        .stdin
        .take()
        .unwrap()
        .write_all(program.as_bytes())
        .unwrap();
    String::from_utf8(rustc.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn a_wrong_signature_is_told_what_to_write() {
    let single = "queue(queue, handle)";
    assert_eq!(
        errors("async fn handle(_: App, _: u32, _: Message) {}", single),
        ""
    );
    for wrong in [
        "async fn handle(_: u32, _: App) {}",
        "async fn handle(_: Plain) {}",
        "async fn handle(_: &App, _: u32) {}",
        "fn handle(_: u32) {}",
        "async fn handle(_: u32) -> bool { true }",
    ] {
        let errors = errors(wrong, single);
        assert!(
            errors.contains("write `async fn handle(state: App, body: T, message: rehop::Message)"),
            "{errors}"
        );
    }
    let errors = errors(
        "async fn handle(_: u32) {}",
        "batch(queue, 9, Default::default(), handle)",
    );
    assert!(
        errors.contains("write `async fn handle(state: App, batch: Vec<T>)"),
        "{errors}"
    );
}
