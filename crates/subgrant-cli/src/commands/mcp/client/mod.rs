//! The client's side of the proxy.

pub(super) mod http;
mod reply;
mod sessions;
pub(super) mod stdio;

use std::io::{self, Write};

use tokio::sync::mpsc::Sender;

use super::json;

/// The way back to a client.
#[derive(Clone)]
pub(super) enum Outlet {
    Stdout,
    /// The body of one HTTP response.
    Http(Sender<Part>),
}

pub(super) enum Part {
    Notice(String),
    Answer(String),
}

impl Outlet {
    /// Sends a request or notification of the server's.
    pub(super) fn send(&self, text: String) {
        match self {
            Outlet::Stdout => write(text),
            // A client that reads too slowly must not hold up the others. There is room for its answer.
            Outlet::Http(parts) if parts.capacity() <= reply::RESERVED => {}
            Outlet::Http(parts) => _ = parts.try_send(Part::Notice(text)),
        }
    }

    /// Sends the response to the client's request.
    pub(super) fn answer(&self, text: String) {
        match self {
            Outlet::Stdout => write(text),
            Outlet::Http(parts) => _ = parts.try_send(Part::Answer(text)),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !matches!(self, Outlet::Http(parts) if parts.is_closed())
    }
}

/// A client that has gone closes our input too, which is where that is dealt with.
fn write(text: String) {
    let _ = io::stdout().write_all(&json::line(text));
}
