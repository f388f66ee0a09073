//! What `find` lists, removes and hands to another command.

use super::Usage;
use crate::reason::quoted;
use crate::rule::shell::argument::Argument;
use crate::rule::shell::files::{Access, Reach};
use crate::rule::shell::filter::Filter;
use crate::rule::shell::programs::{self, Effect, lists};
use crate::rule::shell::wrappers::{FIND_ACTIONS, is_shell, program_name};

impl Usage {
    pub(super) fn add_find(&mut self, words: &[Argument]) {
        let is_early = |word: &&Argument| self.best_effort && lists("-H -L -P", &word.text);
        let words = words.get(words.iter().take_while(is_early).count()..).unwrap_or_default();
        let is_test = |word: &Argument| word.text.starts_with('-') || lists("! (", &word.text);
        let (roots, tests) = words.split_at(words.iter().position(is_test).unwrap_or(words.len()));
        let here = [Argument::literal(".")];
        let roots = if roots.is_empty() { &here } else { roots };
        if roots.iter().any(Argument::may_hide_option) {
            self.act("a word may turn into an option, so start it with `./`");
        }
        if !self.best_effort || roots.iter().all(|root| root.paths().is_some()) {
            self.add(Access::Read, Reach::Itself, roots);
        }
        let (mut rest, mut is_first_action) = (tests.iter(), true);
        while let Some(word) = rest.next() {
            // An earlier action's words could pass for tests, so only the first is narrowed.
            let before = tests.get(..tests.len() - rest.len() - 1).filter(|_| is_first_action);
            let filter = || Filter::of_find(before.unwrap_or_default());
            match word.known().unwrap_or("?") {
                flag if lists(programs::FIND_FLAGS, flag) => {}
                option if programs::is_find_option(option) => {
                    if !rest.next().is_some_and(Argument::is_one_word) {
                        let why = format!("the value of `{option}` needs quotes");
                        self.give_up(Effect::Careful, &why);
                    }
                }
                // What is empty holds nothing to lose.
                "-delete" if self.best_effort && before.is_some_and(takes_only_empty) => {}
                "-delete" => self.add_filtered(Access::Write, Reach::Below, roots, &filter()),
                action
                    if action == "-exec" || self.best_effort && FIND_ACTIONS.contains(&action) =>
                {
                    self.act("`-exec` starts a program");
                    let inner = rest.by_ref().take_while(|word| !lists("; +", &word.text));
                    let inner: Vec<Argument> = inner.cloned().collect();
                    // What a script does to its arguments is told from its own commands.
                    let is_script =
                        inner.first().is_some_and(|it| is_shell(&program_name(&it.text)));
                    let found = if self.best_effort && is_script {
                        self.add_printed(roots, &filter());
                        Vec::new()
                    } else {
                        self.add_run_by_find(&inner)
                    };
                    for (access, reach, takes_folders) in found {
                        self.add_filtered(
                            access,
                            reach,
                            roots,
                            &Filter { takes_folders, ..filter() },
                        );
                    }
                    is_first_action = false;
                }
                _ => {
                    let why = format!("{} is not an option that we know", quoted(&word.shown()));
                    self.give_up(Effect::Careful, &why);
                    if !self.best_effort {
                        return;
                    }
                }
            }
        }
        if is_first_action {
            // With no action, `-name a -o -name b` prints both, as if it stood in brackets.
            let bracketed = [&[Argument::literal("(")], tests, &[Argument::literal(")")]].concat();
            let is_choice = tests.iter().any(|word| lists("-o -or", &word.text))
                && !tests.iter().any(|word| lists("( -print -print0", &word.text));
            let filter = Filter::of_find(if is_choice { &bracketed } else { tests });
            self.add_printed(roots, &filter);
        }
    }

    /// Gives what the command does to `{}`, which is anything below the roots, links too, and
    /// whether it goes on into a folder that it is given.
    fn add_run_by_find(&mut self, inner: &[Argument]) -> Vec<(Access, Reach, bool)> {
        let is_nested = inner.iter().any(|word| FIND_ACTIONS.contains(&word.text.as_str()));
        if is_nested || inner.iter().any(|word| word.text != "{}" && word.text.contains("{}")) {
            self.give_up(Effect::Careful, "`{}` is part of a longer word");
            return vec![(Access::Read, Reach::ThroughLinks, false)];
        }
        let start = self.files.len();
        self.add_command(inner, false);
        let mut accesses = Vec::new();
        for named in self.files.split_off(start) {
            let goes_on =
                named.reach != Reach::Itself || named.access.is_guess() && !self.best_effort;
            if named.into.as_ref().is_some_and(|into| into.text == "{}") {
                accesses.push((Access::Write, Reach::Below, true));
            } else if named.path.text != "{}" {
                self.files.push(named);
            } else if let Some(into) = named.into {
                self.add(Access::Write, Reach::Below, &[into]);
            } else if matches!(named.access, Access::Write | Access::MayWrite) {
                accesses.push((Access::Write, Reach::Below, goes_on));
            } else {
                accesses.push((Access::Read, Reach::ThroughLinks, goes_on));
            }
        }
        accesses
    }
}

fn takes_only_empty(tests: &[Argument]) -> bool {
    let is_plain = |word: &Argument| lists("-depth -empty -type d", &word.text);
    tests.iter().all(is_plain)
        && ["-empty", "d"].iter().all(|it| tests.iter().any(|word| word.text == *it))
}
