//! A server at a Streamable HTTP endpoint.

use std::collections::HashMap;
use std::io::BufReader;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use hyper::header::{HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode, Uri};
use serde_json::json;
use subgrant::mcp::{CALL, INITIALIZE};
use ureq::config::Config;
use ureq::{Agent, Body};

use super::Server;
use super::events::Cursor;
use crate::commands::mcp::headers::{self, EVENTS, JSON, SESSION, VERSION};
use crate::commands::mcp::json::{self, Written};
use crate::commands::mcp::link::Link;
use crate::commands::mcp::message::{MAX_SERVER_BYTES, Message, VERSION_KEY};
use crate::commands::mcp::pending::Fate;
use crate::commands::mcp::{locked, log};

const MAX_IDLE_CLIENTS: usize = 16;
const MAX_PAGES: usize = 100;

/// The stream of the server's own messages. Requests are numbered from 1.
const LISTENER: u64 = 0;

/// How long the server gets to take a message that has no answer.
const BRIEFLY: Duration = Duration::from_secs(5);

type Response = hyper::Response<Body>;
type Headers = Vec<(String, String)>;

pub(in crate::commands::mcp) struct Endpoint {
    url: Uri,
    headers: Vec<(HeaderName, HeaderValue)>,
    config: Config,
    /// A client is shut down whole, so each request borrows one of its own.
    idle: Mutex<Vec<Agent>>,
}

pub(super) struct Remote {
    endpoint: Arc<Endpoint>,
    timeout: Duration,
    /// What `initialize` settled, which every later message repeats.
    session: Mutex<Headers>,
    busy: Mutex<HashMap<u64, Agent>>,
    /// Requests whose streams should now end, so that their connections can be used again.
    answered: Mutex<Vec<(u64, Instant)>>,
    listening: Once,
    stopping: Once,
}

impl Endpoint {
    pub(super) fn new(url: Uri, headers: Vec<(HeaderName, HeaderValue)>) -> Endpoint {
        let mut config = crate::http::config().timeout_connect(Some(Duration::from_secs(30)));
        if url.host().is_some_and(headers::is_loopback) {
            config = config.proxy(None);
        }
        Endpoint { url, headers, config: config.build(), idle: Mutex::default() }
    }

    fn borrow(&self) -> Agent {
        locked(&self.idle).pop().unwrap_or_else(|| self.config.new_agent())
    }

    fn give_back(&self, client: Agent) {
        let mut idle = locked(&self.idle);
        if idle.len() < MAX_IDLE_CLIENTS {
            idle.push(client);
        }
    }

    /// Only a POST has a body.
    fn send(
        &self,
        client: &Agent,
        (method, body): (Method, &str),
        headers: &Headers,
        limit: Option<Duration>,
    ) -> Result<Response, String> {
        let mut request = Request::builder().method(&method).uri(&self.url);
        request = request.header("accept", format!("{JSON}, {EVENTS}"));
        request = self.headers.iter().fold(request, |all, (name, value)| all.header(name, value));
        request = headers.iter().fold(request, |all, (name, value)| all.header(name, value));
        let body = match method {
            Method::POST => {
                request.header("content-type", JSON).body(body).map(|it| run(client, it, limit))
            }
            _ => request.body(()).map(|it| run(client, it, limit)),
        };
        body.map_err(ureq::Error::from)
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

impl Remote {
    pub(super) fn new(endpoint: Arc<Endpoint>, timeout: Duration) -> Remote {
        let (session, busy, answered) = Default::default();
        Remote {
            endpoint,
            timeout,
            session,
            busy,
            answered,
            listening: Once::new(),
            stopping: Once::new(),
        }
    }

    /// Runs `work` with a client that [`Remote::hang_up`] can cut off.
    fn with_client(&self, key: u64, work: impl FnOnce(&Agent)) {
        let client = self.endpoint.borrow();
        locked(&self.busy).insert(key, client.clone());
        work(&client);
        let kept = locked(&self.busy).remove(&key);
        kept.into_iter().for_each(|client| self.endpoint.give_back(client));
    }

    fn hang_up(&self, key: u64) {
        let client = locked(&self.busy).remove(&key);
        client.into_iter().for_each(Agent::shutdown);
    }

    /// Sends one request, and reads until its answer has come.
    fn exchange(
        &self,
        link: &Arc<Link>,
        client: &Agent,
        key: u64,
        request: &Message,
    ) -> Result<(), String> {
        let (is_stateless, begins) = (request.version().is_some(), request.method() == INITIALIZE);
        let sent = match is_stateless {
            true => headers::mirror(request, link.schemas.of(request).as_deref()),
            false if begins => Vec::new(),
            false => locked(&self.session).clone(),
        };
        let mut response =
            self.endpoint.send(client, (Method::POST, &request.text), &sent, None)?;
        if begins && response.status().is_success() {
            let id = response.headers().get(SESSION).and_then(|id| id.to_str().ok());
            *locked(&self.session) = Vec::from_iter(id.map(|id| (SESSION.into(), id.into())));
        }
        let mut cursor = Cursor::new();
        loop {
            let status = response.status();
            if status == StatusCode::NOT_FOUND && sent.iter().any(|(name, _)| name == SESSION) {
                link.end(Fate::Failed, "the server has ended the session");
            }
            let read = messages(response, &mut cursor, |text| {
                let version = begins.then(|| Written::of(text)?.at(&["result", "protocolVersion"]));
                let version = version.flatten().and_then(|it| serde_json::from_str(it).ok());
                locked(&self.session).extend(version.map(|version| (VERSION.into(), version)));
                link.receive(text, Some(key));
                if !link.awaits(key) {
                    locked(&self.answered).push((key, Instant::now()));
                }
            });
            // In the older revision a server may close a stream early, for the client to take up.
            let is_resumable = !is_stateless && status.is_success() && link.awaits(key);
            let Some(id) = cursor.last_id.clone().filter(|_| is_resumable) else {
                read?;
                return Err(format!("the server gave no answer, with HTTP {status}"));
            };
            std::thread::sleep(cursor.retry);
            response = self.open_stream(client, Some(id))?;
        }
    }

    fn open_stream(&self, client: &Agent, after: Option<String>) -> Result<Response, String> {
        let mut sent = locked(&self.session).clone();
        sent.extend(after.map(|id| ("last-event-id".into(), id)));
        self.endpoint.send(client, (Method::GET, ""), &sent, None)
    }

    /// Passes on the server's own messages, for as long as it offers a stream of them.
    fn listen(&self, link: &Arc<Link>, client: &Agent) {
        let mut cursor = Cursor::new();
        while !link.has_ended()
            && let Ok(stream) = self.open_stream(client, cursor.last_id.clone())
            && stream.status().is_success()
            && headers::has_type(stream.headers(), EVENTS)
        {
            let _ = messages(stream, &mut cursor, |text| link.receive(text, None));
            std::thread::sleep(cursor.retry);
        }
    }

    /// Learns one page of tools, and gives the next one's cursor.
    fn list_tools(&self, link: &Link, version: &str, cursor: Option<String>) -> Option<String> {
        let meta = json!({VERSION_KEY: version, "io.modelcontextprotocol/clientCapabilities": {}});
        let params =
            cursor.map_or(json!({"_meta": meta}), |at| json!({"_meta": meta, "cursor": at}));
        let list = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/list", "params": params});
        let list = Message::read(list.to_string().into_bytes()).ok()?;
        let (client, sent) = (self.endpoint.borrow(), headers::mirror(&list, None));
        let page =
            self.endpoint.send(&client, (Method::POST, &list.text), &sent, Some(self.timeout));
        let mut next = None;
        let _ = messages(page.ok()?, &mut Cursor::new(), |text| {
            let Some(page) = Written::of(text).and_then(|it| Written::of(it.get("result")?)) else {
                return;
            };
            let learn =
                |tool: &str| Written::of(tool).and_then(|it| link.schemas.learn(&it)).is_none();
            json::retained(page.get("tools").unwrap_or_default(), learn);
            next = page.read("nextCursor");
        });
        self.endpoint.give_back(client);
        next
    }
}

/// Gives `take` each message of a response.
fn messages(
    response: Response,
    cursor: &mut Cursor,
    mut take: impl FnMut(&str),
) -> Result<(), String> {
    let unreadable = |why: &dyn std::fmt::Display| format!("the server cannot be read: {why}");
    let (head, body) = response.into_parts();
    if headers::has_type(&head.headers, EVENTS) {
        let mut stream = BufReader::new(body.into_reader());
        while let Some(text) = cursor.next(&mut stream).map_err(|why| unreadable(&why))? {
            take(&text);
        }
    } else if headers::has_type(&head.headers, JSON) {
        let text = body.into_with_config().limit(MAX_SERVER_BYTES as u64).read_to_string();
        let text = text.map_err(|why| unreadable(&why))?;
        // A gateway's error is JSON too.
        if Written::of(&text).is_some_and(|message| message.get("jsonrpc").is_some()) {
            take(&text);
        }
    }
    Ok(())
}

impl Server for Arc<Remote> {
    /// A tool's schema says which arguments its headers must mirror.
    fn prepare(&self, link: &Arc<Link>, request: &Message) {
        let Some(version) = request.version().filter(|_| request.method() == CALL) else { return };
        let mut cursor = None;
        for _ in (0..MAX_PAGES).take_while(|_| link.schemas.of(request).is_none()) {
            cursor = self.list_tools(link, version, cursor);
            if cursor.is_none() {
                break;
            }
        }
    }

    fn request(&self, link: &Arc<Link>, key: u64, request: Message) {
        let (remote, begins) = (self.clone(), request.method() == INITIALIZE);
        let work = move |link: &Arc<Link>| {
            remote.with_client(key, |client| {
                // One that was cancelled before it had a client to cut off is not sent.
                if link.awaits(key)
                    && let Err(why) = remote.exchange(link, client, key, &request)
                {
                    link.fail(key, &why);
                }
            });
        };
        // Whatever the client sends next needs the session.
        if begins { work(link) } else { link.spawn(work) }
    }

    fn notify(&self, link: &Arc<Link>, text: String) {
        let (client, sent) = (self.endpoint.borrow(), locked(&self.session).clone());
        match self.endpoint.send(&client, (Method::POST, &text), &sent, Some(BRIEFLY)) {
            Ok(response) if response.status().is_success() => {}
            Ok(response) => {
                log(format!("the server refused a message, with HTTP {}", response.status()))
            }
            Err(why) => log(why),
        }
        self.endpoint.give_back(client);
        if !sent.is_empty() {
            let remote = self.clone();
            let listen =
                move |link: &Arc<Link>| remote.with_client(LISTENER, |it| remote.listen(link, it));
            self.listening.call_once(|| link.spawn(listen));
        }
    }

    /// Closing its stream is how a stateless request is cancelled.
    fn cancel(&self, link: &Arc<Link>, key: u64, notice: String, is_stateless: bool) {
        if !is_stateless {
            self.notify(link, notice);
        }
        self.hang_up(key);
    }

    /// Cuts off the streams that a server left open after its answer.
    fn check(&self) -> Option<String> {
        let mut answered = locked(&self.answered);
        let stale =
            answered.extract_if(.., |(_, since)| since.elapsed() > Duration::from_millis(200));
        stale.for_each(|(key, _)| self.hang_up(key));
        None
    }

    fn stop(&self) {
        self.stopping.call_once(|| {
            std::mem::take(&mut *locked(&self.busy)).into_values().for_each(Agent::shutdown);
            let sent = locked(&self.session).clone();
            if sent.iter().any(|(name, _)| name == SESSION) {
                let (client, limit) = (self.endpoint.borrow(), Some(Duration::from_secs(1)));
                let _ = self.endpoint.send(&client, (Method::DELETE, ""), &sent, limit);
            }
        });
    }
}
