//! The two ways in which an agent gets its node: it starts, or a call delegates to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use subgrant_core::Text;
use subgrant_core::entry::FlagKind;
use subgrant_core::state::Presence;

use super::{Actor, Conversation, Name, Reservation, Role};
use crate::{Error, Guard};

/// An agent that is starting.
#[derive(Clone, Debug, Default)]
pub struct Start {
    /// What it is called.
    pub name: Name,
    /// What it was asked. A sub-agent's is recorded as its task. The top agent's is the user's.
    pub input: Text,
    /// With this, a hook that fires more than once for one start gets the same child.
    pub call_id: Option<Text>,
    /// Whether it is known to be one part of something larger, and so cannot stand for the root.
    pub is_nested: bool,
    /// Whether nobody passed it to `protect`, and a process-wide hook found it.
    pub is_adopted: bool,
    /// Whether the user let it through by name.
    pub is_unguarded: bool,
}

/// A call whose body runs a sub-agent.
#[derive(Clone, Debug, Default)]
pub struct Delegation {
    /// The policy's name for the sub-agent.
    pub agent: Text,
    /// The name under which it will start, if that is another.
    pub known_as: Option<Text>,
    /// What it is to do.
    pub task: Text,
    /// The framework's id for the call, by which a resumed one finds the same child.
    pub call_id: Option<Text>,
    /// Whether to flag the child if no guarded agent takes it, since its calls then went unseen.
    pub must_be_taken: bool,
}

impl Actor {
    /// The actor of an agent that starts here.
    ///
    /// It takes this node if that is waiting for it, and is otherwise a hand-off from this node.
    /// Where nobody is acting, it starts as nobody, so that its model is told of each denial.
    pub fn start(&self, start: &Start) -> Result<Actor, Error> {
        if let Role::Team(team) = &self.role {
            return team.start_member(self, start);
        }
        Ok(self.placing(self.start_alone(start, self.is_apps_code())?))
    }

    /// Whether [`Actor::start`] would use the store, for a hook that may not wait for it.
    pub fn start_needs_store(&self, start: &Start) -> bool {
        self.guard.is_some() && !self.takes_node(start)
    }

    /// Makes the child for a delegating call. Its body runs as the result, and must then end it.
    pub fn delegate(&self, delegation: Delegation) -> Result<Actor, Error> {
        let Delegation { agent, known_as, task, call_id, must_be_taken } = delegation;
        let sender = self.sender(&agent)?;
        let child = sender.handoff(&self.policy_name(&agent), &task, call_id.as_deref())?;
        self.mark_taken();
        let reservation = Reservation { known_as, must_be_taken, is_taken: AtomicBool::new(false) };
        Ok(self.below(Some(child), Role::Reserved(Arc::new(reservation))))
    }

    pub(super) fn start_alone(&self, start: &Start, is_top: bool) -> Result<Actor, Error> {
        if self.guard.is_none() {
            return Ok(self.below(None, Role::Agent));
        }
        if self.takes_node(start) && !start.is_unguarded {
            self.mark_taken();
            return Ok(self.below(self.guard.clone(), Role::Agent));
        }
        let name = self.child_name(&start.name);
        let sender = self.sender(&name)?;
        self.mark_taken();
        if start.is_unguarded {
            let given = match &start.name {
                Name::Given(given) | Name::Guessed(given) => given.clone(),
                Name::Missing => name,
            };
            sender.flag(FlagKind::Unguarded, vec![given])?;
            return Ok(self.below(self.guard.clone(), Role::Unguarded));
        }
        let resumed = match start.call_id {
            Some(_) => None,
            None if is_top => paused_child(sender, &name).or_else(|| waiting_child(sender, &name)),
            None => paused_child(sender, &name),
        };
        let child = match resumed {
            Some(child) => {
                child.set_to_work();
                child
            }
            None => {
                let task = if is_top { "" } else { start.input.as_str() };
                sender.handoff(&name, task, start.call_id.as_deref())?
            }
        };
        Ok(self.below(Some(child), Role::Agent))
    }

    fn takes_node(&self, start: &Start) -> bool {
        self.is_taken_by(&start.name, !start.is_nested) || self.is_named_for(start)
    }

    /// Notes that the reserved child's work passes through an adapter.
    pub(super) fn mark_taken(&self) {
        if let Role::Reserved(reservation) = &self.role {
            reservation.is_taken.store(true, Ordering::Relaxed);
        }
    }

    /// Gives an agent that starts here a conversation of its own, unless it is inside one.
    pub(super) fn placing(&self, agent: Actor) -> Actor {
        if self.is_in_conversation() {
            return agent;
        }
        Actor {
            conversation: Conversation::new(),
            leads: true,
            is_top: self.is_apps_code(),
            ..agent
        }
    }

    pub(super) fn is_apps_code(&self) -> bool {
        matches!(self.role, Role::App | Role::Reserved(_)) && !self.is_in_conversation()
    }
}

/// The child of this name that paused in this process, unless it has lost its place since.
fn paused_child(parent: &Guard, name: &Text) -> Option<Guard> {
    let key = (parent.node, name.clone());
    let child = parent.ledger.memory.with(|notes| notes.paused.remove(&key))?.guard(parent);
    (!child.is_complete().unwrap_or(false)).then_some(child)
}

/// The child of this name under which a call is held. An approval binds a node, so the next turn
/// of the conversation must get the same one, in whichever process it runs.
fn waiting_child(parent: &Guard, name: &Text) -> Option<Guard> {
    let found = parent.look(|state, _, now| {
        let above_holds = state.waiting_nodes(now).flat_map(|waiting| state.lineage(waiting));
        above_holds
            .filter(|node| node.parent == Some(parent.node) && node.agent == *name)
            .filter(|node| node.is_live(now) && parent.presence_of(node.id) != Presence::AtWork)
            .min_by_key(|node| node.id)
            .map(|node| parent.beside(node))
    });
    found.ok()?
}
