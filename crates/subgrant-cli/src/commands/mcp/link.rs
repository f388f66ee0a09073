//! One conversation with the server: what is sent on, and who gets what comes back.
//!
//! The server knows each request by a number that is never used again. So a late answer, or a client
//! that repeats an id, cannot pass one request's answer off as another's.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use subgrant::mcp::LISTEN;

use super::client::Outlet;
use super::json::{self, Written};
use super::judge::{Duty, Setting, judge};
use super::message::{CANCELLED, Fault, INTERNAL_ERROR, METHOD_NOT_FOUND, Message};
use super::pending::{Fate, Pending, SUBSCRIPTION_KEY};
use super::schemas::Schemas;
use super::server::Server;
use super::{Proxy, locked, log};
use crate::failure::Failure;

const MAX_PENDING: usize = 1024;

/// How many of the server's messages wait for a client that has no stream open.
const MAX_BACKLOG: usize = 256;

const IDLE_SESSION: Duration = Duration::from_secs(30 * 60);
const TICK: Duration = Duration::from_millis(100);

const PROGRESS: &[&str] = &["params", "progressToken"];
const PROGRESS_WANTED: &[&str] = &["params", "_meta", "progressToken"];
const CANCELLED_ID: &[&str] = &["params", "requestId"];
const SUBSCRIPTION: &[&str] = &["params", "_meta", SUBSCRIPTION_KEY];

/// Who is on the client's side.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Party {
    /// The one client on standard input. The proxy ends with this link.
    Stdio,
    /// One client's session over HTTP.
    Session,
    /// Every stateless client over HTTP.
    Anyone,
}

pub(super) struct Link {
    proxy: Arc<Proxy>,
    party: Party,
    server: Box<dyn Server>,
    state: Mutex<State>,
    pub(super) schemas: Schemas,
    /// Whether the server has asked for the client's folders, in which it may then resolve paths.
    has_roots: AtomicBool,
    unanswered: Arc<()>,
}

struct State {
    sent: u64,
    pending: BTreeMap<u64, Pending>,
    /// Where the messages go that belong to no request.
    listener: Option<Outlet>,
    backlog: VecDeque<String>,
    last_used: Instant,
    is_draining: bool,
    ended: Option<String>,
}

impl Link {
    pub(super) fn open(proxy: &Arc<Proxy>, party: Party) -> Result<Arc<Link>, String> {
        let mut links = locked(&proxy.links);
        let links = links.as_mut().ok_or("the proxy is stopping")?;
        let link = Arc::new(Link {
            proxy: proxy.clone(),
            party,
            server: proxy.target.connect(proxy.timeout)?,
            state: Mutex::new(State {
                sent: 0,
                pending: BTreeMap::new(),
                listener: (party == Party::Stdio).then_some(Outlet::Stdout),
                backlog: VecDeque::new(),
                last_used: Instant::now(),
                is_draining: false,
                ended: None,
            }),
            schemas: Schemas::default(),
            has_roots: AtomicBool::new(false),
            unanswered: Arc::new(()),
        });
        links.push(link.clone());
        link.server.start(&link);
        link.spawn(Link::watch);
        Ok(link)
    }

    /// Takes a client's message. For a request that was sent on, gives the server's number for it.
    pub(super) fn take(self: &Arc<Link>, message: Message, outlet: Outlet) -> Option<u64> {
        match &message.method {
            Some(_) if message.id.is_some() => return self.request(message, outlet),
            // Among many clients, an id says nothing of whose request is meant.
            Some(method) if method == CANCELLED && self.party == Party::Anyone => {}
            Some(method) if method == CANCELLED => self.cancelled(&message),
            Some(_) => self.server.notify(self, message.text),
            None if self.party == Party::Anyone => {}
            None => {
                self.renew(locked(&self.state).pending.values_mut());
                self.server.notify(self, message.text);
            }
        }
        None
    }

    fn request(self: &Arc<Link>, mut request: Message, outlet: Outlet) -> Option<u64> {
        let duty = self.check_room(&request).and_then(|()| {
            self.server.prepare(self, &request);
            let setting = self.setting(&request);
            judge(&self.proxy.callers, &mut request, &setting)
        });
        let duty = duty.map_err(|answer| outlet.answer(answer)).ok()?;
        if let Duty::Record(permit) = &duty {
            self.proxy.paused.resume(permit);
        }

        let is_subscription = request.method() == LISTEN;
        let progress = request.meta("progressToken").and_then(|_| Written::of(&request.text));
        let pending = Pending {
            id: request.id.clone().unwrap_or_default(),
            progress: progress.and_then(|text| text.at(PROGRESS_WANTED)).map(Into::into),
            outlet,
            duty,
            is_stateless: request.version().is_some(),
            deadline: (!is_subscription).then(|| Instant::now() + self.proxy.timeout),
            _unanswered: (!is_subscription).then(|| self.unanswered.clone()),
        };
        let shares_progress = pending.progress.is_some() && self.party == Party::Anyone;
        let mut state = locked(&self.state);
        if let Some(why) = state.ended.clone() {
            drop(state);
            pending.give_up(Fate::Failed, Some(&why));
            return None;
        }
        (state.sent, state.last_used) = (state.sent + 1, Instant::now());
        let key = state.sent;
        state.pending.insert(key, pending);
        drop(state);

        request.text = json::edited(&request.text, &["id"], Some(&key.to_string()));
        if shares_progress {
            request.text = json::edited(&request.text, PROGRESS_WANTED, Some(&key.to_string()));
        }
        self.server.request(self, key, request);
        Some(key)
    }

    /// Asked first, so that nothing is charged for a call that cannot be sent.
    fn check_room(&self, request: &Message) -> Result<(), String> {
        let state = locked(&self.state);
        let why = match &state.ended {
            Some(why) => why,
            None if state.pending.len() < MAX_PENDING => return Ok(()),
            None => &format!("the limit of {MAX_PENDING} unanswered requests is reached"),
        };
        Err(request.fault(INTERNAL_ERROR, format!("subgrant: {why}")).text())
    }

    fn setting(&self, request: &Message) -> Setting {
        let inputs = request.params.get("inputResponses").and_then(|inputs| inputs.as_object());
        let gives_roots =
            inputs.is_some_and(|all| all.values().any(|it| it.get("roots").is_some()));
        let has_roots = gives_roots || self.has_roots.load(Ordering::SeqCst);
        let elsewhere = has_roots || self.proxy.target.is_elsewhere();
        Setting { schema: self.schemas.of(request), elsewhere }
    }

    fn cancelled(self: &Arc<Link>, notice: &Message) {
        let id = Written::of(&notice.text).and_then(|notice| notice.at(CANCELLED_ID));
        let key = id.and_then(|id| locked(&self.state).find(|pending| is_same(&pending.id, id)));
        key.into_iter().for_each(|key| self.cancel(key, Some(&notice.text), None));
    }

    /// Stops waiting for a request, and tells the server. With a reason, it tells the client too.
    pub(super) fn cancel(self: &Arc<Link>, key: u64, notice: Option<&str>, why: Option<&str>) {
        let Some(pending) = locked(&self.state).pending.remove(&key) else { return };
        let own = format!(r#"{{"jsonrpc":"2.0","method":"{CANCELLED}","params":{{}}}}"#);
        let notice = json::edited(notice.unwrap_or(&own), CANCELLED_ID, Some(&key.to_string()));
        let is_stateless = pending.is_stateless;
        pending.give_up(Fate::Abandoned, why);
        self.server.cancel(self, key, notice, is_stateless);
    }

    /// Takes a message of the server's. `about` is the request on whose stream it came, if any.
    pub(super) fn receive(self: &Arc<Link>, text: &str, about: Option<u64>) {
        let is_message =
            |it: &Written| ["method", "result", "error"].iter().any(|key| it.get(key).is_some());
        let Some(message) = Written::of(text).filter(is_message) else {
            return log(format!("the server wrote, outside the protocol: {text:.500}"));
        };
        let Some(method) = message.read::<String>("method") else {
            // An error about a request that the server could not read names no id.
            let key = message.read::<f64>("id").map(|id| id as u64);
            let key = key.or_else(|| message.read::<String>("id")?.parse().ok()).or(about);
            let pending = key.and_then(|key| locked(&self.state).pending.remove(&key));
            if let Some(pending) = pending {
                pending.answer(message, &self.schemas, &self.proxy.paused);
            }
            return;
        };
        if let Some(id) = message.get("id") {
            self.has_roots.fetch_or(method == "roots/list", Ordering::SeqCst);
            if self.party == Party::Anyone {
                let fault = Fault::new(METHOD_NOT_FOUND, "a stateless client takes no requests");
                let answer = Fault { id: Some(id.into()), ..fault }.text();
                return self.spawn(move |link| link.server.notify(link, answer));
            }
            self.renew(locked(&self.state).pending.values_mut());
        }
        if let Some((outlet, text)) = self.route(&method, &message, about) {
            outlet.send(text);
        }
    }

    /// Where a request or notification of the server's goes, with the client's own ids put back.
    fn route(
        &self,
        method: &str,
        message: &Written,
        about: Option<u64>,
    ) -> Option<(Outlet, String)> {
        let (mut state, text) = (locked(&self.state), message.text());
        let number = |path| message.at(path)?.parse::<u64>().ok();
        if method == "notifications/progress" {
            let token = message.at(PROGRESS)?;
            let is_its = |it: &Pending| it.progress.as_ref().is_some_and(|own| is_same(own, token));
            let key =
                if self.party == Party::Anyone { number(PROGRESS) } else { state.find(is_its) };
            if let Some(pending) = key.and_then(|key| state.pending.get_mut(&key)) {
                self.renew([&mut *pending]);
                let text = json::edited(&text, PROGRESS, Some(pending.progress.as_ref()?));
                return Some((pending.outlet.clone(), text));
            }
        }
        if let Some(key) = number(SUBSCRIPTION) {
            let pending = state.pending.get(&key)?;
            return Some((
                pending.outlet.clone(),
                json::edited(&text, SUBSCRIPTION, Some(&pending.id)),
            ));
        }
        let ended = number(CANCELLED_ID).filter(|_| method == CANCELLED);
        let is_subscription =
            |key: &u64| state.pending.get(key).is_some_and(|p| p.deadline.is_none());
        if let Some(pending) =
            ended.filter(is_subscription).and_then(|it| state.pending.remove(&it))
        {
            return Some((pending.outlet, json::edited(&text, CANCELLED_ID, Some(&pending.id))));
        }

        let own = about.and_then(|key| state.pending.get(&key)).map(|pending| &pending.outlet);
        if self.party == Party::Anyone {
            return Some((own?.clone(), text));
        }
        let others = state.pending.values().rev().map(|pending| &pending.outlet);
        let mut outlets = own.into_iter().chain(&state.listener).chain(others);
        if let Some(outlet) = outlets.find(|outlet| outlet.is_open()) {
            return Some((outlet.clone(), text));
        }
        if state.backlog.len() == MAX_BACKLOG {
            state.backlog.pop_front();
        }
        state.backlog.push_back(text);
        None
    }

    /// Sends to `outlet` the messages that belong to no request.
    pub(super) fn listen(&self, outlet: Outlet) {
        let mut state = locked(&self.state);
        state.backlog.drain(..).for_each(|text| outlet.send(text));
        state.listener = state.ended.is_none().then_some(outlet);
    }

    /// Ends one request that the server will not answer.
    pub(super) fn fail(&self, key: u64, why: &str) {
        let pending = locked(&self.state).pending.remove(&key);
        pending.into_iter().for_each(|pending| pending.give_up(Fate::Failed, Some(why)));
    }

    pub(super) fn awaits(&self, key: u64) -> bool {
        locked(&self.state).pending.contains_key(&key)
    }

    /// Waits for the answers to what a client asked before it closed its side.
    pub(super) fn drain(&self) {
        locked(&self.state).is_draining = true;
        self.server.close_input();
        while Arc::strong_count(&self.unanswered) > 1 {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Ends the conversation, and every request that is still unanswered.
    pub(super) fn end(&self, fate: Fate, why: &str) {
        let mut state = locked(&self.state);
        if state.ended.is_some() {
            return;
        }
        (state.ended, state.listener) = (Some(why.into()), None);
        let pending = std::mem::take(&mut state.pending);
        let is_owed = pending.values().any(|pending| pending.deadline.is_some());
        let is_fault = matches!(fate, Fate::Failed) && (is_owed || !state.is_draining);
        // Until the fault is reported, a drain must not finish and report success.
        let _unanswered = self.unanswered.clone();
        drop(state);
        pending.into_values().for_each(|pending| pending.give_up(fate, Some(why)));
        match self.party {
            _ if !is_fault => {}
            Party::Stdio => _ = self.proxy.quit.send(Err(Failure::usage(why))),
            Party::Session | Party::Anyone => log(why),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        locked(&self.state).ended.is_some()
    }

    /// Since when no client has had a request or a stream open.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        let mut state = locked(&self.state);
        if state.pending.is_empty() && !state.listener.as_ref().is_some_and(Outlet::is_open) {
            return Some(state.last_used);
        }
        state.last_used = Instant::now();
        None
    }

    /// Lets go of the server, once the link has ended.
    pub(super) fn stop(&self) {
        self.server.stop();
    }

    /// Runs `work` on a thread of its own. A link that cannot have one ends.
    pub(super) fn spawn(self: &Arc<Link>, work: impl FnOnce(&Arc<Link>) + Send + 'static) {
        let link = self.clone();
        if let Err(error) = std::thread::Builder::new().spawn(move || work(&link)) {
            self.end(Fate::Failed, &format!("a thread could not be started: {error}"));
        }
    }

    fn watch(self: &Arc<Link>) {
        while !self.has_ended() {
            std::thread::sleep(TICK);
            let (now, state) = (Instant::now(), locked(&self.state));
            let late =
                state.pending.iter().filter(|(_, it)| it.deadline.is_some_and(|at| at <= now));
            let late: Vec<u64> = late.map(|(key, _)| *key).collect();
            drop(state);
            for key in late {
                let why = format!("the server said nothing for {:?}", self.proxy.timeout);
                // Telling a hung server may itself hang.
                self.spawn(move |link| link.cancel(key, None, Some(&why)));
            }
            if let Some(why) = self.server.check() {
                self.end(Fate::Failed, &why);
            } else if self.party == Party::Session
                && self.idle_since().is_some_and(|since| since.elapsed() > IDLE_SESSION)
            {
                self.end(Fate::Abandoned, "the session was idle");
            }
        }
        self.stop();
        if let Some(links) = locked(&self.proxy.links).as_mut() {
            links.retain(|link| !Arc::ptr_eq(link, self));
        }
    }

    /// Gives the server its whole time again.
    fn renew<'a>(&self, requests: impl IntoIterator<Item = &'a mut Pending>) {
        let deadlines = requests.into_iter().filter_map(|pending| pending.deadline.as_mut());
        deadlines.for_each(|deadline| *deadline = Instant::now() + self.proxy.timeout);
    }
}

impl State {
    /// The newest request that `is_wanted` picks.
    fn find(&self, is_wanted: impl Fn(&Pending) -> bool) -> Option<u64> {
        self.pending.iter().rev().find(|(_, pending)| is_wanted(pending)).map(|(key, _)| *key)
    }
}

/// Whether two ids or tokens are one, however each is spelled.
fn is_same(one: &str, other: &str) -> bool {
    let read = |text| json::parse(text).ok().filter(subgrant::Value::is_plain);
    one == other || read(one).is_some_and(|one| Some(one) == read(other))
}
