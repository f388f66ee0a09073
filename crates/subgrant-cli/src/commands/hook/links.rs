//! Which hand-off started which sub-agent.
//!
//! A sub-agent reports in with its type, and names neither its parent nor the call that started it.
//! Where hand-offs of one type from different parents are waiting, it is bound by all of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Links {
    starts: Vec<Start>,
    children: BTreeMap<String, Child>,
}

/// One hand-off.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Start {
    /// The id of the `Agent` call.
    call: Option<String>,
    pub(super) agent: String,
    /// The sender's agent id. None is the main thread.
    pub(super) parent: Option<String>,
    /// The user's prompt that it was made under.
    prompt: Option<String>,
    /// One node, or one under each node that the sender may be.
    pub(super) nodes: Vec<String>,
    /// Whether some sub-agent has it as its own.
    taken: bool,
    /// Whether a sub-agent that has yet to report in could have come from it.
    open: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Child {
    /// The starts that it may have come from. Its calls are recorded under the first.
    starts: Vec<usize>,
    stopped: bool,
}

impl Start {
    pub(super) fn new(event: &super::Event, agent: &str, nodes: Vec<String>) -> Start {
        let (call, parent, prompt) =
            (event.tool_use_id.clone(), event.agent_id.clone(), event.prompt_id.clone());
        Start { call, agent: agent.into(), parent, prompt, nodes, taken: false, open: true }
    }

    fn is_waiting(&self) -> bool {
        self.open && !self.taken
    }
}

impl Links {
    pub(super) fn announce(&mut self, start: Start) {
        // A deferred call comes again, and is given the same nodes.
        if !self.starts.iter().any(|known| known.nodes == start.nodes) {
            self.starts.push(start);
        }
    }

    /// The nodes that a sub-agent may be, its own first. It has none if nobody started it.
    pub(super) fn nodes_of(&self, id: &str) -> Vec<String> {
        let starts = self.children.get(id).into_iter().flat_map(|child| &child.starts);
        starts.filter_map(|at| self.starts.get(*at)).flat_map(|start| start.nodes.clone()).collect()
    }

    pub(super) fn has_stopped(&self, id: &str) -> bool {
        self.children.get(id).is_some_and(|child| child.stopped)
    }

    /// Binds a sub-agent that reports in for the first time, to `preferred` if that is waiting.
    pub(super) fn bind(&mut self, id: &str, agent: &str, preferred: Option<usize>) {
        if self.children.contains_key(id) {
            return;
        }
        let open = || {
            self.starts.iter().enumerate().filter(|(_, start)| start.open && start.agent == agent)
        };
        let waiting = || open().filter(|(_, start)| !start.taken);
        let own = waiting().find(|(at, _)| Some(*at) == preferred).or_else(|| waiting().next());
        let Some((own, Start { parent, .. })) = own else { return };
        // Siblings hold the same, so it matters little which of them is which.
        let is_certain = open().all(|(_, start)| start.parent == *parent);
        let rivals = open().map(|(at, _)| at).filter(|at| !is_certain && *at != own);
        let (starts, is_last) = ([own].into_iter().chain(rivals).collect(), waiting().count() == 1);

        self.children.insert(id.into(), Child { starts, stopped: false });
        for (at, start) in
            self.starts.iter_mut().enumerate().filter(|(_, start)| start.agent == agent)
        {
            start.taken |= at == own;
            start.open &= !(is_last || (is_certain && at == own));
        }
    }

    /// Takes Claude Code's word that `call` of `parent` started the sub-agent `id`.
    pub(super) fn link(&mut self, parent: Option<&str>, call: &str, id: &str) {
        let Some((real, start)) = self.find(parent, call) else { return };
        self.bind(id, &start.agent.clone(), Some(real));
        let Some(child) = self.children.get_mut(id).filter(|child| child.starts.contains(&real))
        else {
            return;
        };
        let Some(&former) = std::mem::replace(&mut child.starts, vec![real]).first() else {
            return;
        };

        let mut is_former_taken = former == real;
        for (_, other) in self.children.iter_mut().filter(|(other, _)| *other != id) {
            let was_own = other.starts.first() == Some(&real);
            other.starts.retain(|at| *at != real && !(was_own && *at == former));
            if was_own {
                other.starts.insert(0, former);
                is_former_taken = true;
            }
        }
        if let Some(start) = self.starts.get_mut(former).filter(|_| !is_former_taken) {
            (start.taken, start.open) = (false, true);
        }
        if let Some(start) = self.starts.get_mut(real) {
            (start.taken, start.open) = (true, false);
        }
    }

    /// Withdraws a hand-off whose call failed. Returns the nodes that nobody will use.
    pub(super) fn fail(&mut self, parent: Option<&str>, call: &str) -> Vec<String> {
        self.withdraw(|start| {
            start.parent.as_deref() == parent && start.call.as_deref() == Some(call)
        })
    }

    /// Withdraws the main thread's hand-offs under earlier prompts, which the user must have refused.
    pub(super) fn move_on(&mut self, prompt: &str) -> Vec<String> {
        self.withdraw(|start| {
            start.parent.is_none() && start.prompt.as_deref().is_some_and(|p| p != prompt)
        })
    }

    /// Notes that a sub-agent stopped. Returns the nodes that no running one can be.
    pub(super) fn stop(&mut self, id: &str) -> Vec<String> {
        let Some(child) = self.children.get_mut(id) else { return Vec::new() };
        child.stopped = true;
        let candidates = child.starts.clone();
        let mut ended = self.withdraw(|start| start.parent.as_deref() == Some(id));
        ended.extend(self.ended_among(&candidates));
        ended
    }

    /// The nodes of a call's start, if its sub-agent has stopped.
    pub(super) fn ended_by(&self, parent: Option<&str>, call: &str) -> Vec<String> {
        self.ended_among(self.find(parent, call).map(|(at, _)| at).as_slice())
    }

    /// Marks a stopped sub-agent as running again, and gives the starts that it came from.
    pub(super) fn resume(&mut self, id: &str) -> Vec<usize> {
        let Some(child) = self.children.get_mut(id).filter(|child| child.stopped) else {
            return Vec::new();
        };
        child.stopped = false;
        child.starts.clone()
    }

    pub(super) fn start(&mut self, at: usize) -> Option<&mut Start> {
        self.starts.get_mut(at)
    }

    fn ended_among(&self, candidates: &[usize]) -> Vec<String> {
        let is_used =
            |at| self.children.values().any(|child| !child.stopped && child.starts.contains(at));
        let unused =
            candidates.iter().filter(|at| !is_used(at)).filter_map(|at| self.starts.get(*at));
        unused.filter(|start| !start.open).flat_map(|start| start.nodes.clone()).collect()
    }

    fn withdraw(&mut self, is_void: impl Fn(&Start) -> bool) -> Vec<String> {
        let mut nodes = Vec::new();
        for (at, start) in self.starts.iter_mut().enumerate() {
            // A running sub-agent that lists it may really be its child.
            let is_listed =
                || self.children.values().any(|child| !child.stopped && child.starts.contains(&at));
            if start.is_waiting() && is_void(start) {
                start.open = false;
                nodes.extend(start.nodes.iter().filter(|_| !is_listed()).cloned());
            }
        }
        nodes
    }

    fn find(&self, parent: Option<&str>, call: &str) -> Option<(usize, &Start)> {
        let mut starts = self.starts.iter().enumerate();
        starts.rfind(|(_, start)| {
            start.parent.as_deref() == parent && start.call.as_deref() == Some(call)
        })
    }
}
