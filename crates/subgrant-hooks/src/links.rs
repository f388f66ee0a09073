//! Which hand-off started which sub-agent.
//!
//! A sub-agent reports in with its type, and names neither its parent nor the call that started it.
//! Where hand-offs of one type from different parents are waiting, it is bound by all of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// It is stored as JSON, so a conversation that outlives an upgrade needs these fields' names.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Links {
    starts: Vec<Start>,
    children: BTreeMap<String, Child>,
}

/// One hand-off.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Start {
    /// The id of the call that made it.
    call: Option<String>,
    pub(crate) agent: String,
    /// The sender's agent id. None is the main thread.
    pub(crate) parent: Option<String>,
    /// The user's prompt that it was made under.
    prompt: Option<String>,
    /// One node, or one under each node that the sender may be.
    pub(crate) nodes: Vec<String>,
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
    pub(crate) fn new(
        call: Option<&str>,
        agent: &str,
        parent: Option<&str>,
        prompt: Option<&str>,
        nodes: Vec<String>,
    ) -> Start {
        Start {
            call: call.map(Into::into),
            agent: agent.into(),
            parent: parent.map(Into::into),
            prompt: prompt.map(Into::into),
            nodes,
            taken: false,
            open: true,
        }
    }

    fn is_made_by(&self, parent: Option<&str>, call: &str) -> bool {
        self.parent.as_deref() == parent && self.call.as_deref() == Some(call)
    }

    fn is_waiting(&self) -> bool {
        self.open && !self.taken
    }
}

impl Links {
    pub(crate) fn announce(&mut self, start: Start) {
        // A deferred call comes again, and is given the same nodes.
        if !self.starts.iter().any(|known| known.nodes == start.nodes) {
            self.starts.push(start);
        }
    }

    /// The nodes that a sub-agent may be, its own first. It has none if nobody started it.
    pub(crate) fn nodes_of(&self, id: &str) -> Vec<String> {
        let starts = self.children.get(id).into_iter().flat_map(|child| &child.starts);
        starts.filter_map(|at| self.starts.get(*at)).flat_map(|start| start.nodes.clone()).collect()
    }

    pub(crate) fn has_stopped(&self, id: &str) -> bool {
        self.children.get(id).is_some_and(|child| child.stopped)
    }

    /// Binds a sub-agent that reports in for the first time, to `preferred` if that is waiting.
    pub(crate) fn bind(&mut self, id: &str, agent: &str, preferred: Option<usize>) {
        if self.children.contains_key(id) {
            return;
        }
        let all = self.starts.iter().enumerate();
        let open: Vec<(usize, &Start)> =
            all.filter(|(_, start)| start.open && start.agent == agent).collect();
        let waiting: Vec<_> = open.iter().filter(|(_, start)| !start.taken).collect();
        let chosen = waiting.iter().find(|(at, _)| Some(*at) == preferred).or(waiting.first());
        let Some(&&(own, chosen)) = chosen else { return };

        // Siblings hold the same, so it matters little which of them is which.
        let is_certain = open.iter().all(|(_, start)| start.parent == chosen.parent);
        let is_last = waiting.len() == 1;
        let mut starts = vec![own];
        if !is_certain {
            starts.extend(open.iter().map(|(at, _)| *at).filter(|at| *at != own));
        }
        self.children.insert(id.into(), Child { starts, stopped: false });

        for (at, start) in self.starts.iter_mut().enumerate() {
            if at == own {
                start.taken = true;
                // If our guess may be wrong, the next sub-agent could really be this one's.
                if is_certain {
                    start.open = false;
                }
            }
            // Every hand-off of this type now has a sub-agent, so no later one came from any of them.
            if is_last && start.agent == agent {
                start.open = false;
            }
        }
    }

    /// Takes the host's word that `call` of `parent` started the sub-agent `id`.
    pub(crate) fn link(&mut self, parent: Option<&str>, call: &str, id: &str) {
        let Some((real, start)) = self.find(parent, call) else { return };
        self.bind(id, &start.agent.clone(), Some(real));
        let Some(child) = self.children.get_mut(id).filter(|child| child.starts.contains(&real))
        else {
            return;
        };
        let Some(&former) = child.starts.first() else { return };
        child.starts = vec![real];

        // Nobody else can have come from `real`. Whoever was guessed to takes our `former` guess.
        let mut is_former_taken = former == real;
        for (_, other) in self.children.iter_mut().filter(|(other, _)| *other != id) {
            let was_own = other.starts.first() == Some(&real);
            other.starts.retain(|at| *at != real && !(was_own && *at == former));
            if was_own {
                other.starts.insert(0, former);
                is_former_taken = true;
            }
        }
        // If nobody took it, it waits for its own sub-agent again.
        if !is_former_taken && let Some(start) = self.starts.get_mut(former) {
            (start.taken, start.open) = (false, true);
        }
        if let Some(start) = self.starts.get_mut(real) {
            (start.taken, start.open) = (true, false);
        }
    }

    /// Withdraws a hand-off whose call failed. Returns the nodes that nobody will use.
    pub(crate) fn withdraw_failed(&mut self, parent: Option<&str>, call: &str) -> Vec<String> {
        self.withdraw(|start| start.is_made_by(parent, call))
    }

    /// Withdraws the main thread's hand-offs under earlier prompts, which the user must have refused.
    pub(crate) fn withdraw_earlier_than(&mut self, prompt: &str) -> Vec<String> {
        self.withdraw(|start| {
            start.parent.is_none() && start.prompt.as_deref().is_some_and(|p| p != prompt)
        })
    }

    /// Notes that a sub-agent stopped. Returns the nodes that no running one can be.
    pub(crate) fn stop(&mut self, id: &str) -> Vec<String> {
        let Some(child) = self.children.get_mut(id) else { return Vec::new() };
        child.stopped = true;
        let candidates = child.starts.clone();
        let mut ended = self.withdraw(|start| start.parent.as_deref() == Some(id));
        ended.extend(self.ended_among(&candidates));
        ended
    }

    /// The nodes of a call's start, if its sub-agent has stopped.
    pub(crate) fn ended_by(&self, parent: Option<&str>, call: &str) -> Vec<String> {
        self.ended_among(self.find(parent, call).map(|(at, _)| at).as_slice())
    }

    /// Marks a stopped sub-agent as running again, and gives the starts that it came from.
    pub(crate) fn resume(&mut self, id: &str) -> Vec<usize> {
        let Some(child) = self.children.get_mut(id).filter(|child| child.stopped) else {
            return Vec::new();
        };
        child.stopped = false;
        child.starts.clone()
    }

    pub(crate) fn start(&mut self, at: usize) -> Option<&mut Start> {
        self.starts.get_mut(at)
    }

    fn ended_among(&self, candidates: &[usize]) -> Vec<String> {
        let unused = candidates.iter().filter(|at| !is_in_use(&self.children, **at));
        let starts = unused.filter_map(|at| self.starts.get(*at));
        starts.filter(|start| !start.open).flat_map(|start| start.nodes.clone()).collect()
    }

    /// Closes the waiting starts that `is_void` picks. Returns the nodes that nobody will use.
    fn withdraw(&mut self, is_void: impl Fn(&Start) -> bool) -> Vec<String> {
        let mut nodes = Vec::new();
        for (at, start) in self.starts.iter_mut().enumerate() {
            if start.is_waiting() && is_void(start) {
                start.open = false;
                if !is_in_use(&self.children, at) {
                    nodes.extend_from_slice(&start.nodes);
                }
            }
        }
        nodes
    }

    fn find(&self, parent: Option<&str>, call: &str) -> Option<(usize, &Start)> {
        let mut starts = self.starts.iter().enumerate();
        starts.rfind(|(_, start)| start.is_made_by(parent, call))
    }
}

/// Whether a running sub-agent may have come from the start `at`, and so needs its nodes live.
fn is_in_use(children: &BTreeMap<String, Child>, at: usize) -> bool {
    children.values().any(|child| !child.stopped && child.starts.contains(&at))
}
