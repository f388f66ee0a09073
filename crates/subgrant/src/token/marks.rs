//! The marks that a token carries from its sender's run.
//!
//! A later token need not repeat them. The receiver takes on those of every token in the chain,
//! and no holder can leave out an earlier token.

use subgrant_core::Text;
use subgrant_core::origin::read_name;

use super::chain::Token;
use crate::Object;

/// The name of the claim.
pub(super) const MARKS: &str = "subgrant_marks";

/// What a token that only brings its parent's marks up to date adds to its parent's `jti`.
const UPDATE_SUFFIX: &str = "+marks";

/// The most marks in one token.
const MAX_MARKS: usize = 256;

/// The marks among `claims`. None if the claim is there and is not a list of names.
pub(super) fn read(claims: &Object) -> Option<Vec<Text>> {
    let Some(claim) = claims.get(MARKS) else { return Some(Vec::new()) };
    let items = claim.as_array().filter(|items| items.len() <= MAX_MARKS)?;
    items.iter().map(|item| read_name(item.as_str()?).ok()).collect()
}

/// Whether each of `marks` stands in one of `tokens`.
pub(super) fn are_carried(marks: &[Text], tokens: &[Token]) -> bool {
    let carried: Vec<Text> = tokens.iter().filter_map(|it| read(&it.claims)).flatten().collect();
    marks.iter().all(|mark| carried.contains(mark))
}

/// The `jti` of a token that updates the marks of the token with this one.
pub(super) fn update_id(parent: &str) -> String {
    format!("{parent}{UPDATE_SUFFIX}")
}
