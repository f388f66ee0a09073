//! HTTP responses: one JSON message, or a stream of events.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::StatusCode;
use hyper::body::{Body, Bytes, Frame};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, Interval, interval_at};

use crate::link::{Link, Outlet, Part};
use crate::wire::headers::{EVENTS, JSON};
use crate::wire::json::{self, Written};
use crate::wire::message::{Fault, METHOD_NOT_FOUND, Revision};

/// How long a stream is silent before a comment keeps gateways and clients from closing it.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) type Response = hyper::Response<Either<Full<Bytes>, Events>>;

/// What a client can read in a response.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Accepts {
    OnlyJson,
    Events,
}

/// The receiving end of an [`Outlet`].
pub(super) struct Reply {
    parts: Receiver<Part>,
    /// The stateless request that is cancelled if the client hangs up.
    pub(super) cancels: Option<(Arc<Link>, u64)>,
}

pub(super) struct Events {
    reply: Reply,
    first: Option<Part>,
    keep_alive: Interval,
}

impl Reply {
    pub(super) fn new() -> (Outlet, Reply) {
        let (outlet, parts) = Outlet::http();
        (outlet, Reply { parts, cancels: None })
    }

    /// The answer alone if it comes first and soon, or if the client takes no stream.
    pub(super) async fn respond(mut self, accepts: Accepts, revision: Revision) -> Response {
        loop {
            match tokio::time::timeout(KEEP_ALIVE, self.parts.recv()).await {
                Ok(Some(Part::Answer(text))) => {
                    self.cancels = None;
                    let status = match revision {
                        Revision::Stateless => status_of(&text),
                        Revision::Session => StatusCode::OK,
                    };
                    return whole(status, text);
                }
                Ok(None) => return self.stream(None),
                waited if accepts == Accepts::Events => return self.stream(waited.ok().flatten()),
                _ => {}
            }
        }
    }

    pub(super) fn stream(self, first: Option<Part>) -> Response {
        let keep_alive = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
        let mut response = Response::new(Either::Right(Events { reply: self, first, keep_alive }));
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENTS));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        response
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some((link, key)) = self.cancels.take() {
            link.spawn(move |link| link.cancel(key, None, None));
        }
    }
}

impl Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let part = match self.first.take() {
            None => self.reply.parts.poll_recv(context),
            first => Poll::Ready(first),
        };
        let data = |bytes: Vec<u8>| Some(Ok(Frame::data(bytes.into())));
        let text = match part {
            Poll::Pending => {
                return self.keep_alive.poll_tick(context).map(|_| data(b":\n\n".into()));
            }
            Poll::Ready(None) => return Poll::Ready(None),
            Poll::Ready(Some(Part::Notice(text))) => text,
            Poll::Ready(Some(Part::Answer(text))) => {
                self.reply.cancels = None;
                text
            }
        };
        Poll::Ready(data([b"event: message\ndata: ", &json::line(text)[..], b"\n"].concat()))
    }
}

/// The status that the stateless revision gives an error.
fn status_of(answer: &str) -> StatusCode {
    let code = Written::of(answer).and_then(|answer| answer.at(&["error", "code"])?.parse().ok());
    match code {
        Some(METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(-32022..=-32020) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub(super) fn refusal((status, fault): (StatusCode, Fault)) -> Response {
    whole(status, fault.text())
}

fn whole(status: StatusCode, text: String) -> Response {
    let mut response = empty(status).map(|_| Either::Left(text.into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
    response
}
