//! Freeing the places, under `max_fanout`, of agents that no longer act.

use subgrant_core::NodeId;
use subgrant_core::entry::Event;
use subgrant_core::state::{Handoff, Node, Presence, SpawnRequest, State};
use subgrant_core::time::Timestamp;

use super::Guard;
use super::tree::done;
use crate::ledger::Transaction;
use crate::{Error, ReasonCode};

impl Guard {
    /// Completes an abandoned child, if the hand-off would otherwise pass the limit.
    pub(super) fn make_room(
        &self,
        transaction: &mut Transaction<'_>,
        request: &SpawnRequest,
    ) -> Result<(), Error> {
        let (state, now) = (transaction.state()?, transaction.now());
        let parent = self.node_in(state)?;
        if !state.is_full(parent, now) {
            return Ok(());
        }
        let needs_room = match state.decide_spawn(parent, request.clone(), now) {
            Handoff::Refused(denied) => denied.reason.code == ReasonCode::MaxFanout,
            // An observed run goes past the limit, and `learn` must not count the dead.
            Handoff::Started(_) => true,
            Handoff::Existing(_) => false,
        };
        match self.abandoned_child(state, now) {
            Some(nodes) if needs_room => self.complete_all(endings(nodes), transaction),
            _ => Ok(()),
        }
    }

    pub(super) fn abandoned_child<'a>(
        &self,
        state: &'a State,
        now: Timestamp,
    ) -> Option<Vec<&'a Node>> {
        state.abandoned_child(state.node(self.node)?, now, |node| self.presence_of(node))
    }

    /// Completes an agent whose work is known to be over, with the peers that took over from it.
    ///
    /// Unlike [`Guard::complete`], it does not wait for outcomes, since one may never come.
    pub(crate) fn finish(&self) -> Result<(), Error> {
        self.record_late_outcomes();
        let finished = self.act_on((), |transaction, ()| {
            let state = transaction.state()?;
            let (mut nodes, mut next) = (Vec::new(), vec![self.node]);
            while let Some(node) = next.pop().and_then(|id| state.node(id)) {
                if !node.done {
                    nodes.push(node);
                    let children = node.children.iter().filter_map(|id| state.node(*id));
                    next.extend(children.filter(|child| child.transferred).map(|child| child.id));
                }
            }
            self.complete_all(endings(nodes), transaction)
        });
        match finished {
            // Closing a run ends every agent's part.
            Ok(()) | Err(Error::Refused(_)) => Ok(()),
            Err(error) => {
                self.set_aside();
                Err(error)
            }
        }
    }

    fn complete_all(
        &self,
        endings: Vec<(NodeId, Event)>,
        transaction: &mut Transaction<'_>,
    ) -> Result<(), Error> {
        for (node, ending) in endings {
            transaction.append(ending)?;
            self.ledger.memory.with(|notes| notes.set_presence(node, Presence::Unknown));
        }
        Ok(())
    }

    /// Tries again to record the outcomes that the store failed to take.
    pub(crate) fn record_late_outcomes(&self) {
        let memory = &self.ledger.memory;
        while let Some((id, outcome)) = memory.with(|notes| notes.late_outcomes.pop()) {
            let caller = Guard { node: id.node(), ..self.clone() };
            if let Err(Error::Store(_)) = caller.write_outcome(id, outcome.clone(), |_| ()) {
                return memory.with(|notes| notes.late_outcomes.push((id, outcome)));
            }
        }
    }

    pub(crate) fn presence_of(&self, node: NodeId) -> Presence {
        self.ledger.memory.with(|notes| notes.presence_of(node))
    }

    pub(crate) fn set_to_work(&self) {
        self.note_presence(Presence::AtWork);
    }

    pub(crate) fn set_in_conversation(&self) {
        self.note_presence(Presence::InConversation);
    }

    /// Keeps the agent live, for as long as its place is not needed.
    pub(crate) fn set_aside(&self) {
        self.note_presence(Presence::SetAside);
    }

    pub(super) fn forget_presence(&self) {
        self.note_presence(Presence::Unknown);
    }

    fn note_presence(&self, presence: Presence) {
        self.ledger.memory.with(|notes| notes.set_presence(self.node, presence));
    }
}

/// The `done` entries for nodes that are listed parents first. Children end first.
fn endings(nodes: Vec<&Node>) -> Vec<(NodeId, Event)> {
    nodes.into_iter().rev().map(|node| (node.id, done(node))).collect()
}
