//! Finding an agent again, in a hook that the framework calls with none of its context.

use subgrant_core::state::Presence;

use super::{Actor, Conversation, Remembered, Role, refused};
use crate::{Error, Guard, Object};

impl Remembered {
    pub(super) fn of(guard: &Guard) -> Remembered {
        let Guard { node, agent, authority, .. } = guard.clone();
        Remembered { node, agent, authority, conversation: Conversation::NONE, is_unguarded: false }
    }

    /// Its guard, in the run that `other` belongs to.
    pub(super) fn guard(self, other: &Guard) -> Guard {
        let Remembered { node, agent, authority, .. } = self;
        Guard { ledger: other.ledger.clone(), node, agent, authority }
    }
}

impl Actor {
    /// Binds one of the framework's ids to this agent, for as long as this process knows the run.
    pub fn remember(&self, key: &str) {
        let Some(guard) = &self.guard else { return };
        let remembered = Remembered {
            conversation: self.conversation,
            is_unguarded: matches!(self.role, Role::Unguarded),
            ..Remembered::of(guard)
        };
        guard.ledger.memory.with(|notes| notes.agents.insert(key.into(), remembered));
    }

    /// The agent that was bound to `key` in this run.
    pub fn recall(&self, key: &str) -> Option<Actor> {
        let root = self.root()?;
        let found = root.ledger.memory.with(|notes| notes.agents.get(key).cloned())?;
        let role = if found.is_unguarded { Role::Unguarded } else { Role::Agent };
        let conversation = match self.conversation {
            Conversation::NONE => found.conversation,
            // It was remembered in an earlier turn, and now works in this one.
            current => current,
        };
        Some(Actor { conversation, ..self.found(found.guard(root), role) })
    }

    /// The live agent that a hand-off with this `call_id` started, from the ledger itself.
    ///
    /// This finds who had control before a restart. It refuses rather than guess among several.
    pub fn reclaim(&self, agent: &str, call_id: &str) -> Result<Option<Actor>, Error> {
        let Some(root) = self.root() else { return Ok(None) };
        let found = root.ledger.read(|state, _| {
            let nodes = state.handed_off(agent, call_id).into_iter();
            let ours = nodes.filter(|node| state.is_under(*node, root.node));
            ours.filter_map(|id| state.node(id)).map(|node| root.beside(node)).collect::<Vec<_>>()
        });
        let mut found =
            found.map_err(|error| Error::refused(Some(agent), error.reason(), Object::new()))?;
        if found.len() > 1 {
            return Err(refused(agent, "it is unclear which of its hand-offs this continues"));
        }
        Ok(found.pop().map(|guard| self.found(guard, Role::Agent)))
    }

    /// `found`, which [`Actor::recall`] or [`Actor::reclaim`] gave, as an agent that starts here.
    ///
    /// On top it opens a conversation, as [`Actor::start`] does, so that a stop ends with its turn.
    pub fn resume(&self, found: &Actor) -> Actor {
        self.mark_taken();
        self.placing(self.below(found.guard.clone(), found.role.clone()))
    }

    /// The agent at this node or one below it, by a node id that the framework stored.
    ///
    /// Where the store fails, it is nobody, so that its calls are denied.
    pub fn at(&self, node_id: &str) -> Result<Actor, Error> {
        let guard = match self.guard.as_ref().map(|guard| guard.at(node_id)) {
            None | Some(Err(Error::Store(_))) => None,
            Some(found) => Some(found?),
        };
        self.mark_taken();
        Ok(match guard {
            Some(guard) => self.found(guard, Role::Agent),
            None => self.below(None, Role::Agent),
        })
    }

    /// An agent that was set aside may be about to make calls again, and must not lose its place
    /// in the middle of one. It is not taken to be at work, since this may be only a look-up.
    fn found(&self, guard: Guard, role: Role) -> Actor {
        if guard.presence_of(guard.node) == Presence::SetAside {
            guard.set_in_conversation();
        }
        self.below(Some(guard), role)
    }
}
