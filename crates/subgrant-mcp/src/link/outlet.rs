//! The way back to a client.

use std::io::{self, Write};

use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::wire::json;

/// How many messages wait for an HTTP client that is not reading.
const MAX_WAITING: usize = 1024;

/// How many of those places are kept for the answer, from senders that race.
const RESERVED: usize = 8;

#[derive(Clone)]
pub(crate) enum Outlet {
    Stdout,
    /// The body of one HTTP response.
    Http(Sender<Part>),
}

pub(crate) enum Part {
    Notice(String),
    Answer(String),
}

impl Outlet {
    /// The outlet of one HTTP response, and the end from which its body is read.
    pub(crate) fn http() -> (Outlet, Receiver<Part>) {
        let (sender, receiver) = channel(MAX_WAITING);
        (Outlet::Http(sender), receiver)
    }

    /// Sends a request or notification of the server's.
    pub(crate) fn send(&self, text: String) {
        match self {
            Outlet::Stdout => write(text),
            // A client that reads too slowly must not hold up the others. There is room for its answer.
            Outlet::Http(parts) if parts.capacity() <= RESERVED => {}
            Outlet::Http(parts) => _ = parts.try_send(Part::Notice(text)),
        }
    }

    /// Sends the response to the client's request.
    pub(crate) fn answer(&self, text: String) {
        match self {
            Outlet::Stdout => write(text),
            Outlet::Http(parts) => _ = parts.try_send(Part::Answer(text)),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        !matches!(self, Outlet::Http(parts) if parts.is_closed())
    }
}

/// A client that has gone closes our input too, which is where that is dealt with.
fn write(text: String) {
    let _ = io::stdout().write_all(&json::line(text));
}
