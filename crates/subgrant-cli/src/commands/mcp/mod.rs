//! `subgrant mcp`: a proxy that checks every call made of an MCP server.
//!
//! A transport of `client` reads a [`message`], and gives it to a [`link`]: one conversation with a
//! `server`. The link asks [`judge`] what may go on, and records how each call ends.

mod callers;
mod client;
mod headers;
mod json;
mod judge;
mod link;
mod lists;
mod message;
mod pending;
mod schemas;
mod server;

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hyper::Uri;
use hyper::header::{HeaderName, HeaderValue};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::failure::{Failure, Result};
use crate::options::Shared;
use crate::terminal::inert;
use callers::Callers;
use link::Link;
use pending::{Fate, Paused};
use server::Target;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("server").required(true)))]
pub(crate) struct Args {
    #[command(flatten)]
    callers: callers::Args,
    /// Serve Streamable HTTP at /mcp, not stdio: a port on 127.0.0.1, or an address and a port
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// A web origin that may use the proxy, such as https://app.example
    #[arg(long, value_name = "ORIGIN", requires = "listen")]
    allow_origin: Vec<String>,
    /// How long the server may say nothing of a request
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
    timeout: Duration,
    /// A header for the server at --url, such as "Authorization: Bearer ..."
    #[arg(long, value_name = "NAME: VALUE", env = HEADER_VARIABLE, hide_env_values = true)]
    header: Vec<String>,
    /// The server's Streamable HTTP endpoint
    #[arg(long, group = "server", value_parser = endpoint)]
    url: Option<Uri>,
    /// The command that starts a stdio server
    #[arg(last = true, group = "server")]
    command: Vec<OsString>,
}

/// Keeps a secret off the command line, which other accounts can read.
const HEADER_VARIABLE: &str = "SUBGRANT_MCP_HEADER";

/// What all conversations share.
struct Proxy {
    callers: Callers,
    target: Target,
    timeout: Duration,
    paused: Paused,
    /// Every link whose server may still be running. None once the proxy is stopping.
    links: Mutex<Option<Vec<Arc<Link>>>>,
    /// Stops the proxy, with this result.
    quit: UnboundedSender<Result>,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let target = match args.url {
        Some(url) => {
            Target::url(url, args.header.iter().map(|h| header(h)).collect::<Result<_>>()?)
        }
        None => Target::command(args.command),
    };
    let socket = args.listen.map(client::http::bind).transpose()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (quit, mut quitting) = unbounded_channel();
    runtime.block_on(async { quit_on_signals(&quit) })?;
    let proxy = Arc::new(Proxy {
        callers: Callers::open(args.callers, shared)?,
        target,
        timeout: args.timeout,
        paused: Paused::default(),
        links: Mutex::new(Some(Vec::new())),
        quit,
    });

    let served = runtime.block_on(async {
        match socket {
            Some(socket) => client::http::serve(&proxy, socket, args.allow_origin)?,
            None => client::stdio::serve(&proxy)?,
        }
        quitting.recv().await.unwrap_or(Ok(()))
    });

    // The ledger comes first: a client that has asked us to stop will soon kill us.
    let links = locked(&proxy.links).take().unwrap_or_default();
    links.iter().for_each(|link| link.end(Fate::Abandoned, "the proxy is stopping"));
    proxy.paused.abandon_all();
    let closed = proxy.callers.close();
    std::thread::scope(|threads| links.iter().for_each(|link| _ = threads.spawn(|| link.stop())));
    if args.listen.is_some() {
        // The last answers are still on their way out.
        runtime.block_on(async { tokio::time::sleep(Duration::from_millis(50)).await });
    }
    runtime.shutdown_background();
    served.and(closed)
}

#[cfg(unix)]
fn quit_on_signals(quit: &UnboundedSender<Result>) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signal, quit) = (signal(kind)?, quit.clone());
        tokio::spawn(async move { signal.recv().await.map(|()| quit.send(Ok(()))) });
    }
    Ok(())
}

#[cfg(not(unix))]
fn quit_on_signals(quit: &UnboundedSender<Result>) -> io::Result<()> {
    let quit = quit.clone();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| quit.send(Ok(()))) });
    Ok(())
}

fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let address = port.map(|port| ([127, 0, 0, 1], port).into()).or_else(|_| text.parse());
    address.or(Err("expected a port, or an address such as 127.0.0.1:8000"))
}

fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a positive number of seconds")
}

fn endpoint(text: &str) -> std::result::Result<Uri, &'static str> {
    let url = text.parse::<Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        .ok_or("expected an http or https URL")
}

/// The error leaves the text out, since it may be a secret.
fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let parsed = text.split_once(':').and_then(|(name, value)| {
        Some((name.trim().parse::<HeaderName>().ok()?, value.trim().parse().ok()?))
    });
    match parsed {
        Some((name, _)) if name.as_str().starts_with("mcp-") => {
            Err(Failure::usage(format!("--header: the proxy writes {name} itself")))
        }
        Some(header) => Ok(header),
        None => Err(Failure::usage("--header: expected a name, a colon and a value")),
    }
}

/// Tells the operator. Standard output belongs to the protocol.
fn log(message: impl ToString) {
    let line = format!("subgrant: {}\n", inert(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// What these locks guard stays whole through a panic, and holds no authority.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
