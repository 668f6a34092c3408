//! Standard output, standard error, questions and signals.

use std::io::{self, BufRead, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice, stream::RawStream};
use rehop_core::text::escape_json;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::exit::{Error, Result};

/// Prints a line of the result to standard output. Gives an `io::Result`, where `println!` panics.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stdout().lock(), $($argument)*)
    }};
}

/// Prints a line of progress to standard error.
macro_rules! note {
    ($($argument:tt)*) => {
        $crate::log::write((format!($($argument)*) + "\n").as_bytes())
    };
}

pub(crate) use {note, say};

/// For libraries that style text themselves. rehop's own styles go through `anstream::stdout`.
pub(crate) fn wants_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// Prints one indented JSON document to standard output.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    Ok(say!(
        "{}",
        escape_json(serde_json::to_string_pretty(value)?)
    )?)
}

/// Writes one line of JSON Lines.
pub(crate) fn json_line(to: &mut impl Write, value: &impl Serialize) -> Result<()> {
    Ok(writeln!(
        to,
        "{}",
        escape_json(serde_json::to_string(value)?)
    )?)
}

/// Asks a yes-or-no question, unless `--yes` has answered it. A no is an error.
pub(crate) async fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        return Err(
            Error::new("this needs a confirmation, and standard input is not a terminal")
                .help("pass --yes to go ahead without being asked"),
        );
    }
    write!(io::stderr(), "{question} [y/N] ")?;
    let answer =
        tokio::task::spawn_blocking(|| io::stdin().lock().lines().next().transpose()).await??;
    match answer.unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::new("not confirmed; nothing was changed")),
    }
}

/// A token that Ctrl-C or SIGTERM cancels. A second signal ends the process at once.
pub(crate) fn stop_on_signal() -> Result<CancellationToken> {
    let mut signals = rehop_consumer::Signals::listen()?;
    let token = CancellationToken::new();
    let stop = token.clone();
    tokio::spawn(async move {
        signals.next().await;
        note!("stopping; a second signal ends rehop at once");
        stop.cancel();
        signals.next().await;
        std::process::exit(1);
    });
    Ok(token)
}

/// The `value_parser` of a flag that takes a duration.
pub(crate) use rehop_core::duration::parse as duration;

/// `1 queue`, `2 queues`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_line_holds_no_terminal_control_and_reads_back_the_same() {
        for (text, expected) in [
            ("\x7f", r#""\u007f""#),
            (
                "\x1b\u{80}\\\u{9b}2J\u{9f}",
                r#""\u001b\u0080\\\u009b2J\u009f""#,
            ),
            ("ö\u{202e}😀", r#""ö\u202e😀""#),
        ] {
            let mut line = Vec::new();
            json_line(&mut line, &text).unwrap();
            assert_eq!(str::from_utf8(&line).unwrap(), format!("{expected}\n"));
            assert_eq!(serde_json::from_slice::<String>(&line).unwrap(), text);
        }
    }
}
