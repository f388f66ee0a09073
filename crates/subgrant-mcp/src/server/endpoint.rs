//! A server's URL, and the HTTP clients that all conversations with it share.

use std::sync::Mutex;
use std::time::Duration;

use hyper::{Method, Request, Uri};
use ureq::config::Config;
use ureq::{Agent, Body};

use crate::options::Header;
use crate::support::locked;
use crate::wire::headers::{self, EVENTS, JSON};

const MAX_IDLE_CLIENTS: usize = 16;

pub(super) type Response = hyper::Response<Body>;
pub(super) type Headers = Vec<(String, String)>;

pub(crate) struct Endpoint {
    url: Uri,
    headers: Vec<Header>,
    config: Config,
    /// A client is shut down whole, so each request borrows one of its own.
    idle: Mutex<Vec<Agent>>,
}

impl Endpoint {
    pub(super) fn new(url: Uri, headers: Vec<Header>) -> Endpoint {
        let mut config = subgrant_http::config().timeout_connect(Some(Duration::from_secs(30)));
        if url.host().is_some_and(headers::is_loopback) {
            config = config.proxy(None);
        }
        Endpoint { url, headers, config: config.build(), idle: Mutex::default() }
    }

    pub(super) fn borrow(&self) -> Agent {
        locked(&self.idle).pop().unwrap_or_else(|| self.config.new_agent())
    }

    pub(super) fn give_back(&self, client: Agent) {
        let mut idle = locked(&self.idle);
        if idle.len() < MAX_IDLE_CLIENTS {
            idle.push(client);
        }
    }

    /// Only a POST has a body.
    pub(super) fn send(
        &self,
        client: &Agent,
        (method, body): (Method, &str),
        headers: &Headers,
        limit: Option<Duration>,
    ) -> Result<Response, String> {
        let mut request = Request::builder().method(&method).uri(&self.url);
        request = request.header("accept", format!("{JSON}, {EVENTS}"));
        for header in &self.headers {
            request = request.header(&header.name, &header.value);
        }
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let response = match method {
            Method::POST => {
                request.header("content-type", JSON).body(body).map(|it| run(client, it, limit))
            }
            _ => request.body(()).map(|it| run(client, it, limit)),
        };
        response
            .map_err(ureq::Error::from)
            .flatten()
            .map_err(|why| format!("the server cannot be reached: {why}"))
    }
}

fn run(
    client: &Agent,
    request: Request<impl ureq::AsSendBody>,
    limit: Option<Duration>,
) -> Result<Response, ureq::Error> {
    match limit {
        None => client.run(request),
        Some(_) => client.run(client.configure_request(request).timeout_global(limit).build()),
    }
}
