//! The bodies on standard input: all of it as one, or each line.

use std::io::{self, IsTerminal, Read};

use rehop_core::encoding::{self, Lines};
use tokio::{runtime::Handle, sync::mpsc};

use crate::{
    exit::{Error, Result},
    terminal::note,
};

/// The largest body that any RabbitMQ takes by default.
const MAX_BODY_BYTES: usize = 128 << 20;
/// With only one, small lines cost a quarter more CPU.
const READ_AHEAD: usize = 8;
/// A body larger than this waits until no other is read ahead, which bounds the memory.
const SMALL_BODY_BYTES: usize = 1 << 20;

/// A body, and its line.
type Body = (u64, Vec<u8>);

/// Reads on a thread of its own, since nothing can interrupt a read of standard input.
pub(super) fn bodies(by_line: bool) -> mpsc::Receiver<Result<Body>> {
    if io::stdin().is_terminal() {
        note!("reading the message from standard input; end it with Ctrl-D");
    }
    let (sender, bodies) = mpsc::channel(READ_AHEAD);
    let runtime = Handle::current();
    std::thread::spawn(move || {
        let send = |body: Body| {
            if body.1.len() > SMALL_BODY_BYTES {
                drop(runtime.block_on(sender.reserve_many(READ_AHEAD)));
            }
            sender.blocking_send(Ok(body)).is_ok()
        };
        let last = match by_line {
            true => each_line(send).err().map(Err),
            false => Some(whole()),
        };
        last.map(|last| sender.blocking_send(last).is_ok())
    });
    bodies
}

fn whole() -> Result<Body> {
    let mut body = Vec::new();
    (io::stdin().take(MAX_BODY_BYTES as u64 + 1)).read_to_end(&mut body)?;
    check_size(&body)?;
    Ok((1, body))
}

/// Gives each line that is not empty to `take`, until that says no.
fn each_line(take: impl Fn(Body) -> bool) -> Result<()> {
    let mut lines = Lines::new(io::stdin())?;
    for line in 1.. {
        let mut body = Vec::new();
        if lines.read(MAX_BODY_BYTES + 1, &mut body)? == 0 {
            break;
        }
        check_size(&body)?;
        if lines.is_garbled(&body) {
            let message = format!("line {line} of standard input cannot be read as text");
            return Err(Error::new(message).help(encoding::CONVERT));
        }
        body.pop_if(|last| *last == b'\n');
        body.pop_if(|last| *last == b'\r');
        if !body.is_empty() && !take((line, body)) {
            break;
        }
    }
    Ok(())
}

fn check_size(body: &[u8]) -> Result<()> {
    if body.len() > MAX_BODY_BYTES {
        let message = format!("a body is larger than {} MiB", MAX_BODY_BYTES >> 20);
        return Err(Error::new(message).help("store it elsewhere, and publish a reference to it"));
    }
    Ok(())
}
