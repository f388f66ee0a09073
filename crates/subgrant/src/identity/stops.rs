//! The one way to stop a run on a refusal.
//!
//! Many frameworks swallow what a tool or a hook raises. So a refusal that must stop the run is
//! noted here, nothing more is allowed, and each agent above raises it at its next safe point.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Actor, Role};
use crate::Guard;
use crate::memory::{Conversation, locked};
use crate::platform::PerProcess;

/// A refusal that stops a conversation.
#[derive(Clone)]
pub struct Stop {
    /// What was refused, and why.
    pub message: String,
    /// The binding's own exception, to raise as it is.
    pub error: Arc<dyn Any + Send + Sync>,
}

impl Stop {
    pub(super) fn reason(&self) -> String {
        format!("the run has stopped ({})", self.message.trim_end_matches('.'))
    }
}

/// One entry into a run, such as a `with` block. Its stops end with it.
pub(super) struct Block {
    pub(super) root: Guard,
    stops: PerProcess<Vec<(Conversation, Stop)>>,
    /// Spares every call the lock in a block where nothing has stopped.
    has_stopped: AtomicBool,
    is_left: AtomicBool,
}

impl Block {
    pub(super) fn new(root: Guard) -> Block {
        let (has_stopped, is_left) = Default::default();
        Block { root, stops: PerProcess::new(None), has_stopped, is_left }
    }
}

impl Actor {
    /// Stops this conversation. The first stop stands. Outside a run there is nothing to stop.
    pub fn stop(&self, stop: Stop) {
        self.stop_in(self.conversation, stop);
    }

    /// Whether an agent or a team is at work around this. If not, an error goes straight to the app.
    pub fn is_in_conversation(&self) -> bool {
        self.conversation != Conversation::NONE
    }

    /// Stops this team alone, which cannot go on without a member that was refused.
    pub fn stop_team(&self, stop: Stop) {
        if let Role::Team(team) = &self.role {
            self.stop_in(team.id, stop);
        }
    }

    /// What has stopped this actor, if anything has.
    pub fn stopped(&self) -> Option<Stop> {
        let block = self.block.as_ref().filter(|it| it.has_stopped.load(Ordering::Acquire))?;
        let own = [Some(Conversation::NONE), Some(self.conversation), self.team_id()];
        locked(&block.stops, |stops| {
            stops.iter().find(|(at, _)| own.contains(&Some(*at))).map(|(_, stop)| stop.clone())
        })
    }

    /// As [`Actor::stopped`], for an actor whose work is over and that is about to raise the stop.
    ///
    /// The top agent, or the team that stopped, also clears it, so that the app can carry on.
    pub fn take_stop(&self) -> Option<Stop> {
        let (stop, block) = (self.stopped()?, self.block.as_ref()?);
        let mut ended = Vec::new();
        if self.leads {
            ended.extend([Conversation::NONE, self.conversation]);
        }
        if let Role::Team(team) = &self.role {
            ended.push(team.id);
        }
        // Dropped after the lock, since dropping a binding's exception can run the user's code.
        let _cleared: Vec<_> = locked(&block.stops, |stops| {
            stops.extract_if(.., |(at, _)| ended.contains(at)).collect()
        });
        Some(stop)
    }

    /// Leaves the block that [`Actor::entering`] began. Returns a stop that nothing has raised.
    pub fn leave(&self) -> Option<Stop> {
        let block = self.block.as_ref()?;
        block.is_left.store(true, Ordering::Relaxed);
        locked(&block.stops, std::mem::take).into_iter().next().map(|(_, stop)| stop)
    }

    /// Whether the block that this began in has been left.
    pub fn has_left(&self) -> bool {
        self.block.as_ref().is_none_or(|block| block.is_left.load(Ordering::Relaxed))
    }

    /// Tries again to record the outcomes that the store failed to take.
    pub fn record_late_outcomes(&self) {
        if let Some(root) = self.root() {
            root.record_late_outcomes();
        }
    }

    fn stop_in(&self, conversation: Conversation, stop: Stop) {
        let Some(block) = self.block.as_ref().filter(|_| self.stopped().is_none()) else { return };
        locked(&block.stops, |stops| stops.push((conversation, stop)));
        block.has_stopped.store(true, Ordering::Release);
    }

    fn team_id(&self) -> Option<Conversation> {
        match &self.role {
            Role::Team(team) => Some(team.id),
            _ => self.team.as_ref().map(|team| team.id),
        }
    }
}
