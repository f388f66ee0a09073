//! The entries of a policy, and of the one above it, that make up a node's request.

use subgrant_core::Text;
use subgrant_core::authority::Authority;
use subgrant_core::policy::Source;
use subgrant_core::state::{Node, State};

/// One of the requests that bind a node, and where it was written.
pub(super) struct Asker<'a> {
    pub(super) node: &'a Node,
    /// The agent, by the name that its file has for it.
    pub(super) name: &'a Text,
    pub(super) request: &'a Authority,
    /// Whose `hands_down` lifts this request's own rules from the node's descendants.
    pub(super) holder: &'a Authority,
    pub(super) source: Option<&'a Source>,
    /// Whether it stands in the upper policy.
    pub(super) is_upper: bool,
}

impl<'a> Asker<'a> {
    /// What `node` itself asked for.
    pub(super) fn own(state: &'a State, node: &'a Node) -> Asker<'a> {
        let policy = state.policy();
        // Code or a token may have asked for something other than the agent's entry.
        let entry = policy.and_then(|policy| policy.agents.get(&node.agent));
        let within = policy.and_then(|policy| policy.within.as_ref());
        let written = within
            .filter(|_| entry.is_some_and(|entry| entry.request == node.requested))
            .and_then(|within| within.asked.get(&node.agent));
        Asker {
            node,
            name: &node.agent,
            request: written.unwrap_or(&node.requested),
            holder: written.unwrap_or(&node.authority),
            source: policy.and_then(|policy| policy.source.as_ref()),
            is_upper: false,
        }
    }

    /// Every request that binds `node`, the upper policy's first.
    pub(super) fn all(state: &'a State, node: &'a Node) -> Vec<Asker<'a>> {
        let mut askers = Vec::new();
        if let Some(policy) = state.policy()
            && let Some(within) = &policy.within
        {
            for (name, entry) in within.entries_over(&node.agent, node.agent == policy.root) {
                let (request, source) = (&entry.request, within.policy.source.as_ref());
                askers.push(Asker { node, name, request, holder: request, source, is_upper: true });
            }
        }
        askers.push(Asker::own(state, node));
        askers
    }
}
