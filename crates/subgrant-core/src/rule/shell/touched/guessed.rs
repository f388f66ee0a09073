//! Under `best_effort`, what a line shows stands in for the files that cannot be told.

use std::collections::BTreeSet;

use super::{MAX_DEPTH, MAX_PATHS, TOO_MANY, Touched};
use crate::rule::shell::Refusal;
use crate::rule::shell::files::{Access, FileUse, Reach, ShellPath};
use crate::rule::shell::filter::Filter;
use crate::rule::shell::folders::{Folders, joined};
use crate::rule::shell::guesses::{self, Code};
use crate::rule::shell::rough::{self, Text};
use crate::rule::shell::usage::{Named, Usage};
use crate::rule::shell::wrappers::Unfolded;

/// The most paths that are guessed from one piece of text, beside the hidden ones.
const MAX_GUESSES: usize = 200;

/// The most files of a line that are told apart from those which its code names.
const MAX_SPARED: usize = 16;

impl Touched {
    /// Adds the guesses for `line`, whose commands have `usages`, and which was read from `text`.
    pub(super) fn add_guesses(
        &mut self,
        line: &Unfolded,
        usages: &[Usage],
        text: &str,
    ) -> Result<(), Refusal> {
        let mut unknown: Vec<Access> = self.unknown.drain(..).map(|(access, _)| access).collect();
        let surely_opens = !unknown.is_empty();
        if self.passes_variable && !unknown.contains(&Access::Read) {
            unknown.push(Access::Read);
        }
        // What `find` or `ls -a` prints may be what `xargs` or a loop works on.
        if !unknown.is_empty() {
            for (listed, folders) in guesses::handed_on(line, usages, text, surely_opens) {
                // A search has itself read the files that it lists.
                let is_new =
                    |access: &Access| *access == Access::Write || listed.access == Access::Read;
                for access in unknown.iter().copied().filter(is_new) {
                    let takes_folders = access == Access::Write || listed.filter.takes_folders;
                    let filter = Filter { takes_folders, ..listed.filter.clone() };
                    self.add(&Named { access, filter, ..listed.clone() }, folders, true)?;
                }
            }
        }
        let anywhere = usages.iter().fold(Folders::Start, |all, usage| all.or(&usage.folders));
        for (patch, command) in guesses::patches(line) {
            self.add(&patch, &command.folders, true)?;
        }
        self.unknown.clear();
        let shown = [guesses::unignored(line), guesses::paths_in_here_strings(text)].concat();
        self.guess(Access::Read, &shown, &anywhere)?;
        if !unknown.is_empty() {
            let paths = guesses::paths_in_words(&rough::read(text, Text::Line, 0)?.words);
            for access in unknown {
                self.guess(access, &paths, &anywhere)?;
            }
        }
        let inline = guesses::inline_code(line);
        let code = match &inline {
            _ if line.hidden.is_some() => Code::Bare,
            Some((code, _)) => *code,
            None => return Ok(()),
        };
        let built = inline.map(|(_, built)| built).unwrap_or_default();
        let read = [guesses::paths_in_code(text, code, Access::Read), built.clone()].concat();
        self.guess(Access::Read, &read, &anywhere)?;
        let text = without_files_read(text, usages);
        let written = [guesses::paths_in_code(&text, code, Access::Write), built].concat();
        self.guess(Access::Write, &written, &anywhere)
    }

    /// Adds the files that the word of `named` may stand for, beside those that it spells.
    pub(super) fn add_likely_names(
        &mut self,
        named: &Named,
        folders: &Folders,
    ) -> Result<(), Refusal> {
        let Some(path) = guesses::likely_name(&named.path) else { return Ok(()) };
        let access = if named.access == Access::MayWrite { Access::Write } else { Access::Read };
        self.guess(access, &[path], folders)
    }

    /// Adds those of `paths` that are there. Each hidden one is tried, and the first of the rest.
    pub(super) fn guess(
        &mut self,
        access: Access,
        paths: &[String],
        folders: &Folders,
    ) -> Result<(), Refusal> {
        let access = if access == Access::Write { Access::MayWrite } else { Access::MayRead };
        // A name with a dot in front is the likeliest to be excepted, so those go first.
        let is_plain = |path: &str| !path.starts_with('.') && !path.contains("/.");
        let paths: BTreeSet<(bool, &String)> = paths.iter().map(|it| (is_plain(it), it)).collect();
        for folder in folders.paths().unwrap_or(vec![""]) {
            let short = paths.iter().filter(|(_, path)| path.split('/').count() < MAX_DEPTH / 4);
            let hidden = paths.iter().filter(|(is_plain, _)| !is_plain).count();
            for (_, path) in short.take(hidden.min(MAX_PATHS + 1) + MAX_GUESSES) {
                self.uses.insert(FileUse {
                    access,
                    reach: Reach::IfThere,
                    path: ShellPath(guesses::from_start(joined(folder, path))),
                    into: None,
                    filter: Filter::default(),
                    best_effort: true,
                });
            }
        }
        if self.uses.len() > MAX_PATHS { Err(TOO_MANY) } else { Ok(()) }
    }
}

/// `text` without the paths that it names only once, and there for a command to read. In
/// `cat .git/HEAD | python -c '...'`, the code is not given that path.
fn without_files_read(text: &str, usages: &[Usage]) -> String {
    let files = usages.iter().flat_map(|usage| &usage.files);
    let read = files.filter(|it| {
        matches!(it.access, Access::Read | Access::MayRead) && it.reach == Reach::Itself
    });
    let mut text = text.to_owned();
    for file in
        read.filter(|it| it.path.text.contains('/') && it.path.known().is_some()).take(MAX_SPARED)
    {
        let word = format!(" {}", file.path.shown());
        if !word.contains(['\'', '"']) && text.matches(word.trim_start()).count() == 1 {
            text = text.replace(&word, " ");
        }
    }
    text
}
