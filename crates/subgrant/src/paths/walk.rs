//! What lies below a folder, as far as a search with a [`Filter`] would reach it.

use std::ffi::OsStr;
use std::fs::FileType;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use ignore::types::TypesBuilder;
use subgrant_core::rule::{Filter, NameGlob, Ripgrep, Searcher};

use super::{Refusal, unreadable};

/// One file, folder or link.
pub(super) struct Entry {
    pub(super) path: PathBuf,
    pub(super) kind: FileType,
    /// Whether the search takes it, and does not only pass it by.
    pub(super) is_picked: bool,
}

/// Each entry below the real path `root`. No link is entered.
pub(super) fn below<'a>(
    root: &'a Path,
    filter: &'a Filter,
) -> impl Iterator<Item = Result<Entry, Refusal>> + 'a {
    // Options that cannot be read narrow nothing.
    let of_ripgrep = filter.ripgrep.as_ref().and_then(|options| as_ripgrep(root, options));
    let mut walk = of_ripgrep.unwrap_or_else(|| {
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(false);
        walk
    });
    let names = Names::of(filter);
    let entered = names.clone();
    walk.max_depth(filter.max_depth.filter(|_| !filter.takes_folders)).filter_entry(move |entry| {
        !entry.file_type().is_some_and(|kind| kind.is_dir()) || entered.enters(entry.file_name())
    });
    walk.build().filter_map(move |entry| match entry {
        Ok(entry) if entry.depth() == 0 => None,
        Ok(entry) => {
            let (kind, depth) = (entry.file_type()?, entry.depth());
            // A search for text lists no folder.
            let may_list = filter.needles.is_empty() || !kind.is_dir();
            let is_picked = may_list && names.picks(entry.path(), depth);
            Some(Ok(Entry { path: entry.into_path(), kind, is_picked }))
        }
        // Any other error is about a line of an ignore file, which ripgrep too goes on without.
        Err(error) => {
            let error = error.into_io_error().filter(|it| it.kind() != ErrorKind::NotFound)?;
            Some(Err(unreadable(error)))
        }
    })
}

/// The library that ripgrep picks its files with, set as ripgrep sets it.
fn as_ripgrep(root: &Path, options: &Ripgrep) -> Option<WalkBuilder> {
    let mut globs = OverrideBuilder::new("/");
    for glob in &options.globs {
        let pattern = glob.trim_start_matches('!');
        let name = pattern.trim_start_matches("**/").trim_end_matches('/');
        let Some((folder, _)) = name.split_once('/') else {
            globs.add(glob).ok()?;
            continue;
        };
        // A glob with a folder in it starts where the search is run, which is not known here. So it
        // takes files from any folder, and skips them only if it says that it starts anywhere.
        if !glob.starts_with('!') {
            globs
                .add(&format!("**/{}", pattern.trim_start_matches("./").trim_start_matches('/')))
                .ok()?;
        } else if pattern.starts_with("**/")
            && !folder.contains(['*', '?', '[', '{', '\\'])
            && root.iter().all(|above| above != folder)
        {
            globs.add(glob).ok()?;
        }
    }
    let mut walk = WalkBuilder::new(root);
    // A configuration file may turn hidden files on.
    let reads_hidden = options.reads_hidden || std::env::var_os("RIPGREP_CONFIG_PATH").is_some();
    walk.standard_filters(!options.reads_ignored).hidden(!reads_hidden);
    if options.reads_globally_ignored {
        walk.git_global(false);
    }
    if options.heeds_only_git {
        walk.ignore(false);
    } else if !options.reads_ignored {
        walk.add_custom_ignore_filename(".rgignore");
    }
    if !options.types.is_empty() {
        let mut types = TypesBuilder::new();
        types.add_defaults();
        for name in &options.types {
            types.select(name);
        }
        walk.types(types.build().ok()?);
    }
    walk.overrides(globs.build().ok()?);
    Some(walk)
}

/// The globs of a [`Filter`] on the names of files and folders.
#[derive(Clone)]
pub(super) struct Names {
    /// Each with whether it takes a file. One that is no glob takes all, or skips none.
    files: Vec<(bool, Option<GlobMatcher>)>,
    skipped_folders: Vec<GlobMatcher>,
    takes_folders: bool,
    is_find: bool,
}

impl Names {
    pub(super) fn of(filter: &Filter) -> Names {
        let compile = |glob: &str, takes: bool| {
            let glob = GlobBuilder::new(glob).case_insensitive(takes).build().ok()?;
            Some(glob.compile_matcher())
        };
        let files = filter.names.iter().map(|glob| match glob {
            // A class such as `[[:alpha:]]` means more to the program than it does here.
            NameGlob::Take(glob) if glob.contains("[:") || glob.contains('/') => (true, None),
            NameGlob::Take(glob) => (true, compile(glob, true)),
            NameGlob::Skip(glob) => (false, compile(glob, false)),
        });
        let folders = filter.skipped_folders.iter().filter_map(|glob| compile(glob, false));
        Names {
            files: files.collect(),
            skipped_folders: folders.collect(),
            takes_folders: filter.takes_folders,
            is_find: filter.searcher == Some(Searcher::Find),
        }
    }

    /// `find` still hands on a folder whose contents it skips, and `rm -r` would then take those.
    fn enters(&self, folder: &OsStr) -> bool {
        self.is_find && self.takes_folders
            || !self.skipped_folders.iter().any(|glob| glob.is_match(folder))
    }

    /// Whether the search takes `path`, which lies `depth` folders below its root.
    pub(super) fn picks(&self, path: &Path, depth: usize) -> bool {
        let mut names = path.iter().rev();
        let is_taken = names.next().is_some_and(|name| self.takes(name));
        let mut folders = names.take(depth);
        if self.takes_folders {
            // The root may have been given as `.`.
            return is_taken || folders.any(|name| self.takes(name)) || self.takes(".".as_ref());
        }
        is_taken && folders.take(depth.saturating_sub(1)).all(|name| self.enters(name))
    }

    fn takes(&self, name: &OsStr) -> bool {
        let matches = |(takes, glob): &&(bool, Option<GlobMatcher>)| {
            glob.as_ref().map_or(*takes, |glob| glob.is_match(name))
        };
        let by_default = || self.files.first().is_none_or(|(takes, _)| !takes);
        self.files.iter().rev().find(matches).map_or_else(by_default, |(takes, _)| *takes)
    }
}
