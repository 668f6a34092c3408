//! A second process, which kills the running programs when this one ends in any way, SIGKILL included.

use std::{
    collections::BTreeSet,
    io::{self, BufRead, Write},
    process::{ChildStdin, Command, Stdio},
};

/// The pipe to that process. Each line is a process group, with `+` or `-` before it.
#[derive(Debug)]
pub struct Watchdog(Option<ChildStdin>);

impl Watchdog {
    /// `command` must lead to [`watch`].
    pub fn start(mut command: Command) -> io::Result<Self> {
        // A signal to this process's group must not end it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let command = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self(command.spawn()?.stdin.take()))
    }

    pub(super) fn add(&self, group: u32) {
        if let Err(error) = self.tell('+', group) {
            tracing::warn!(%error, "the watchdog has ended, so this program could outlive rehop");
        }
    }

    pub(super) fn remove(&self, group: u32) {
        let _ = self.tell('-', group);
    }

    fn tell(&self, change: char, group: u32) -> io::Result<()> {
        let mut pipe = self.0.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        pipe.write_all(format!("{change}{group}\n").as_bytes())
    }
}

/// The watchdog's own work. It ends with its standard input.
pub fn watch() {
    let mut groups = BTreeSet::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match line
            .split_at_checked(1)
            .map(|(change, group)| (change, group.parse()))
        {
            Some(("+", Ok(group))) => groups.insert(group),
            Some(("-", Ok(group))) => groups.remove(&group),
            _ => false,
        };
    }
    groups.into_iter().for_each(kill_group);
}

pub(super) fn kill_group(group: u32) {
    // To the system, 0 and 1 stand for other processes than one group.
    #[cfg(unix)]
    if let Ok(group @ 2..) = i32::try_from(group) {
        let _ =
            nix::sys::signal::killpg(nix::unistd::Pid::from_raw(group), nix::sys::signal::SIGKILL);
    }
}
