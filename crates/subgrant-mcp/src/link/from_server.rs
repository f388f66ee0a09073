//! The server's messages, on their way to a client.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::pending::{Pending, SUBSCRIPTION_KEY};
use super::{CANCELLED_ID, Ending, Link, Outlet, Party, State, is_same};
use crate::server::Inbox;
use crate::support::{locked, log};
use crate::wire::json::{self, Written};
use crate::wire::message::{CANCELLED, Fault, METHOD_NOT_FOUND};
use crate::wire::schemas::Schemas;

/// How many of the server's messages wait for a client that has no stream open.
const MAX_BACKLOG: usize = 256;

/// Where a notification names the request that it is about.
const PROGRESS: &[&str] = &["params", "progressToken"];
const SUBSCRIPTION: &[&str] = &["params", "_meta", SUBSCRIPTION_KEY];

impl Inbox for Link {
    fn receive(self: Arc<Link>, text: &str, about: Option<u64>) {
        let Some(message) = Written::of(text).filter(is_message) else {
            log(format!("the server wrote, outside the protocol: {text:.500}"));
            return;
        };
        let Some(method) = message.read::<String>("method") else {
            self.receive_answer(message, about);
            return;
        };
        if let Some(id) = message.get("id") {
            if method == "roots/list" {
                self.has_roots.store(true, Ordering::SeqCst);
            }
            if self.party == Party::Stateless {
                self.refuse_request(id);
                return;
            }
            self.renew_all();
        }
        if let Some((outlet, text)) = self.route(&method, &message, about) {
            outlet.send(text);
        }
    }

    fn request_failed(&self, key: u64, why: &str) {
        if let Some(pending) = self.take_pending(key) {
            pending.give_up(Ending::Failed, Some(why));
        }
    }

    fn conversation_failed(&self, why: &str) {
        self.end(Ending::Failed, why);
    }

    fn awaits(&self, key: u64) -> bool {
        locked(&self.state).pending.contains_key(&key)
    }

    fn is_open(&self) -> bool {
        !self.has_ended()
    }

    fn schemas(&self) -> &Schemas {
        &self.schemas
    }
}

impl Link {
    fn receive_answer(&self, answer: Written<'_>, about: Option<u64>) {
        // Some servers give our number back as `1.0` or `"1"`.
        let number = answer.read::<f64>("id").map(|id| id as u64);
        let named = number.or_else(|| answer.read::<String>("id")?.parse().ok());
        // An error about a request that the server could not read names no id.
        let Some(key) = named.or(about) else { return };
        if let Some(pending) = self.take_pending(key) {
            pending.answer(answer, &self.schemas, &self.context.paused);
        }
    }

    fn refuse_request(self: &Arc<Link>, id: &str) {
        let fault = Fault::new(METHOD_NOT_FOUND, "a stateless client takes no requests");
        let answer = Fault { id: Some(id.into()), ..fault }.text();
        // This thread reads the server, and must not wait for it to read us.
        self.spawn(move |link| link.server.notify(&link.inbox(), answer));
    }

    /// Where a request or notification of the server's goes, with the client's own ids put back.
    fn route(
        &self,
        method: &str,
        message: &Written,
        about: Option<u64>,
    ) -> Option<(Outlet, String)> {
        let mut state = locked(&self.state);
        let text = message.text();
        if method == "notifications/progress" {
            let token = message.at(PROGRESS)?;
            let key = match self.party {
                Party::Stateless => key_at(message, PROGRESS),
                Party::Stdio | Party::Session => {
                    state.find(|it| it.progress.as_ref().is_some_and(|own| is_same(own, token)))
                }
            };
            if let Some(pending) = key.and_then(|key| state.pending.get_mut(&key)) {
                self.renew(pending);
                let text = json::edited(&text, PROGRESS, Some(pending.progress.as_ref()?));
                return Some((pending.outlet.clone(), text));
            }
        }
        if let Some(key) = key_at(message, SUBSCRIPTION) {
            let pending = state.pending.get(&key)?;
            let text = json::edited(&text, SUBSCRIPTION, Some(&pending.id));
            return Some((pending.outlet.clone(), text));
        }
        // A server ends a subscription by cancelling it.
        if method == CANCELLED
            && let Some(key) = key_at(message, CANCELLED_ID)
            && state.pending.get(&key).is_some_and(Pending::is_subscription)
        {
            let pending = state.pending.remove(&key)?;
            return Some((pending.outlet, json::edited(&text, CANCELLED_ID, Some(&pending.id))));
        }

        // Any other stream of a stateless link may be another client's.
        if self.party == Party::Stateless {
            return Some((state.pending.get(&about?)?.outlet.clone(), text));
        }
        if let Some(outlet) = state.open_outlet(about) {
            return Some((outlet.clone(), text));
        }
        if state.backlog.len() == MAX_BACKLOG {
            state.backlog.pop_front();
        }
        state.backlog.push_back(text);
        None
    }
}

impl State {
    /// The stream of the request `about`, or else the listener's, or else the newest request's.
    fn open_outlet(&self, about: Option<u64>) -> Option<&Outlet> {
        let own = about.and_then(|key| self.pending.get(&key)).map(|pending| &pending.outlet);
        let others = self.pending.values().rev().map(|pending| &pending.outlet);
        own.into_iter().chain(&self.listener).chain(others).find(|outlet| outlet.is_open())
    }
}

fn is_message(object: &Written<'_>) -> bool {
    ["method", "result", "error"].iter().any(|key| object.get(key).is_some())
}

/// Our number for a request, where `message` has one at `path`.
fn key_at(message: &Written<'_>, path: &[&str]) -> Option<u64> {
    message.at(path)?.parse().ok()
}
