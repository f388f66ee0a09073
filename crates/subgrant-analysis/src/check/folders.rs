//! The folders that a rule names.

use std::path::PathBuf;

use subgrant::Policy;
use subgrant_core::rule::{ArgRule, PathRule};

/// A rule's `under` as it was written, if it has one.
pub(super) fn written(rule: &ArgRule) -> Option<&[String]> {
    rule.path_rule().and_then(PathRule::under)
}

/// The real paths of those folders that have one.
pub(super) fn real(policy: &Policy, folders: &[String]) -> Vec<PathBuf> {
    folders.iter().filter_map(|folder| policy.resolve(folder).ok()).map(PathBuf::from).collect()
}
