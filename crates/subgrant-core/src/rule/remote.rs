//! `remote: true`: a path on another machine, which is judged as text.
//!
//! Nothing is known of what will read it, so it must pass in each way that it could be read.

use percent_encoding::percent_decode_str;

use super::exceptions::{Exceptions, Subject};
use super::glob::Glob;
use super::path::{BASE_KEY, folder_slip, lies_in};
use super::spelling::{Disk, check_spelling, may_climb, may_hold, may_lie_in, split_at_wildcard};
use super::{Cause, Key, Miss, RuleError, listed, patterns, texts};
use crate::json::{Object, Value};
use crate::reason::{quoted, shown};
use crate::{Format, Text};

/// How many times over a path may be percent-encoded.
const MAX_ENCODINGS: usize = 2;

/// The folders that a remote path must lie in, and the globs that it must not match.
#[derive(Debug, PartialEq, Eq)]
pub struct RemotePaths {
    under: Option<Vec<Text>>,
    except: Vec<Text>,
    folders: Vec<Tidy>,
    exceptions: Exceptions,
}

/// A path with no `.`, `..` or `//`.
#[derive(Debug, PartialEq, Eq)]
struct Tidy {
    is_absolute: bool,
    /// It starts with `/` either way, since an exception applies to both kinds.
    rooted: String,
}

/// How far a tool goes from the path that it is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    Itself,
    Below,
}

/// The item of `under` that admits just the remote path `given`, if that is one that can pass.
pub fn remote_path(given: &str) -> Option<String> {
    readings(given, 0).ok()?.into_iter().next().map(|path| path.written())
}

impl RemotePaths {
    /// None unless the rule that is written with these members has `remote: true`.
    pub(super) fn read(members: &Object) -> Result<Option<RemotePaths>, RuleError> {
        let at = |key: Key| members.get(key.as_str());
        let refuse = |message: &str| RuleError::new(&[Key::Remote.as_str()], message);
        let Some(flag) = at(Key::Remote) else { return Ok(None) };
        let Value::Bool(is_remote) = flag else {
            return Err(refuse("`remote` is `true` or `false`"));
        };
        let (under, except) = (at(Key::Under), at(Key::Except));
        if under.or(except).is_none() || at(Key::Host).or(at(Key::Shell)).is_some() {
            return Err(refuse("`remote` stands only beside the `under` or `except` of a path"));
        }
        if !is_remote {
            return Ok(None);
        }
        if members.get(BASE_KEY).is_some() {
            return Err(refuse("a remote path is not resolved in a local folder"));
        }

        let folder = |text: &str| match folder_slip(text) {
            Some(why) => Err(why.into()),
            None => Tidy::read(text).map_err(String::from),
        };
        let folders = under.map_or(Ok(Vec::new()), |under| patterns(Key::Under, under, folder))?;
        let tops: Vec<String> = folders.iter().map(|folder| folder.rooted.clone()).collect();
        let resolve = |start: &str| match Tidy::of(start) {
            Ok(path) => Ok(path.rooted),
            Err(why) => Err(format!("{} {why}", quoted(start))),
        };
        let exceptions = Exceptions::read(except, Glob::slip)?
            .placed(&tops, &resolve)
            .map_err(|why| RuleError::new(&[Key::Except.as_str()], why))?;
        let (under, except) = (under.map(texts), except.map(texts).unwrap_or_default());
        Ok(Some(RemotePaths { under, except, folders, exceptions }))
    }

    pub(super) fn write(&self, members: &mut Object) {
        members.insert(Key::Remote.as_str(), true);
        if let Some(under) = &self.under {
            members.insert(Key::Under.as_str(), list(under));
        }
        if self.under.is_none() || !self.except.is_empty() {
            members.insert(Key::Except.as_str(), list(&self.except));
        }
    }

    /// The folders of `under` as they were written, or None if the rule admits any folder.
    pub fn under(&self) -> Option<&[Text]> {
        self.under.as_deref()
    }

    /// The globs of `except`, as they were written.
    pub fn except(&self) -> &[Text] {
        &self.except
    }

    pub(super) fn exceptions(&self) -> &Exceptions {
        &self.exceptions
    }

    /// Whether a recursive tool can be given no folder, since any may hold an excepted file.
    pub fn bars_every_search(&self) -> bool {
        self.exceptions.all().iter().any(|glob| glob.floats() && !glob.takes_back())
    }

    /// The rule's main key, its bound, and what it asks for.
    pub(super) fn demand(&self) -> (Key, Value, String) {
        match self.under.as_deref().map(list) {
            Some(folders) => {
                let demand = format!("must be a path in {}", listed(&folders));
                (Key::Under, folders, demand)
            }
            None => (Key::Except, list(&self.except), "must be a path that is not excepted".into()),
        }
    }

    pub(super) fn check(&self, value: &Value, depth: Depth) -> Result<(), Miss> {
        let miss = |why: &str| {
            let (key, limit, demand) = self.demand();
            Miss::new(Cause::Key(key), &limit, format!("{demand}, but {} {why}", shown(value)))
        };
        let given = value.as_str().ok_or_else(|| miss("is not a path"))?;
        // A `#` or `%` in the name of a listed folder is known to be part of that name.
        let listed = self.under.iter().flatten().filter(|folder| lies_in(given, folder));
        let known = listed.map(|folder| folder.trim_end_matches('/').len()).max().unwrap_or(0);
        for path in readings(given, known).map_err(miss)? {
            if !self.contains(&path) {
                return Err(miss("leads outside"));
            }
            let named = self.exception(&path.rooted).map(|glob| ("matches", glob));
            let held = || self.exception_below(&path).filter(|_| depth == Depth::Below);
            if let Some((verb, glob)) =
                named.or_else(|| Some(("may hold a file that matches", held()?)))
            {
                let (given, glob) = (quoted(given), quoted(&glob.written));
                let message = format!("must not reach an excepted file, but {given} {verb} {glob}");
                return Err(Miss::new(Cause::Key(Key::Except), &list(&self.except), message));
            }
        }
        Ok(())
    }

    /// The glob that a word of a command line matches, if that is taken for a path.
    pub(super) fn exception_named(&self, word: &str) -> Option<&str> {
        let rooted = Tidy::of(word).map_or_else(|_| format!("/{word}"), |path| path.rooted);
        self.exception(&rooted).map(|glob| glob.written.as_str())
    }

    fn contains(&self, path: &Tidy) -> bool {
        let holds = |folder: &Tidy| {
            folder.is_absolute == path.is_absolute && lies_in(&path.rooted, &folder.rooted)
        };
        self.under.is_none() || self.folders.iter().any(holds)
    }

    fn exception(&self, rooted: &str) -> Option<&Glob> {
        self.exceptions.find(Format::LATEST, Subject { real: rooted, base: "", floor: 0 })
    }

    /// A glob that could match a file below `path`. No folder can be listed to find out.
    fn exception_below(&self, path: &Tidy) -> Option<&Glob> {
        let (folder, _) = split_at_wildcard(&path.rooted);
        self.exceptions.all().iter().filter(|glob| !glob.takes_back()).find(|glob| {
            let (fixed, _) = glob.split();
            glob.floats() || may_hold(folder, fixed) || may_lie_in(folder, fixed)
        })
    }

    /// Whether every path that passes this passes `other`. Never wrongly true.
    pub(super) fn implies(&self, other: &RemotePaths) -> bool {
        // The other rule may not know that such a sign is part of a folder's name.
        let is_plain = |folder: &Tidy| !folder.rooted.contains(['%', '?', '#']);
        let is_inside = |own: &Tidy| other.contains(own) && is_plain(own);
        let stays_inside = match &self.under {
            Some(_) => self.under == other.under || self.folders.iter().all(is_inside),
            None => other.under.is_none(),
        };
        stays_inside && self.exceptions.includes(&other.exceptions)
    }

    pub(super) fn never_passes(&self) -> bool {
        let is_barred = |folder: &Tidy| {
            !self.exceptions.takes_back() && self.exception(&folder.rooted).is_some()
        };
        self.under.is_some() && self.folders.iter().all(is_barred)
            || self.exceptions.is_everything()
    }
}

/// Each path that `given` could be taken for. Its first `known` bytes are taken as they are.
///
/// A tool often pastes a remote path into a URL, where `?` or `#` ends it and `%2e` is a dot.
fn readings(given: &str, known: usize) -> Result<Vec<Tidy>, &'static str> {
    let (start, rest) = given.split_at_checked(known).unwrap_or(("", given));
    let (mut found, mut rest) = (Vec::new(), rest.to_owned());
    for _ in 0..=MAX_ENCODINGS {
        found.push(Tidy::read(&format!("{start}{rest}"))?);
        if let Some((before, _)) = rest.split_once(['?', '#']) {
            found.push(Tidy::of(&format!("{start}{before}"))?);
        }
        let decoded = percent_decode_str(&rest).decode_utf8_lossy().into_owned();
        if decoded == rest {
            return Ok(found);
        }
        rest = decoded;
    }
    Err("is percent-encoded too many times over")
}

impl Tidy {
    /// Refuses what some tools would take for another path.
    fn read(given: &str) -> Result<Tidy, &'static str> {
        check_spelling(given, Disk::Remote)?;
        if given.contains(char::is_control) {
            return Err("holds a control character, which some tools drop");
        }
        if may_climb(split_at_wildcard(given).1) {
            return Err("could leave its folder in a tool that expands wildcards");
        }
        Tidy::of(given)
    }

    fn of(text: &str) -> Result<Tidy, &'static str> {
        let mut names = Vec::new();
        for name in text.split('/') {
            match name {
                "" | "." => {}
                ".." => _ = names.pop().ok_or("climbs above the top")?,
                // Java's servers drop what follows a `;` in each name.
                _ if name.split(';').next().map(str::trim) == Some("..") => {
                    return Err("has a name that some tools read as `..`");
                }
                _ => names.push(name),
            }
        }
        Ok(Tidy { is_absolute: text.starts_with('/'), rooted: format!("/{}", names.join("/")) })
    }

    fn written(self) -> String {
        match self.rooted.strip_prefix('/').filter(|_| !self.is_absolute) {
            None => self.rooted,
            Some("") => ".".into(),
            Some(relative) => relative.into(),
        }
    }
}

fn list(items: &[Text]) -> Value {
    items.iter().map(Text::as_str).collect()
}
