//! Several agents that take turns in one conversation, started by their framework.
//!
//! Each member's turn is a hand-off from the team's host: whoever was acting where the team began.
//! Members that are peers pass control to each other instead.

use std::sync::Arc;

use subgrant_core::Text;

use super::{Actor, Conversation, Name, Remembered, Role, Start};
use crate::memory::{Control, Offer, locked};
use crate::platform::PerProcess;
use crate::{Error, Guard};

pub(super) struct Team {
    pub(super) id: Conversation,
    host: Actor,
    pub(super) is_top: bool,
    /// The only member that may stand for the policy's root.
    first: Option<Text>,
    peers: Vec<Text>,
    /// What the peers' hand-offs carry in the ledger, so that a team that is built again finds them.
    call_id: Option<Text>,
    /// With a key, control is kept in the run's memory, for a later conversation to carry on from.
    key: Option<Text>,
    control: PerProcess<Control>,
}

impl Actor {
    /// The actor of a team that starts here. An agent that starts under it is a member.
    pub fn team(&self, first: Option<Text>, peers: Vec<Text>, key: Option<Text>) -> Actor {
        // A team that is a member of another is one part of it, under the same host.
        let (mut host, first) = match &self.role {
            Role::Team(outer) => (outer.host.clone(), first.filter(|it| outer.is_first(it))),
            _ => (self.clone(), first),
        };
        let (is_top, leads) = (self.is_apps_code(), !self.is_in_conversation());
        if leads {
            host.conversation = Conversation::new();
        }
        let key = key.filter(|_| !peers.is_empty());
        let call_id = key.as_ref().and(host.guard.as_ref()).map(|host| {
            format!("transfer:{}:{}", host.node_id(), first.as_deref().unwrap_or("None")).into()
        });
        let actor = host.below(host.guard.clone(), Role::App);
        let (id, control) = (Conversation::new(), PerProcess::new(None));
        let team = Team { id, host, is_top, first, peers, call_id, key, control };
        Actor { role: Role::Team(Arc::new(team)), is_top, leads, ..actor }
    }
}

impl Team {
    pub(super) fn has_peers(&self) -> bool {
        !self.peers.is_empty()
    }

    pub(super) fn start_member(
        self: &Arc<Team>,
        team: &Actor,
        start: &Start,
    ) -> Result<Actor, Error> {
        let name = match &start.name {
            Name::Given(name) | Name::Guessed(name) => Some(name),
            Name::Missing => None,
        };
        if team.stopped().is_some() {
            team.sender(&team.child_name(&start.name))?;
        }
        let member = match name.filter(|name| self.peers.contains(name) && !start.is_unguarded) {
            // The team ends its peers, since control can come back to one after its turn.
            Some(name) => Actor { host: None, ..self.take_control(name)? },
            None => {
                let is_nested = start.is_nested || name != self.first.as_ref();
                self.host.start_alone(&Start { is_nested, ..start.clone() }, self.is_top)?
            }
        };
        Ok(Actor { team: Some(self.clone()), ..member })
    }

    /// Accepts a transfer. The framework decides which of several takes effect.
    pub(super) fn offer(&self, sender: &Actor, agent: &str) -> Result<(), Error> {
        let guard = sender.sender(agent)?;
        let name = sender.policy_name(agent);
        let offer = if self.is_hand_back(guard, &name) {
            sender.check_hand_back(agent)?;
            Offer::HandBack
        } else if self.with_control(|control| control.offers.contains_key(agent)) {
            return Ok(());
        } else {
            Offer::Child(Remembered::of(&guard.transfer_down(&name, self.call_id.as_deref())?))
        };
        self.with_control(|control| control.offers.insert(agent.into(), offer));
        Ok(())
    }

    /// Completes the peers that control has passed through.
    pub(super) fn end(&self) -> Result<(), Error> {
        self.withdraw_offers()?;
        let holder = self.with_control(|control| control.holder.take());
        let (Some(holder), Some(host)) = (holder, &self.host.guard) else { return Ok(()) };
        let holder = holder.guard(host);
        let line = holder.look(|state, _, _| {
            let below_host = state.lineage(holder.node).take_while(|node| node.id != host.node);
            below_host.map(|node| holder.beside(node)).collect::<Vec<_>>()
        })?;
        if self.is_top && is_waiting(&line) {
            // The next conversation finds the holder by the team's call id, and the approval with it.
            line.iter().for_each(Guard::set_aside);
            return Ok(());
        }
        line.iter().try_for_each(Guard::finish)
    }

    /// The actor of the peer whose turn begins.
    fn take_control(&self, agent: &Text) -> Result<Actor, Error> {
        let (holder, offer) =
            self.with_control(|control| (control.holder.clone(), control.offers.remove(agent)));
        let holder = self.member(holder);
        let taker = match offer {
            Some(Offer::Child(child)) => self.member(Some(child)),
            Some(Offer::HandBack) => holder.transfer(agent, "", None)?,
            None if holder.is_called(agent) && !holder.has_ended() => holder,
            None => self.begin_at(agent)?,
        };
        let holder = taker.guard.as_ref().map(Remembered::of);
        self.with_control(|control| control.holder = holder);
        self.withdraw_offers()?;
        Ok(taker)
    }

    /// Starts a line of control that no transfer leads to, or finds it again in the ledger.
    fn begin_at(&self, agent: &Text) -> Result<Actor, Error> {
        self.end()?;
        let is_first = self.is_first(agent);
        if let Some(call_id) = self.call_id.as_ref().filter(|_| !is_first)
            && let Some(found) = self.host.reclaim(agent, call_id)?
        {
            return Ok(found);
        }
        if let Some(first) = self.first.as_ref().filter(|_| self.is_top) {
            self.host.name_top(first);
        }
        let start = Start {
            name: Name::Given(agent.clone()),
            call_id: self.call_id.clone(),
            is_nested: !is_first,
            ..Start::default()
        };
        self.host.start_alone(&start, self.is_top)
    }

    /// Only as far up as the host, since a team holds nothing of the agents above that.
    fn is_hand_back(&self, sender: &Guard, name: &Text) -> bool {
        let Some(host) = self.host.node() else { return false };
        let found = sender.look(|state, _, _| {
            let mut line = state.lineage(sender.node).take_while(|node| node.id >= host);
            line.any(|node| node.agent == *name)
        });
        found.unwrap_or(false)
    }

    fn withdraw_offers(&self) -> Result<(), Error> {
        let offers = self.with_control(|control| std::mem::take(&mut control.offers));
        for offer in offers.into_values() {
            if let (Offer::Child(child), Some(host)) = (offer, &self.host.guard) {
                child.guard(host).finish()?;
            }
        }
        Ok(())
    }

    fn is_first(&self, agent: &Text) -> bool {
        self.first.as_ref() == Some(agent)
    }

    fn member(&self, node: Option<Remembered>) -> Actor {
        let guard = node.zip(self.host.guard.as_ref()).map(|(node, host)| node.guard(host));
        self.host.below(guard, Role::Agent)
    }

    /// `work` must not use the store, since it holds a lock.
    fn with_control<R>(&self, work: impl FnOnce(&mut Control) -> R) -> R {
        match (&self.key, &self.host.guard) {
            (Some(key), Some(host)) => host
                .ledger
                .memory
                .with(|notes| work(notes.teams.entry((host.node, key.clone())).or_default())),
            _ => locked(&self.control, work),
        }
    }
}

/// Whether one of these agents has a held call.
fn is_waiting(line: &[Guard]) -> bool {
    let Some(holder) = line.first() else { return false };
    let found = holder.look(|state, _, now| {
        state.waiting_nodes(now).any(|waiting| line.iter().any(|guard| guard.node == waiting))
    });
    found.unwrap_or(false)
}
