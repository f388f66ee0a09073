//! Where paths lead.

use std::path::{Path, PathBuf};

use subgrant_core::rule::{PathFacts, PathRule};

use crate::Value;

#[expect(dead_code, reason = "no rule reads a path yet")]
pub(crate) struct Place<'a> {
    pub(crate) cwd: Option<&'a Path>,
    pub(crate) recursive: bool,
    pub(crate) protected: &'a [PathBuf],
}

pub(crate) fn resolve_folder(base: &Path, folder: &str) -> Result<String, String> {
    let real = base.join(folder).canonicalize().map_err(|error| format!("{folder}: {error}"))?;
    real.to_str().map(Into::into).ok_or_else(|| format!("{folder} is not UTF-8"))
}

pub(crate) fn observe(rule: &PathRule, _: &Value, _: &Place<'_>, _: &mut PathFacts) {
    match *rule {}
}
