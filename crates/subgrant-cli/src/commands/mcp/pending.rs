//! A request that the server has yet to answer, and the record of how it ends.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use indexmap::IndexMap;
use subgrant::{BodyState, CallId, Permit};

use super::client::Outlet;
use super::json::{self, Written};
use super::judge::Duty;
use super::message::{Fault, INTERNAL_ERROR};
use super::schemas::Schemas;
use super::{locked, log};

pub(super) const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

const MAX_PAUSED: usize = 1024;

pub(super) struct Pending {
    /// The client's id for it, as written. The server knows it by a number of ours.
    pub(super) id: String,
    /// The client's progress token, as written.
    pub(super) progress: Option<String>,
    pub(super) outlet: Outlet,
    pub(super) duty: Duty,
    pub(super) is_stateless: bool,
    /// When the server's silence becomes a hang. A subscription has no such time.
    pub(super) deadline: Option<Instant>,
    /// Held until the client has its answer, so that the proxy does not exit before that.
    pub(super) _unanswered: Option<Arc<()>>,
}

/// How a request ends without an answer.
#[derive(Clone, Copy)]
pub(super) enum Fate {
    /// The server is gone, or cannot be reached.
    Failed,
    /// We stopped waiting, and the call may still be running.
    Abandoned,
}

impl Pending {
    /// Records the server's answer, and then passes it on.
    pub(super) fn answer(self, response: Written<'_>, schemas: &Schemas, paused: &Paused) {
        let response = response.with("id", &self.id);
        let result = response.get("result").filter(|result| *result != "null");
        let mut changed = None;
        match (&self.duty, result) {
            (Duty::Relay, Some(result)) if self.deadline.is_none() => {
                let path = ["_meta", SUBSCRIPTION_KEY];
                let own = Written::of(result).and_then(|result| result.at(&path));
                changed = own.map(|_| json::edited(result, &path, Some(&self.id)));
            }
            (Duty::Filter(list, view), Some(result)) => {
                let page = super::lists::filtered(*list, result, view, schemas);
                changed = Some(if self.is_stateless { private(&page) } else { page });
            }
            (Duty::Record(permit), Some(result)) => {
                let members = Written::of(result);
                record(permit, members.as_ref(), paused);
                changed = members.and_then(|it| it.get("cacheScope")).map(|_| private(result));
            }
            (Duty::Record(permit), None) => report(permit.fail("ProtocolError")),
            _ => {}
        }
        self.outlet.answer(match &changed {
            Some(result) => response.with("result", result).text(),
            None => response.text(),
        });
    }

    /// Records that there will be no answer and, given a reason, tells the client.
    pub(super) fn give_up(self, fate: Fate, why: Option<&str>) {
        if let Duty::Record(permit) = &self.duty {
            report(match fate {
                Fate::Failed => permit.fail("ServerUnavailable"),
                Fate::Abandoned => permit.end(BodyState::Abandoned, None),
            });
        }
        if let Some(why) = why {
            let fault = Fault::new(INTERNAL_ERROR, format!("subgrant: {why}"));
            self.outlet.answer(Fault { id: Some(self.id), ..fault }.text());
        }
    }
}

/// What one caller was allowed must not reach another through a shared cache.
fn private(result: &str) -> String {
    json::edited(result, &["cacheScope"], Some("\"private\""))
}

fn record(permit: &Permit, result: Option<&Written<'_>>, paused: &Paused) {
    let member = |name| result.and_then(|result| result.get(name));
    let kind: Option<String> = result.and_then(|result| result.read("resultType"));
    let is_task = member("task").is_some_and(|task| task.starts_with('{'));
    report(match kind.as_deref() {
        Some("input_required") => permit.pause().map(|()| paused.keep(permit)),
        Some("task") => permit.end(BodyState::Deferred, None),
        _ if is_task => permit.end(BodyState::Deferred, None),
        _ if member("isError") == Some("true") => permit.fail("ToolError"),
        _ => permit.finish(),
    });
}

/// The call has run whatever became of the record, so the client still gets its answer.
fn report(recorded: Result<(), subgrant::Error>) {
    if let Err(error) = recorded {
        log(format!("the outcome of a call was not recorded: {error}"));
    }
}

/// The calls that asked for input. One that is never repeated is still owed an outcome.
#[derive(Default)]
pub(super) struct Paused(Mutex<IndexMap<CallId, Permit>>);

impl Paused {
    fn keep(&self, permit: &Permit) {
        let mut kept = locked(&self.0);
        kept.extend(permit.decision().call_id().map(|id| (id, permit.clone())));
        let oldest = (kept.len() > MAX_PAUSED).then(|| kept.shift_remove_index(0)).flatten();
        drop(kept);
        oldest.into_iter().for_each(abandon);
    }

    /// Forgets the call that `permit` resumes, if it resumes one.
    pub(super) fn resume(&self, permit: &Permit) {
        permit.decision().call_id().and_then(|id| locked(&self.0).shift_remove(&id));
    }

    pub(super) fn abandon_all(&self) {
        std::mem::take(&mut *locked(&self.0)).into_iter().for_each(abandon);
    }
}

/// It fails where another proxy of the same run took the repeat, and so has the outcome.
fn abandon((_, permit): (CallId, Permit)) {
    let _ = permit.end(BodyState::Abandoned, None);
}
