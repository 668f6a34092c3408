use std::{
    env, fs,
    io::{self, Read},
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
};

use rehop_core::encoding::decode;
use rehop_monitor::{Grant, Server};

use super::{MonitorArgs, Scope};
use crate::{
    exit::{Error, Exit, Result},
    terminal::{self, note},
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop serve
  rehop serve -f rehop.yaml
  rehop serve -f rehop.yaml --allow-writes
  rehop serve -f rehop.yaml --listen 0.0.0.0:9470 --token-file token --allow-host rehop.example.com
  rehop serve --allow-writes --proxy-secret-file secret --grant role=act,group=on-call

The token can also come from REHOP_TOKEN. Writes need it, or a role: on loopback and with neither,
rehop makes a token up, and prints a link with it.";

const TOKEN_FILE_BYTES: u64 = 4096;

// No `Debug`: the webhook's URL is often a secret.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,

    /// Where to listen; any address but loopback needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9470", value_parser = address)]
    listen: SocketAddr,

    /// Allow replays and discards. What is discarded is archived beside the audit log
    #[arg(long)]
    allow_writes: bool,

    /// Ask for the bearer token in this file, for reading too
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Accept the bearer token in this file for counts, alerts and metrics only, as for Prometheus
    #[arg(long, value_name = "FILE")]
    counts_token_file: Option<PathBuf>,

    /// Take the user and groups from a proxy that sends the secret in this file
    #[arg(long, value_name = "FILE", requires = "grant")]
    proxy_secret_file: Option<PathBuf>,

    /// Give the proxy's users a role: role=counts|messages|act, then user= or group=, and perhaps
    /// vhost= and queue=, with commas between them; * is any text. Can be repeated
    #[arg(long, value_name = "GRANT", requires = "proxy_secret_file")]
    grant: Vec<Grant>,

    /// Answer to this host name, besides localhost and IP addresses. Can be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,

    /// Post JSON to this URL when an alert starts or ends
    #[arg(
        long,
        env = "REHOP_WEBHOOK",
        hide_env_values = true,
        value_name = "URL"
    )]
    webhook: Option<String>,

    #[command(flatten)]
    monitor: MonitorArgs,
}

pub(crate) async fn run(args: Args) -> Result {
    let mut server = Server::new(args.monitor.monitor(&args.scope)?);
    let token = match &args.token_file {
        Some(path) => Some(read_token("--token-file", path)?),
        None => env::var("REHOP_TOKEN")
            .ok()
            .filter(|token| !token.is_empty()),
    };
    if let Some(token) = token {
        server = server.with_token(token.trim());
    }
    if let Some(path) = &args.counts_token_file {
        server = server.with_counts_token(read_token("--counts-token-file", path)?.trim());
    }
    if let Some(path) = &args.proxy_secret_file {
        server = server.trust_proxy(read_token("--proxy-secret-file", path)?.trim(), args.grant);
    }
    if args.allow_writes {
        let log = args.monitor.audit_log().ok_or_else(|| {
            Error::usage("writes need an audit log, and there is no home folder for it")
                .help("pass --audit-log FILE")
        })?;
        server = server.allow_writes(log.with_file_name("discarded"));
    }
    if let Some(url) = args.webhook.filter(|url| !url.is_empty()) {
        server = server.with_webhook(url);
    }
    let server = args.allow_host.into_iter().fold(server, Server::allow_host);

    let stop = terminal::stop_on_signal()?;
    let listening = server.bind(args.listen).await.map_err(explain)?;
    let mode = if args.allow_writes {
        "writes allowed"
    } else {
        "read-only"
    };
    crate::log::never_wait()?;
    let token = listening
        .made_token()
        .map(|token| format!("#token={token}"))
        .unwrap_or_default();
    note!(
        "serving the console ({mode}) at http://{}/{token}",
        listening.address()
    );
    match listening.run_and_count_stopped(stop).await {
        0 => Ok(Exit::Done),
        runs => Err(
            Error::new(format!("interrupted {runs} replay(s) or discard(s)"))
                .help("the audit log says how far each came; the rest is still parked"),
        ),
    }
}

fn explain(error: rehop_monitor::Error) -> Error {
    use rehop_monitor::Error::*;
    match error {
        TokenNeeded(_) | UnfitToken => Error::usage(error.to_string()).help(
            "make one with `openssl rand -hex 16`, and pass it with --token-file or REHOP_TOKEN",
        ),
        RepeatedSecret | UnfitHost(_) | Webhook(_) => Error::usage(error.to_string()),
        Listen { .. } => Error::from(error).help("choose another address with --listen"),
        other => other.into(),
    }
}

fn read_token(flag: &str, path: &Path) -> Result<String> {
    let reading = fs::File::open(path)
        .and_then(|file| io::read_to_string(decode(file).take(TOKEN_FILE_BYTES)));
    reading
        .map_err(|error| Error::usage(format!("{flag}: cannot read {}: {error}", path.display())))
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text
        .to_socket_addrs()
        .ok()
        .and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("write a host and a port, such as 127.0.0.1:9470")
}
