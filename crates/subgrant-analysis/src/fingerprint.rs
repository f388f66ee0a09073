//! Telling apart what agents hold, at the ends of different chains of hand-offs.

use std::collections::BTreeSet;

use subgrant_core::authority::{Authority, Block, Parts};
use subgrant_core::json::Value;

/// Equal for two authorities that differ only in the order of their blocks.
///
/// That order is the chain's. Among `n` agents that all delegate to each other there are `n!`
/// chains, and only `2^n` sets of blocks.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint {
    without_blocks: String,
    blocks: BTreeSet<String>,
}

impl Fingerprint {
    pub(crate) fn of(authority: &Authority) -> Fingerprint {
        let written = |Block { scope, except, binds, rules }: &Block| {
            format!("{binds} {scope} {except:?} {}", Value::from(rules.to_object()))
        };
        let rest = Authority::new(Parts { blocks: Vec::new(), ..authority.parts().clone() });
        Fingerprint {
            without_blocks: rest.as_ref().unwrap_or(authority).canonical().to_owned(),
            blocks: authority.parts().blocks.iter().map(written).collect(),
        }
    }
}
