//! Passing control for good: on to a peer, or back to an agent above.

use super::{Actor, Role};
use crate::Error;

impl Actor {
    /// Refuses a transfer while the sender's model can still be told. Control does not move yet.
    ///
    /// In a team, the receiver takes control when it starts. Elsewhere, [`Actor::transfer`] with
    /// the same `call_id` moves it.
    pub fn offer(&self, agent: &str, call_id: Option<&str>) -> Result<(), Error> {
        if let Some(team) = self.team.as_ref().filter(|team| team.has_peers()) {
            return team.offer(self, agent);
        }
        let (sender, name) = (self.sender(agent)?, self.policy_name(agent));
        if self.is_below(agent) {
            return self.check_hand_back(agent);
        }
        sender.transfer_down(&name, call_id).map(drop)
    }

    /// The actor of the agent that takes over. A hand-back completes the agents in between.
    pub fn transfer(&self, agent: &str, task: &str, call_id: Option<&str>) -> Result<Actor, Error> {
        let receiver = self.sender(agent)?.transfer(&self.policy_name(agent), task, call_id)?;
        self.mark_taken();
        Ok(Actor { guard: Some(receiver), role: Role::Agent, ..self.clone() })
    }

    /// As [`Actor::transfer`], where conversations use one `call_id` and so share their nodes.
    ///
    /// A hand-back completes nobody while `others` of them are under way, or while a call below
    /// the receiver is held. The nodes that stay live still give up their places when needed.
    pub fn transfer_shared(&self, agent: &str, call_id: &str, others: u32) -> Result<Actor, Error> {
        let (sender, name) = (self.sender(agent)?, self.policy_name(agent));
        let found = sender.look(|state, node, now| {
            let above = state.lineage(node.id).find(|above| above.agent == name)?;
            let is_held_below = state
                .waiting_nodes(now)
                .any(|waiting| waiting != above.id && state.is_under(waiting, above.id));
            // A plain transfer refuses a sender that has lapsed, and puts that on the record.
            let stays_live = node.is_live(now) && (others > 0 || is_held_below);
            stays_live.then(|| sender.beside(above))
        });
        match found {
            Ok(Some(above)) => Ok(Actor { guard: Some(above), role: Role::Agent, ..self.clone() }),
            Ok(None) | Err(_) => self.transfer(agent, "", Some(call_id)),
        }
    }

    /// Whether a transfer to `agent` would be a hand-back.
    pub fn is_below(&self, agent: &str) -> bool {
        let name = self.policy_name(agent);
        let found = self.guard.as_ref().map(|guard| {
            guard.look(|state, node, _| state.lineage(node.id).any(|above| above.agent == name))
        });
        matches!(found, Some(Ok(true)))
    }

    /// A hand-back completes the sender, so it must wait for the sender's other calls. Only a
    /// revoked sender's is sure to be refused, and is put on the record now.
    pub(super) fn check_hand_back(&self, agent: &str) -> Result<(), Error> {
        if self.sender(agent)?.is_revoked().unwrap_or(true) {
            self.transfer(agent, "", None)?;
        }
        Ok(())
    }
}
