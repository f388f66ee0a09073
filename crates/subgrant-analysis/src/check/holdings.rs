//! What each agent holds, down every chain of hand-offs that gives it something different.

use std::collections::HashSet;

use subgrant::Authority;
use subgrant_core::policy::Policy;

use super::Holding;
use crate::fingerprint::Fingerprint;

/// Chains multiply with depth, so only this many hand-offs are tried.
const MAX_HANDOFFS: usize = 20_000;

/// The holdings, shallowest first, and whether that is all of them.
pub(super) fn walk(policy: &Policy) -> (Vec<Holding>, bool) {
    let Some(root) = policy.agents.get(&policy.root) else { return (Vec::new(), true) };
    let mut seen = HashSet::from([(&policy.root, Fingerprint::of(&root.request))]);
    let mut found = vec![Holding {
        chain: vec![policy.root.clone()],
        authority: Authority(root.request.clone()),
    }];
    let (mut next, mut tried) = (0, 0);
    while let Some(parent) =
        found.get(next).filter(|h| h.chain.len() as u64 <= policy.limits.max_depth)
    {
        let mut children = Vec::new();
        for name in policy.agents.get(parent.agent()).into_iter().flat_map(|agent| &agent.delegates)
        {
            let Some(child) = policy.agents.get(name) else { continue };
            let authority = parent.authority.0.meet(&child.request);
            if seen.insert((name, Fingerprint::of(&authority))) {
                let chain = parent.chain.iter().chain([name]).cloned().collect();
                children.push(Holding { chain, authority: Authority(authority) });
            }
            tried += 1;
        }
        found.append(&mut children);
        if tried > MAX_HANDOFFS {
            return (found, false);
        }
        next += 1;
    }
    (found, true)
}
