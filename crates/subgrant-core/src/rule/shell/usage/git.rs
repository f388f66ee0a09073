//! Whether a command of git's only reads, and which files it prints.

use super::{Named, Usage};
use crate::rule::shell::argument::Argument;
use crate::rule::shell::files::{Access, Reach};
use crate::rule::shell::filter::{Filter, Searcher};
use crate::rule::shell::folders::Folders;
use crate::rule::shell::guesses::{self, left_out_by_git};
use crate::rule::shell::options::Sorted;
use crate::rule::shell::programs::{self, Operands, lists};
use crate::rule::shell::words::UNKNOWN;

impl Usage {
    pub(super) fn add_git(&mut self, words: &[Argument]) {
        let mut rest = words;
        loop {
            match rest {
                [flag, after @ ..]
                    if matches!(flag.known(), Some("--no-pager" | "--no-optional-locks")) =>
                {
                    rest = after
                }
                [option, folder, after @ ..]
                    if option.known() == Some("-C") && folder.is_one_word() =>
                {
                    self.folders =
                        folder.known().map_or(Folders::Unknown, |it| self.folders.enter(it));
                    rest = after;
                }
                [option, setting, after @ ..]
                    if option.known() == Some("-c") && setting.is_one_word() =>
                {
                    self.act("`-c` can make git start a program");
                    let pair = setting.text.split_once('=').filter(|_| self.best_effort);
                    self.files.extend(pair.and_then(|(key, value)| guesses::planted(key, value)));
                    rest = after;
                }
                [option, after @ ..] if self.best_effort && option.text.starts_with('-') => {
                    let key = option
                        .text
                        .strip_prefix("--config-env=")
                        .and_then(|it| it.split('=').next());
                    self.files.extend(key.and_then(|key| guesses::planted(key, "$")));
                    let count =
                        usize::from(lists("--git-dir --namespace --work-tree", &option.text));
                    let (own, after) = rest.split_at((1 + count).min(1 + after.len()));
                    let named = own.iter().filter(|word| !word.text.ends_with(".git"));
                    self.mention(&Vec::from_iter(named.cloned()));
                    rest = after;
                }
                _ => break,
            }
        }
        let verb = rest.first().and_then(Argument::known).unwrap_or_default();
        let Some(program) = programs::of_git(verb) else {
            self.act("it is not on that list");
            return self.mention_to_git(verb, rest);
        };
        let sorted = self.sort(program, rest.get(1..).unwrap_or_default());
        if let Some(why) = &sorted.unclear {
            self.act(why);
        }
        let prints_no_file = program.operands == Operands::GitLog
            && sorted.unclear.is_none()
            && !sorted.has(program.recursive)
            && !sorted.has("-GS --check");
        if !(self.best_effort && prints_no_file) {
            let words = if sorted.unclear.is_some() { rest } else { &sorted.operands };
            self.mention_to_git(verb, words);
        }
        if verb == "ls-files" {
            let (globs, folders): (Vec<_>, Vec<_>) =
                sorted.operands.iter().cloned().partition(|it| it.text.contains(['*', UNKNOWN]));
            let reads_ignored = sorted.has("-o --others")
                && (!sorted.has("--exclude-standard") || !sorted.unknown.is_empty());
            let only = if folders.is_empty() { globs.as_slice() } else { &[] };
            self.add_printed(
                if globs.is_empty() { &folders } else { &[] },
                &Filter::of_git_list(only, reads_ignored),
            );
        }
        if verb == "grep" && sorted.has("-l") && sorted.before_dashes.is_none() {
            let needles = Filter::of_grep(&sorted).needles;
            let folders = sorted.operands.get(1..).unwrap_or_default();
            // Like ripgrep, it skips links.
            let (searcher, hint) = (Some(Searcher::Ripgrep), Some("name the folders to search"));
            self.add_printed(
                folders,
                &Filter { needles, searcher, hint, ..Filter::of_git_list(&[], false) },
            );
            for listed in &mut self.printed {
                listed.access = Access::Write;
            }
        }
        if rest.iter().any(may_check_signature) {
            self.act("its format may start a program");
        }
        match program.operands {
            Operands::GitList if !sorted.operands.is_empty() => {
                self.act("an operand may change the repository")
            }
            Operands::GitLog if prints_no_file => {}
            Operands::GitLog | Operands::GitContents => self.add_tracked(verb, &sorted),
            _ => {}
        }
    }

    /// Under `best_effort`, git is known to leave alone the files that some of its verbs are given.
    fn mention_to_git(&mut self, verb: &str, words: &[Argument]) {
        let has = |flags| words.iter().any(|word| lists(flags, &word.text));
        let is_index_only = lists("check-ignore ls-files reset status", verb)
            || verb == "rm" && has("--cached")
            || verb == "restore" && has("-S --staged") && !has("-W --worktree");
        if self.best_effort && is_index_only {
            return;
        }
        if self.best_effort {
            self.files.extend(guesses::reached_by_git(verb, words.get(1..).unwrap_or_default()));
        }
        let only_reads = lists("add blame commit diff grep log show", verb);
        let words =
            if self.best_effort { guesses::possible_paths(words) } else { words.iter().collect() };
        for word in words.into_iter().filter(|word| left_out_by_git(word).is_none()) {
            let is_read = self.best_effort && only_reads && !word.text.starts_with("--output");
            let access = if is_read { Access::MayRead } else { Access::Mention };
            let matched = guesses::matched_by_git(word).filter(|_| self.best_effort);
            self.add(access, Reach::Itself, matched.as_slice());
            self.files.push(Named::new(access, Reach::Itself, word));
        }
    }

    fn add_tracked(&mut self, verb: &str, sorted: &Sorted) {
        let is_summary =
            sorted.has("-s --name-only --name-status --no-patch --numstat --shortstat --stat");
        if self.best_effort && verb != "grep" && is_summary && !sorted.has("-puU --patch") {
            return;
        }
        // With two paths, git compares them even outside a repository.
        if verb == "diff"
            && (sorted.operands.len() == 2 || !sorted.operands.iter().all(Argument::is_one_word))
            && !(self.best_effort && sorted.before_dashes.is_some() && sorted.unknown.is_empty())
        {
            self.add(Access::Read, Reach::Below, &sorted.operands);
        }
        let (revisions, paths) =
            sorted.operands.split_at(sorted.before_dashes.unwrap_or(sorted.operands.len()));
        let is_plain = |path: &Argument| {
            path.known().is_some_and(|it| !it.contains([':', '*', '?', '[', '\\']))
        };
        // A revision may be a file's contents, as `HEAD:.env` is, and paths do not narrow that.
        let is_narrowed = !paths.is_empty()
            && paths.iter().all(is_plain)
            && (verb == "log" || revisions.iter().all(|it| it.known() == Some("HEAD")))
            && sorted.unclear.is_none()
            && !sorted.has("--follow");
        let here = [Argument::literal(".")];
        if !self.best_effort {
            return match is_narrowed {
                true => self.add(Access::Read, Reach::Tracked, paths),
                false => self.add(Access::Read, Reach::Repository, &here),
            };
        }
        let mut filter = Filter::by(Searcher::Git);
        let (left_out, paths): (Vec<_>, Vec<_>) =
            paths.iter().cloned().partition(|path| left_out_by_git(path).is_some());
        for glob in left_out.iter().filter_map(left_out_by_git) {
            filter.skip(glob);
        }
        if verb == "grep" {
            // These make it search what git does not track.
            let is_any = sorted.unknown.iter().any(|it| lists("--no-index --untracked", it));
            let roots = if paths.is_empty() { &here } else { paths.as_slice() };
            let reach = if is_any { Reach::Below } else { Reach::Tracked };
            return self.add_filtered(Access::Read, reach, roots, &filter);
        }
        // Git prints changes too often to have a large index read each time. So only the top folder
        // is looked at, and only if no path or `REVISION:FILE` narrows what is printed.
        let names_file = |word: &Argument| word.text.contains(':') || verb == "blame";
        let is_whole = paths.is_empty() || paths.iter().any(|path| lists(". ./ :/ \0", &path.text));
        if is_whole && !revisions.iter().any(names_file) {
            filter.max_depth = Some(1);
            self.add_filtered(Access::Read, Reach::Repository, &here, &filter);
        }
    }
}

/// Whether a word may be a format of git's that starts gpg, as `%GG` and `%+G?` do.
fn may_check_signature(word: &Argument) -> bool {
    let mut placeholders = word.text.split('%').skip(1);
    placeholders.any(|rest| rest.trim_start_matches(['+', '-', ' ']).starts_with('G'))
        || word.text.starts_with("--") && word.known().is_none()
}
