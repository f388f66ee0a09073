//! Which entry of one policy's `tools` stands for the same tool as an entry of another's.

use subgrant_core::Text;
use subgrant_core::policy::{Policy, Tool};
use subgrant_core::tool_pattern::{is_pattern, matches, overlap};

/// What some tool means in each policy.
pub(super) struct Pair<'a> {
    /// Its name, or a pattern that it matches.
    pub(super) name: &'a Text,
    /// None if the tight policy does not know it.
    pub(super) tight: Option<&'a Tool>,
    pub(super) loose: &'a Tool,
}

/// Every pair of meanings that one tool can have. It may hold a pair that no tool has.
pub(super) fn pairs<'a>(tight: &'a Policy, loose: &'a Policy) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    let only_tight = tight.tools.keys().filter(|name| !loose.tools.contains_key(*name));
    for name in loose.tools.keys().chain(only_tight).filter(|name| !is_pattern(name)) {
        if let Some(tool) = loose.tool(name) {
            pairs.push(Pair { name, tight: tight.tool(name), loose: tool });
        }
    }

    let (before, after) = (patterns(tight), patterns(loose));
    for &(now, tool) in &after {
        if !before.iter().any(|(was, _)| matches(was, now)) {
            pairs.push(Pair { name: now, tight: None, loose: tool });
        }
        for &(was, old) in before.iter().filter(|(was, _)| overlap(was, now)) {
            // A tool may have a star in its very name, and then its own entry wins.
            let is_a_name = loose.tool_entry(was).is_some_and(|(key, _)| key == now)
                || tight.tool_entry(now).is_some_and(|(key, _)| key == was);
            let is_possible =
                !is_outranked(now, was, loose, &after) && !is_outranked(was, now, tight, &before);
            if is_a_name || is_possible {
                let name = if matches(now, was) { was } else { now };
                pairs.push(Pair { name, tight: Some(old), loose: tool });
            }
        }
    }
    pairs
}

fn patterns(policy: &Policy) -> Vec<(&Text, &Tool)> {
    policy.tools.iter().filter(|(name, _)| is_pattern(name)).collect()
}

/// Whether one of `rivals` takes from `own` every tool that also matches `other`.
fn is_outranked(own: &str, other: &str, policy: &Policy, rivals: &[(&Text, &Tool)]) -> bool {
    let mut covering =
        rivals.iter().filter(|(rival, _)| matches(rival, other) || matches(rival, own));
    covering.any(|(rival, _)| policy.rank(rival) > policy.rank(own))
}
