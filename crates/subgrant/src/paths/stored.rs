//! How the disk itself spells a name. Linux does not say: its real path keeps the caller's spelling.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use subgrant_core::rule::PathRule;
use subgrant_core::rule::spelling::{decomposed, may_lie_in, may_name};

use super::{MAX_ENTRIES, Refusal, unreadable};

/// What some folders hold. One call may ask for thousands of names in one, and lists it once.
#[derive(Default)]
pub(crate) struct Listings(RefCell<BTreeMap<PathBuf, Result<ByLetters, Refusal>>>);

/// The names in a folder, by their decomposed form.
type ByLetters = BTreeMap<String, Vec<OsString>>;

impl Listings {
    /// The file beside `missing` whose name differs only in Unicode form, if there is one.
    ///
    /// Models write `é` as one character and macOS as two, so some tools take either for the other.
    pub(super) fn in_other_form(&self, missing: &Path) -> Result<Option<PathBuf>, Refusal> {
        let Some((folder, name)) = parts(missing).filter(|(_, name)| !name.is_ascii()) else {
            return Ok(None);
        };
        let mut folders = self.0.borrow_mut();
        let names = folders.entry(folder.into()).or_insert_with(|| by_letters(folder));
        match names.as_ref().map_err(|why| *why)?.get(&decomposed(name)).map(Vec::as_slice) {
            None => Ok(None),
            Some([stored]) => Ok(Some(folder.join(stored))),
            Some(_) => {
                Err("could be any of several files, whose names differ only in Unicode form")
            }
        }
    }
}

fn by_letters(folder: &Path) -> Result<ByLetters, Refusal> {
    let mut names = ByLetters::new();
    for name in listed(folder, |_| true)? {
        names.entry(decomposed(&name.to_string_lossy())).or_default().push(name);
    }
    Ok(names)
}

/// Refuses a short name such as `SUBGRA~1.YAM`, which FAT and NTFS answer to and do not list.
pub(super) fn refuse_short_name(found: &Path) -> Result<(), Refusal> {
    let is_short = |name: &str| {
        name.split('~').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    if let Some((folder, name)) = parts(found)
        && is_short(name)
        && listed(folder, |stored| may_name(name, stored))?.is_empty()
    {
        return Err("is a short name that stands for another: give the full name");
    }
    Ok(())
}

/// `real` with its folder spelled as `rule` spells it, where the disk takes the two for one.
///
/// `under` compares exactly, since on most disks `KB` is another folder than `kb`.
pub(super) fn as_in_rule(rule: &PathRule, real: &str) -> Option<String> {
    if rule.contains(real) {
        return None;
    }
    rule.under()?.iter().filter(|folder| may_lie_in(real, folder)).find_map(|folder| {
        let folder = folder.trim_end_matches('/');
        let end = real.match_indices('/').nth(folder.matches('/').count());
        let (asked, rest) = real.split_at(end.map_or(real.len(), |(at, _)| at));
        (as_stored(asked)? == as_stored(folder)?).then(|| format!("{folder}{rest}"))
    })
}

/// A real path as its folders list it, if it is there and goes through no link.
fn as_stored(real: &str) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for part in Path::new(real).components() {
        path.push(part);
        if path.symlink_metadata().is_err() {
            path = Listings::default().in_other_form(&path).ok()??;
        }
        if path.is_symlink() {
            return None;
        }
        // A folder that cannot be listed leaves the name as it is, so only an equal one matches.
        if let Some((folder, name)) = parts(&path)
            && let Ok([stored]) = listed(folder, |stored| may_name(name, stored)).as_deref()
        {
            path = folder.join(stored);
        }
    }
    Some(path)
}

fn parts(path: &Path) -> Option<(&Path, &str)> {
    Some((path.parent()?, path.file_name()?.to_str()?))
}

/// The names in `folder` that `is_wanted` picks.
fn listed(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<OsString>, Refusal> {
    let entries = match folder.read_dir() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries.map_err(unreadable)?,
    };
    let mut names = Vec::new();
    for (seen, entry) in entries.enumerate() {
        if seen == MAX_ENTRIES {
            return Err("lies in a folder with too many files to look through");
        }
        let name = entry.map_err(unreadable)?.file_name();
        if name.to_str().is_some_and(&is_wanted) {
            names.push(name);
        }
    }
    Ok(names)
}
