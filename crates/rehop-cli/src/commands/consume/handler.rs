//! The arguments that say who handles the messages.

use std::{ffi::OsString, path::PathBuf, process::Command, sync::Arc, time::Duration};

use rehop_broker::Tls;
use rehop_consumer::{
    external::{
        http::HttpService,
        program::{Program, ProgramHandler, Watchdog},
    },
    handling::Handling,
};

use crate::{
    WATCHDOG,
    exit::{Error, Result},
    log,
};

#[derive(clap::Args)]
pub(super) struct HandlerArgs {
    /// Post each message to this URL, in place of running a program; {queue} stands for the queue's name
    #[arg(long, value_name = "URL", conflicts_with = "program")]
    http: Option<String>,

    /// Send the token in this file to the service as a bearer token; it is read again as it changes
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with = "program",
        requires = "http"
    )]
    http_token_file: Option<PathBuf>,

    /// The program and its arguments
    #[arg(last = true, required_unless_present = "http", value_name = "PROGRAM")]
    program: Vec<OsString>,
}

pub(super) enum Handler {
    Program(Arc<ProgramHandler>),
    Http(Arc<HttpService>),
}

impl HandlerArgs {
    pub(super) fn handler(&self, tls: Tls) -> Result<Handler> {
        if let Some(url) = &self.http {
            let service = HttpService::new(url, tls, self.http_token_file.as_deref());
            return Ok(Handler::Http(service.map_err(Error::usage)?));
        }
        let (path, arguments) = self
            .program
            .split_first()
            .ok_or_else(|| Error::usage("no program is given"))?;
        let program = find(path, arguments)?;
        let mut watchdog = Command::new(std::env::current_exe()?);
        watchdog.arg(WATCHDOG);
        let watchdog = Watchdog::start(watchdog)?;
        Ok(Handler::Program(Arc::new(ProgramHandler {
            program,
            watchdog,
            log: log::write,
        })))
    }
}

impl Handler {
    pub(super) fn for_queue(&self, queue: &str, timeout: Duration) -> Result<Handling> {
        Ok(Handling::External(match self {
            Self::Program(program) => program.clone(),
            Self::Http(service) => {
                let handler = service.handler(queue, timeout);
                Arc::new(handler.map_err(|why| Error::usage(format!("--http: {why}")))?)
            }
        }))
    }

    /// A program is slow beside a round trip, so a deep prefetch would only delay a shutdown.
    pub(super) fn prefetch(&self, concurrency: u16) -> Option<u16> {
        matches!(self, Self::Program(_)).then(|| concurrency.saturating_mul(2))
    }
}

/// The URL may hold a secret.
impl std::fmt::Debug for HandlerArgs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HandlerArgs").finish_non_exhaustive()
    }
}

/// Fails if there is no such program, which would otherwise hold up every message.
pub(super) fn find(path: &OsString, arguments: &[OsString]) -> Result<Program> {
    Program::find(path, arguments).ok_or_else(|| {
        Error::usage(format!(
            "cannot run \"{}\": no such program, or it is not executable",
            path.display()
        ))
        .help("check the name; a file in this folder needs ./ before it, and chmod +x")
    })
}
