//! The marks that a token carries from its sender's run.
//!
//! A later token need not repeat them. The receiver takes on those of every token in the chain,
//! and no holder can leave out an earlier token.

use subgrant_core::Text;
use subgrant_core::origin::read_name;

use crate::Object;

/// The name of the claim.
pub(super) const MARKS: &str = "subgrant_marks";

/// The most marks in one token.
const MAX_MARKS: usize = 256;

/// The marks among `claims`. None if the claim is there and is not a list of names.
pub(super) fn read(claims: &Object) -> Option<Vec<Text>> {
    let Some(claim) = claims.get(MARKS) else { return Some(Vec::new()) };
    let items = claim.as_array().filter(|items| items.len() <= MAX_MARKS)?;
    items.iter().map(|item| read_name(item.as_str()?).ok()).collect()
}
