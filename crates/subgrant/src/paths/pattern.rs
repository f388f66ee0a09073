//! Claude Code's `Glob`, whose `pattern` may name a folder other than its `path`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use subgrant_core::rule::{PathFact, PathRule};

use super::{MAX_PATH_BYTES, Place, Refusal, look};
use crate::{Object, Value};

/// The most patterns that the braces of one may stand for.
const MAX_CHOICES: usize = 256;

/// The pattern with which a call of `tool` picks files from its argument `argument`, if it does.
pub(crate) fn of<'a>(tool: Option<&str>, argument: &str, args: &'a Object) -> Option<&'a str> {
    let is_glob = tool == Some("Glob") && argument == "path";
    args.get("pattern").filter(|_| is_glob).and_then(Value::as_str)
}

/// Adds the folders that `pattern` names, from `given`, to where that path leads.
pub(super) fn look_into(
    rule: &PathRule,
    given: &str,
    pattern: &str,
    place: &Place<'_>,
    fact: &mut PathFact,
) -> Result<(), Refusal> {
    // What is already refused keeps its own reason.
    if fact.refused.is_some() || !fact.real.iter().all(|real| rule.admits(real)) {
        return Ok(());
    }
    let folders: BTreeSet<PathBuf> = choices(pattern)?.iter().map(|one| folder_of(one)).collect();
    for folder in folders.iter().filter(|folder| !folder.as_os_str().is_empty()) {
        let path = Path::new(given).join(folder);
        let found = look(&path.to_string_lossy(), &Place { recursive: false, ..*place })?;
        for (known, new) in [(&mut fact.real, found.real), (&mut fact.links, found.links)] {
            for path in new {
                if !known.contains(&path) {
                    known.push(path);
                }
            }
        }
    }
    Ok(())
}

/// The patterns that `pattern` stands for, once each `{a,b}` in it is chosen.
fn choices(pattern: &str) -> Result<Vec<String>, Refusal> {
    if pattern.len() > MAX_PATH_BYTES {
        return Err("is searched with a pattern that is too long");
    }
    let (mut waiting, mut chosen) = (BTreeSet::from([pattern.to_owned()]), Vec::new());
    for _ in 0..4 * MAX_CHOICES {
        let Some(pattern) = waiting.pop_first() else { return Ok(chosen) };
        // The last `{` opens a group that has no other inside it.
        let group = pattern
            .rsplit_once('{')
            .and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
        match group {
            Some((before, (options, after))) => {
                waiting.extend(options.split(',').map(|one| format!("{before}{one}{after}")));
            }
            None => chosen.push(pattern),
        }
        if waiting.len() + chosen.len() > MAX_CHOICES {
            break;
        }
    }
    Err("is searched with a pattern that has too many choices")
}

/// The deepest folder that a pattern names. Wildcards before it stay, and are judged as names.
fn folder_of(pattern: &str) -> PathBuf {
    let mut folder = PathBuf::from(pattern);
    folder.pop();
    while folder.file_name().is_some_and(|name| name.to_string_lossy().contains(['*', '?'])) {
        folder.pop();
    }
    folder
}
