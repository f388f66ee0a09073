//! Alternatives that bind nothing, since another passes all that they do.

use subgrant_core::authority::Mapping;
use subgrant_core::rule::ArgRule;

use super::lint::{Lint, Written};

const CODE: &str = "binds_nothing";

pub(super) fn check(lint: &mut Lint<'_>) {
    for (agent, entry) in &lint.policy.compiled().agents {
        for block in &entry.request.parts().blocks {
            for written in Written::all_in(block) {
                let (mappings, at) = written.among;
                if let Some(message) = outdone(mappings, at, written.mapping) {
                    lint.warn(CODE, agent, &written.place(&[]), message);
                }
                for (field, rule) in written.mapping.rules() {
                    if let Some(message) = rule.with_inner().into_iter().find_map(outdone_rule) {
                        lint.warn(CODE, agent, &written.place(&[field.as_str()]), message);
                    }
                }
            }
        }
    }
}

fn outdone(all: &[Mapping], at: usize, own: &Mapping) -> Option<String> {
    let (wider, _) =
        all.iter().enumerate().find(|(nth, other)| *nth != at && own.implies(other))?;
    Some(format!("mapping {} of this list passes all that this one does", wider + 1))
}

fn outdone_rule(rule: &ArgRule) -> Option<String> {
    let all = || rule.alternatives().iter().enumerate();
    all().find_map(|(at, own)| {
        let (_, wider) = all().find(|(nth, other)| *nth != at && own.implies(other))?;
        Some(format!("in this `any_of`, {wider} passes all that {own} does"))
    })
}
