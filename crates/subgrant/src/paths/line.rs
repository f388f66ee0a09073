//! Where the files of a command line lead, once `~` and wildcards are expanded as a shell would.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::FileType;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use subgrant_core::rule::{
    Access, FileUse, Filter, MAX_ITEMS, NamePattern, PathFact, PathFacts, PathRule, PathStep,
    Reach, ShellPath,
};

use super::held::{Held, TOO_MANY};
use super::{
    ELSEWHERE, HOST, MAX_ENTRIES, Place, Refusal, absolute, look, patch, refuse_protected, spelled,
    text, tidied, tracked, unreadable, walk,
};

/// How many of the files in a copied folder `best_effort` follows to their new place.
const MOST_COPIES: usize = 100;

const PATCHES_OURS: Refusal = "changes the policy or the store, which no rule admits";

/// Notes in `facts` what the disk holds for each of a call's files.
pub(crate) fn observe(
    wanted: &BTreeMap<FileUse, Vec<&PathRule>>,
    place: &Place<'_>,
    facts: &mut PathFacts,
) {
    let mut search = Search { place, entries: 0, paths: 0 };
    for (file, rules) in wanted {
        let refused = |why: Refusal| PathFact { refused: Some(why.into()), ..PathFact::default() };
        let fact = search.find(file, rules).unwrap_or_else(refused);
        if file.reach != Reach::IfThere || fact != PathFact::default() {
            facts.add(file.to_string().into(), fact);
        }
    }
}

/// One call's look at the disk. All its files share the limits.
struct Search<'a> {
    place: &'a Place<'a>,
    entries: usize,
    paths: usize,
}

impl Search<'_> {
    fn find(&mut self, file: &FileUse, rules: &[&PathRule]) -> Result<PathFact, Refusal> {
        let mut paths = self.expanded(&file.path, file.access)?;
        if let Some(into) = &file.into {
            if file.reach == Reach::Patched {
                return self.patched(&paths, into, rules);
            }
            paths = self.copies(&paths, into, file)?;
        }
        let only_reads = matches!(file.access, Access::Read | Access::MayRead);
        let place = Place { rules, reading: only_reads.then_some(&file.filter), ..*self.place };
        let mut fact = PathFact::default();
        for path in paths.iter().filter(|path| seems_a_path(file, path)) {
            self.paths += 1;
            if self.paths > MAX_ITEMS {
                return Err("is one of more than 10,000 files: name fewer");
            }
            let found = match file.access {
                Access::Mention | Access::MayRead | Access::MayWrite => mentioned(path, &place)?,
                // A later wildcard would hand such a name to a program, as an option.
                Access::Write if starts_with_dash(path) && !file.best_effort => {
                    return Err("has a name that starts with `-`");
                }
                Access::Read | Access::Write => self.reached(path, file, &place)?,
            };
            fact.real.extend(found.real);
            fact.links.extend(found.links);
            fact.holds.extend(found.holds);
            fact.refused = fact.refused.or(found.refused);
        }
        fact.links.sort();
        fact.links.dedup();
        Ok(fact)
    }

    fn reached(
        &mut self,
        path: &Path,
        file: &FileUse,
        place: &Place<'_>,
    ) -> Result<PathFact, Refusal> {
        let mut fact = match look(&text(path)?, place) {
            // A link that leads nowhere, say, is still judged by its name.
            Err(why) if file.best_effort && (why != ELSEWHERE || file.access == Access::Read) => {
                return mentioned(path, place);
            }
            fact => fact?,
        };
        if file.reach == Reach::Repository {
            for real in &mut fact.real {
                if let Some(top) = tracked::repository(Path::new(real)) {
                    *real = text(top)?;
                }
            }
        }
        let mut held = Held {
            rules: place.rules,
            place,
            filter: &file.filter,
            access: file.access,
            follows_links: file.reach == Reach::ThroughLinks,
            best_effort: file.best_effort,
            entries: &mut self.entries,
        };
        let has_exceptions = place.rules.iter().any(|rule| rule.has_exceptions());
        for real in fact.real.clone().iter().map(Path::new).filter(|_| file.into.is_none()) {
            match file.reach {
                Reach::Repository if has_exceptions && file.best_effort => {
                    held.add_tracked(real, &tracked::hidden_files_in(real), &mut fact)?;
                }
                Reach::Tracked | Reach::Repository if has_exceptions => {
                    held.add_tracked(real, &tracked::files_below(real)?, &mut fact)?;
                }
                Reach::Untracked if has_exceptions => {
                    held.add_tracked(real, &untracked(real, &file.filter), &mut fact)?;
                }
                Reach::Below | Reach::ThroughLinks if real.is_dir() => {
                    held.add_below(real, &mut fact)?;
                }
                _ => {}
            }
        }
        Ok(fact)
    }

    /// The first file that one of `patches` must not change, from `folder`.
    fn patched(
        &mut self,
        patches: &[PathBuf],
        folder: &ShellPath,
        rules: &[&PathRule],
    ) -> Result<PathFact, Refusal> {
        for folder in self.expanded(folder, Access::MayWrite)? {
            for name in patches.iter().flat_map(|file| patch::names_in(file)) {
                self.count(1)?;
                let real = spelled(&tidied(&folder.join(name)).to_string_lossy());
                let is_excepted = rules.iter().any(|rule| rule.excepts(&real));
                let fact = PathFact { real: vec![real], ..PathFact::default() };
                refuse_protected(&fact, self.place).map_err(|_| PATCHES_OURS)?;
                if is_excepted {
                    return Ok(fact);
                }
            }
        }
        Ok(PathFact::default())
    }

    /// The paths that copying `sources` to `into` would write.
    fn copies(
        &mut self,
        sources: &[PathBuf],
        into: &ShellPath,
        file: &FileUse,
    ) -> Result<Vec<PathBuf>, Refusal> {
        let mut written = Vec::new();
        for target in self.expanded(into, Access::Write)? {
            for source in sources {
                let inside = target.join(source.file_name().unwrap_or_default());
                // The line may yet make the folder, and `cp -r a/. b` leaves out the name `a`.
                let is_spilled = source.is_dir() && source.to_string_lossy().ends_with("/.");
                let mut tops = Vec::new();
                if !target.is_dir() || is_spilled || source.file_name().is_none() {
                    tops.push(target.clone());
                }
                if !target.is_file() {
                    tops.push(inside);
                }
                let held = match file.reach {
                    Reach::Itself => Vec::new(),
                    _ if file.best_effort => near_the_top(source, &file.filter),
                    _ => self.below(source)?,
                };
                for top in tops {
                    let names = held.iter().filter_map(|(path, _)| path.strip_prefix(source).ok());
                    written.extend(names.map(|name| top.join(name)));
                    written.push(top);
                }
            }
        }
        Ok(written)
    }

    /// The absolute paths that a shell would make of `path`.
    fn expanded(&mut self, path: &ShellPath, access: Access) -> Result<Vec<PathBuf>, Refusal> {
        let is_known = !self.place.elsewhere || self.place.cwd.is_some();
        let is_rooted = matches!(path.steps().next(), Some(PathStep::Name("/")));
        if !is_known && !is_rooted && !access.is_guess() {
            return Err("is relative, and this tool may start it anywhere: give the absolute path");
        }
        let mut unmatched = absolute(self.place.cwd.unwrap_or(Path::new("")))?;
        let (mut found, mut is_wild) = (vec![unmatched.clone()], false);
        for (at, step) in path.steps().enumerate() {
            match step {
                PathStep::Home => {
                    unmatched =
                        std::env::home_dir().ok_or("starts in a home folder that is not known")?;
                    found = vec![unmatched.clone()];
                }
                PathStep::Name(name) => {
                    let drive = HOST.drive_in_shell(name, is_rooted && at == 1);
                    for path in found.iter_mut().chain([&mut unmatched]) {
                        path.push(drive.as_deref().unwrap_or(name));
                    }
                }
                PathStep::Matching(pattern) => {
                    is_wild = true;
                    unmatched.push(pattern.unmatched());
                    found = self.matching(&found, pattern, access)?;
                }
            }
        }
        if is_wild {
            let only_folders = path.to_string().ends_with('/');
            found
                .retain(|path| path.symlink_metadata().is_ok() && (!only_folders || path.is_dir()));
            // A shell leaves what matches nothing, and ours may match more than the shell's.
            if found.is_empty() || access == Access::Write || unmatched.symlink_metadata().is_ok() {
                found.push(unmatched);
            }
            found.sort();
            found.dedup();
        }
        Ok(found)
    }

    fn matching(
        &mut self,
        folders: &[PathBuf],
        pattern: NamePattern<'_>,
        access: Access,
    ) -> Result<Vec<PathBuf>, Refusal> {
        let (mut found, mut waiting) = (Vec::new(), folders.to_vec());
        if pattern.is_any_folders() {
            found.extend_from_slice(folders);
        }
        while let Some(folder) = waiting.pop() {
            // To a POSIX shell, `.*` matches these too.
            let dots = [".", ".."].into_iter().filter(|dots| pattern.matches(dots));
            found.extend(dots.map(|dots| folder.join(dots)));
            for (path, kind) in self.listed(&folder)? {
                if !pattern.matches(&path.file_name().unwrap_or_default().to_string_lossy()) {
                    continue;
                }
                if starts_with_dash(&path) && !access.is_guess() {
                    return Err(
                        "matches a name that starts with `-`, which would be an option: name the files",
                    );
                }
                if pattern.is_any_folders() && kind.is_dir() {
                    waiting.push(path.clone());
                }
                found.push(path);
            }
        }
        Ok(found)
    }

    fn below(&mut self, folder: &Path) -> Result<Vec<(PathBuf, FileType)>, Refusal> {
        let (mut found, mut waiting) = (Vec::new(), vec![folder.to_owned()]);
        while let Some(folder) = waiting.pop() {
            for (path, kind) in self.listed(&folder)? {
                if kind.is_dir() {
                    waiting.push(path.clone());
                }
                found.push((path, kind));
            }
        }
        Ok(found)
    }

    fn listed(&mut self, folder: &Path) -> Result<Vec<(PathBuf, FileType)>, Refusal> {
        use ErrorKind::{InvalidFilename, NotADirectory, NotFound};
        self.count(1)?;
        let entries = match folder.read_dir() {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => {
                return Ok(Vec::new());
            }
            entries => entries.map_err(unreadable)?,
        };
        let mut found = Vec::new();
        for entry in entries {
            self.count(1)?;
            let entry = entry.map_err(unreadable)?;
            found.push((entry.path(), entry.file_type().map_err(unreadable)?));
        }
        Ok(found)
    }

    fn count(&mut self, entries: usize) -> Result<(), Refusal> {
        self.entries += entries;
        if self.entries > MAX_ENTRIES {
            return Err(TOO_MANY);
        }
        Ok(())
    }
}

/// A word of an unknown program need not be a path at all, so only what it surely is counts.
fn mentioned(path: &Path, place: &Place<'_>) -> Result<PathFact, Refusal> {
    let as_text =
        || PathFact { real: vec![spelled(&tidied(path).to_string_lossy())], ..PathFact::default() };
    let found = text(path).and_then(|path| look(&path, &Place { protected: &[], ..*place }));
    let fact = found.unwrap_or_else(|_| as_text());
    refuse_protected(&fact, place)?;
    Ok(fact)
}

/// Whether the disk bears out that a guess is a path.
fn seems_a_path(file: &FileUse, path: &Path) -> bool {
    let has = |letter: char| file.path.literal().is_none_or(|text| text.contains(letter));
    let is_there = || path.symlink_metadata().is_ok();
    match (file.access, file.reach) {
        // Code names a folder such as `.git` mostly in order to skip it. It may also make a file.
        (Access::MayWrite, Reach::IfThere) => {
            !path.is_dir() && (is_there() || has('/') && path.parent().is_some_and(Path::is_dir))
        }
        (_, Reach::IfThere) => is_there(),
        (Access::Read | Access::Write, _) => true,
        // Text with a space in it is most likely prose.
        _ => file.path.literal().is_none() || !has(' ') || is_there(),
    }
}

/// The files below `folder` that `filter` picks, and that git does not track.
fn untracked(folder: &Path, filter: &Filter) -> Vec<PathBuf> {
    let Ok(known) = tracked::files_below(folder) else { return Vec::new() };
    let known = BTreeSet::from_iter(known);
    let files = walk::below(folder, filter).flatten().filter(|entry| !entry.kind.is_dir());
    files.map(|entry| entry.path).filter(|path| !known.contains(path)).collect()
}

/// Some of what `folder` holds, hidden names first.
fn near_the_top(folder: &Path, filter: &Filter) -> Vec<(PathBuf, FileType)> {
    let filter = Filter { max_depth: Some(1), ..filter.clone() };
    let entries = walk::below(folder, &filter).take(20 * MOST_COPIES).flatten();
    let entries = entries.filter(|entry| entry.is_picked);
    let mut found: Vec<_> = entries.map(|entry| (entry.path, entry.kind)).collect();
    found.sort_by(|(a, _), (b, _)| a.cmp(b));
    found.truncate(MOST_COPIES);
    found
}

fn starts_with_dash(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"-"))
}
