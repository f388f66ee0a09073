//! How the rules that apply once a run carries marks differ.

use std::sync::Arc;

use subgrant_core::Text;

use super::calls::{self, Demands};
use super::compare::Widening;

/// The calls that pass `loose` and not an item of the `after` of `tight`.
///
/// More marks only add rules. So an item is kept in every run if it is kept in one that has just
/// the marks that it reads.
pub(super) fn widenings(call: &str, tight: &Demands, loose: &Demands) -> Vec<Widening> {
    let mut found = Vec::new();
    for item in tight.blocks.iter().flat_map(|rules| &rules.after) {
        let Some(loose) = with_marks(loose, &item.read) else { continue };
        let call = format!("{call} after reading `{}`", item.read.join("` and `"));
        let tight = tight.under(&item.read, vec![Arc::new(item.rules.clone())]);
        found.extend(calls::by_rules(&call, (!item.deny).then_some(&tight), &loose));
    }
    found
}

/// All that is demanded in a run with these marks. None if every call is then denied.
fn with_marks(demands: &Demands, marks: &[Text]) -> Option<Demands> {
    let mut blocks = demands.blocks.clone();
    let items = demands.blocks.iter().flat_map(|rules| &rules.after);
    for item in items.filter(|item| item.applies(marks)) {
        if item.deny {
            return None;
        }
        blocks.push(Arc::new(item.rules.clone()));
    }
    Some(demands.under(marks, blocks))
}
