//! A source or a mark that nothing gives, and a field that should not vouch.

use std::collections::BTreeSet;

use subgrant_core::Text;
use subgrant_core::authority::{AfterKey, Block, BlockKey};
use subgrant_core::origin::USER;
use subgrant_core::policy::Policy as Compiled;
use subgrant_core::rule::{ArgRule, Doubt, Key};

use super::document::Node;
use super::reader::nearest;

/// A warning's code, the keys that lead to its place, and its message.
pub(super) type Placed = (&'static str, Vec<Text>, String);

/// The sources and marks that a policy's tools give.
pub(super) struct Provided<'a> {
    sources: BTreeSet<&'a str>,
    marks: BTreeSet<&'a str>,
}

impl<'a> Provided<'a> {
    pub(super) fn by(policy: &'a Compiled) -> Provided<'a> {
        let sources = policy.tools.values().flat_map(|tool| tool.vouches.keys());
        let marks = policy.tools.values().flat_map(|tool| &tool.marks);
        Provided {
            sources: sources.map(Text::as_str).chain([USER]).collect(),
            marks: marks.map(Text::as_str).collect(),
        }
    }

    /// Each source of `rule` that no tool vouches for.
    pub(super) fn about_sources(&self, rule: &ArgRule) -> Vec<Doubt> {
        let unknown = rule.sources().into_iter().filter(|it| !self.sources.contains(it.as_str()));
        let doubt = |source: &Text| {
            let help = help(source, &self.sources);
            let message = format!("no tool `vouches` for `{source}`, so it gives no value{help}");
            Doubt { code: "unvouched_source", key: Key::From, message }
        };
        unknown.map(doubt).collect()
    }

    /// Each mark in the `after` of `block` that no tool sets, placed from the block's scope.
    pub(super) fn about_marks(&self, block: &Block) -> Vec<Placed> {
        let mut found = Vec::new();
        for (at, item) in block.rules.after.iter().enumerate() {
            for mark in item.read.iter().filter(|mark| !self.marks.contains(mark.as_str())) {
                let keys =
                    [BlockKey::After.as_str(), &at.to_string(), AfterKey::Read.as_str(), mark];
                let message = format!(
                    "no tool `marks` a run `{mark}`, so this applies only if a token brings that mark{}",
                    help(mark, &self.marks)
                );
                found.push(("unset_mark", keys.map(Text::new).into(), message));
            }
        }
        found
    }
}

fn help(name: &str, known: &BTreeSet<&str>) -> String {
    let near = nearest(name, known.iter().copied());
    near.map(|near| format!(": did you mean `{near}`?")).unwrap_or_default()
}

/// Each vouching field that a stranger could fill in, placed from the top of the policy.
pub(super) fn about_fields(policy: &Compiled, top: &Node) -> Vec<Placed> {
    let mut found = Vec::new();
    // Where one policy is within another, each is told of its own.
    let is_written =
        |name: &str| top.get("tools").and_then(|tools| tools.get(name)?.get("vouches"));
    for (name, tool) in policy.tools.iter().filter(|(name, _)| is_written(name.as_str()).is_some())
    {
        for (source, fields) in &tool.vouches {
            for field in fields.iter().filter(|field| field.is_filled_in_by_author()) {
                let field = field.as_str();
                let keys = ["tools", name, "vouches", source, field];
                let message = format!(
                    "a record's author usually fills in `{field}`, so a stranger could make `{source}` give any value"
                );
                found.push(("untrusted_field", keys.map(Text::new).into(), message));
            }
        }
    }
    found
}
