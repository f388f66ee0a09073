//! Alternatives that bind nothing, since another passes all that they do.

use subgrant_core::authority::{BlockKey, Mapping};
use subgrant_core::rule::ArgRule;

use super::lint::{Lint, list_of, place_in};

const CODE: &str = "binds_nothing";

pub(super) fn check(lint: &mut Lint<'_>) {
    for (agent, entry) in &lint.policy.compiled().agents {
        for block in &entry.request.parts().blocks {
            for key in BlockKey::ALL {
                let mappings = block.rules.under(*key);
                for (at, mapping) in mappings.iter().enumerate() {
                    let index = place_in(mappings, at);
                    let mut place = vec![list_of(block), block.scope.as_str(), key.as_str()];
                    place.extend(index.as_deref());
                    if let Some(message) = outdone(mappings, at, mapping) {
                        lint.warn(CODE, agent, &place, message);
                    }
                    for (field, rule) in mapping.rules() {
                        let place = [place.as_slice(), &[field.as_str()]].concat();
                        if let Some(message) = outdone_rule(rule) {
                            lint.warn(CODE, agent, &place, message);
                        }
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
