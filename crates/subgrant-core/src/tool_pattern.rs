//! Names in `tools` that stand for many tools, such as `mcp__tracker__get_*`.

use std::cmp::Reverse;

/// The pattern that every tool matches.
pub const CATCH_ALL: &str = "*";

/// Whether a name in `tools` is a pattern.
#[inline]
pub fn is_pattern(name: &str) -> bool {
    name.contains('*')
}

/// Whether `name` matches, where each `*` stands for any characters, or none.
///
/// If `name` is itself a pattern, true means that `pattern` matches all that it does.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let Some(between) = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else {
        return false;
    };
    let pieces = middle.split('*').filter(|piece| !piece.is_empty());
    { pieces }.try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

/// Whether some name matches both patterns.
pub fn overlap(a: &str, b: &str) -> bool {
    fn ends(pattern: &str) -> (&str, &str) {
        let (first, last) = (pattern.split('*').next(), pattern.rsplit('*').next());
        (first.unwrap_or_default(), last.unwrap_or_default())
    }
    let ((a_first, a_last), (b_first, b_last)) = (ends(a), ends(b));
    (a_first.starts_with(b_first) || b_first.starts_with(a_first))
        && (a_last.ends_with(b_last) || b_last.ends_with(a_last))
}

/// Of the patterns that match a name, the highest in this order wins: the longest, and of two that
/// are as long, the first in alphabetical order.
pub fn rank(pattern: &str) -> impl Ord {
    (pattern.chars().count(), Reverse(pattern))
}
