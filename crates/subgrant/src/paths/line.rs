//! Where the files of a command line lead, once `~` and wildcards are expanded as a shell would.

use std::collections::BTreeMap;
use std::fs::FileType;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use subgrant_core::rule::{
    Access, FileUse, MAX_ITEMS, NamePattern, PathFact, PathFacts, PathRule, PathStep, Reach,
    ShellPath,
};

use super::{
    GLOBS_PER_ENTRY, MAX_ENTRIES, Place, Refusal, absolute, look, refuse_protected, slashed, text,
    tidied, tracked, unreadable,
};

/// Notes in `facts` what the disk holds for each of a call's files.
pub(crate) fn observe(
    wanted: &BTreeMap<FileUse, Vec<&PathRule>>,
    place: &Place<'_>,
    facts: &mut PathFacts,
) {
    let mut search = Search { place, entries: 0, paths: 0 };
    for (file, rules) in wanted {
        facts.get_or_look(&file.to_string(), || {
            let refused =
                |why: Refusal| PathFact { refused: Some(why.into()), ..PathFact::default() };
            search.find(file, rules).unwrap_or_else(refused)
        });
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
            paths = self.copies(&paths, into, file.reach)?;
        }
        let is_prose = file.path.literal().is_some_and(|text| text.contains(' '));
        let mut fact = PathFact::default();
        for path in paths {
            self.paths += 1;
            if self.paths > MAX_ITEMS {
                return Err("is one of more than 10,000 files: name fewer");
            }
            let found = match file.access {
                Access::Mention if is_prose && path.symlink_metadata().is_err() => continue,
                Access::Mention => self.mentioned(&path, rules)?,
                // A later wildcard would hand such a name to a program, as an option.
                Access::Write if starts_with_dash(&path) => {
                    return Err("has a name that starts with `-`");
                }
                Access::Write if file.into.is_some() => {
                    self.reached(&path, Reach::Itself, rules)?
                }
                Access::Read | Access::Write => self.reached(&path, file.reach, rules)?,
            };
            fact.real.extend(found.real);
            fact.links.extend(found.links);
            fact.holds.extend(found.holds);
        }
        fact.links.sort();
        fact.links.dedup();
        Ok(fact)
    }

    /// A word of an unknown program need not be a path at all, so only what it surely is counts.
    fn mentioned(&self, path: &Path, rules: &[&PathRule]) -> Result<PathFact, Refusal> {
        let place = Place { recursive: false, rules, ..*self.place };
        let as_text = || PathFact {
            real: vec![slashed(&tidied(path).to_string_lossy())],
            ..PathFact::default()
        };
        let found = text(path).and_then(|path| look(&path, &Place { protected: &[], ..place }));
        let fact = found.unwrap_or_else(|_| as_text());
        refuse_protected(&fact, &place)?;
        Ok(fact)
    }

    fn reached(
        &mut self,
        path: &Path,
        reach: Reach,
        rules: &[&PathRule],
    ) -> Result<PathFact, Refusal> {
        let recursive = matches!(reach, Reach::Below | Reach::ThroughLinks) && path.is_dir();
        let place = Place { recursive, rules, ..*self.place };
        let mut fact = look(&text(path)?, &place)?;
        if reach == Reach::Repository {
            for real in &mut fact.real {
                if let Some(top) = tracked::repository(Path::new(real)) {
                    *real = text(top)?;
                }
            }
        }
        let mut excepting: Vec<&PathRule> =
            rules.iter().copied().filter(|it| it.has_exceptions()).collect();
        if excepting.is_empty() && reach != Reach::ThroughLinks {
            return Ok(fact);
        }
        for real in fact.real.iter().map(Path::new) {
            let held = match reach {
                Reach::Itself => continue,
                Reach::Tracked | Reach::Repository => {
                    let files = tracked::files_below(real)?;
                    self.count(files.len())?;
                    files
                }
                Reach::Below | Reach::ThroughLinks => self.names_below(real, reach)?,
            };
            let globs: usize = excepting.iter().map(|rule| rule.glob_count()).sum();
            // Each file has counted once already.
            self.count(held.len() * globs.div_ceil(GLOBS_PER_ENTRY).saturating_sub(1))?;
            // One excepted file is enough for each rule to refuse by.
            for name in held.iter().map(|name| slashed(&name.to_string_lossy())) {
                if excepting.extract_if(.., |rule| rule.excepts(&name)).count() > 0 {
                    fact.holds.push(name);
                }
            }
        }
        Ok(fact)
    }

    /// All that `folder` holds. A link counts under both its names, and is not entered.
    fn names_below(&mut self, folder: &Path, reach: Reach) -> Result<Vec<PathBuf>, Refusal> {
        let mut names = Vec::new();
        for (path, kind) in self.below(folder)? {
            if kind.is_symlink() && reach == Reach::ThroughLinks {
                return Err(
                    "holds a link that the command would follow: name the files, or use `grep -r`",
                );
            }
            if kind.is_symlink() {
                names.extend(path.canonicalize());
            }
            names.push(path);
        }
        Ok(names)
    }

    /// The paths that copying `sources` to `into` would write.
    fn copies(
        &mut self,
        sources: &[PathBuf],
        into: &ShellPath,
        reach: Reach,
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
                let held = if reach == Reach::Itself { Vec::new() } else { self.below(source)? };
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
        if !is_known && !is_rooted && access != Access::Mention {
            return Err("is relative, and this tool may start it anywhere: give the absolute path");
        }
        let mut unmatched = absolute(self.place.cwd.unwrap_or(Path::new("")))?;
        let (mut found, mut is_wild) = (vec![unmatched.clone()], false);
        for step in path.steps() {
            match step {
                PathStep::Home => {
                    unmatched =
                        std::env::home_dir().ok_or("starts in a home folder that is not known")?;
                    found = vec![unmatched.clone()];
                }
                PathStep::Name(name) => {
                    for path in found.iter_mut().chain([&mut unmatched]) {
                        path.push(name);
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
            found.retain(|path| path.symlink_metadata().is_ok());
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
                if starts_with_dash(&path) && access != Access::Mention {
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
            return Err("holds too many files to look through: name a folder inside it");
        }
        Ok(())
    }
}

fn starts_with_dash(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"-"))
}
