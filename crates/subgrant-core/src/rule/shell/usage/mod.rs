//! What one command does: whether it only reads, and which files its words name.

mod builtins;
mod find;
mod git;
mod search;

use self::builtins::{only_compares, prints_only_text};
use super::argument::{Argument, Form};
use super::files::{Access, Reach};
use super::filter::Filter;
use super::folders::Folders;
use super::options::{Sorted, Takes};
use super::programs::{self, Effect, Operands, Program, lists};
use super::words::UNKNOWN;
use super::wrappers::program_name;
use super::{Command, guesses, sed};
use crate::reason::quoted;
use crate::rule::MAX_PATTERN_BYTES;

const TARGET: &str = "--target-directory";

const KEEP_WHAT_IS_THERE: &str = "it is already there, and `cp -n` leaves it as it is";

pub(super) struct Usage {
    /// Why `@read-only` does not admit it, as a clause. None if it does.
    pub(super) acts: Option<String>,
    pub(super) files: Vec<Named>,
    /// Why it may touch more files than those, and in which way.
    pub(super) unclear: Vec<(Access, String)>,
    /// Where its relative paths start.
    pub(super) folders: Folders,
    /// The files whose names it prints, for another command to work on.
    pub(super) printed: Vec<Named>,
    best_effort: bool,
}

/// A word that names a file.
#[derive(Clone)]
pub(super) struct Named {
    pub(super) access: Access,
    pub(super) reach: Reach,
    pub(super) path: Argument,
    /// Where it is copied or moved to. It is then that place which is written.
    pub(super) into: Option<Argument>,
    pub(super) filter: Filter,
}

impl Named {
    pub(super) fn new(access: Access, reach: Reach, path: &Argument) -> Named {
        Named { access, reach, path: path.clone(), into: None, filter: Filter::default() }
    }

    pub(super) fn filtered(self, filter: &Filter) -> Named {
        Named { filter: filter.clone(), ..self }
    }

    /// The same, with what a denial says of the way forward.
    pub(super) fn hinted(self, hint: &'static str) -> Named {
        Named { filter: Filter { hint: Some(hint), ..self.filter }, ..self }
    }

    /// The same, but only if the path is a folder's: `a/.` is on the disk only then.
    fn if_folder(self) -> Named {
        let path = Argument::literal(&format!("{}/.", self.path.text));
        Named { path, reach: Reach::IfThere, ..self }
    }
}

impl Usage {
    pub(super) fn of(command: &Command, best_effort: bool) -> Usage {
        let (assignments, words) = command.split();
        let ((files, unclear, printed), folders) = (Default::default(), command.folders.clone());
        let mut usage = Usage { acts: None, files, unclear, folders, printed, best_effort };
        if !assignments.is_empty() {
            usage.act("it sets a variable");
            let assignments: Vec<Argument> = assignments.iter().map(Argument::of).collect();
            usage.mention(&assignments);
            usage.files.extend(guesses::planted_by_variables(&assignments).filter(|_| best_effort));
        }
        let words: Vec<Argument> = words.iter().map(Argument::of).collect();
        usage.add_command(&words, command.is_piped);
        usage
    }

    fn act(&mut self, why: &str) {
        self.acts.get_or_insert_with(|| why.into());
    }

    fn add(&mut self, access: Access, reach: Reach, paths: &[Argument]) {
        self.add_filtered(access, reach, paths, &Filter::default());
    }

    fn add_filtered(&mut self, access: Access, reach: Reach, paths: &[Argument], filter: &Filter) {
        if access == Access::Write && !paths.is_empty() {
            self.act("it writes a file");
        }
        self.files.extend(paths.iter().map(|it| Named::new(access, reach, it).filtered(filter)));
    }

    fn mention(&mut self, words: &[Argument]) {
        self.add(Access::Mention, Reach::Itself, words);
    }

    fn give_up(&mut self, effect: Effect, why: &str) {
        self.unclear.push((Access::Read, why.into()));
        if effect != Effect::Harmless {
            self.unclear.push((Access::Write, why.into()));
            self.act(why);
        }
    }

    fn add_command(&mut self, words: &[Argument], is_piped: bool) {
        let Some((first, rest)) = words.split_first() else { return };
        let name = program_name(&first.text);
        let is_copy =
            self.best_effort && name == "install" && !rest.iter().any(|it| it.text == "-d");
        let program = programs::named(if is_copy { "cp" } else { &name });
        if first.known() != Some(&name) || program.is_none() && name != "git" {
            self.act("it is not on that list");
        }
        match program {
            Some(program) => {
                let start = self.files.len();
                self.add_program(program, &name, rest, is_piped);
                if self.best_effort && lists(guesses::NAMES_ONLY, &name) {
                    let files = self.files.split_off(start).into_iter();
                    let known = files.filter(|it| it.path.known().is_some_and(|path| path != "{}"));
                    let never_opens = lists(guesses::NEVER_OPEN, &name);
                    self.files
                        .extend(known.map(|it| if never_opens { it.if_folder() } else { it }));
                }
            }
            None if name == "git" => self.add_git(rest),
            None if self.best_effort => {
                if lists("fd fdfind", &name) {
                    self.printed.extend(guesses::found_by_fd(rest));
                }
                self.files.extend(guesses::files_of_unknown(first, rest));
            }
            None if first.text.contains('/') => self.mention(words),
            None => self.mention(rest),
        }
    }

    fn add_program(&mut self, program: &Program, name: &str, words: &[Argument], is_piped: bool) {
        match program.operands {
            Operands::Text => return,
            Operands::Printf if prints_only_text(words) => return,
            Operands::Test if only_compares(name, words) => return,
            Operands::Printf | Operands::Test => return self.act("a shell may evaluate its words"),
            Operands::Find => return self.add_find(words),
            _ => {}
        }
        let mut sorted = self.sort(program, words);
        if let Some(why) = &sorted.unclear {
            self.give_up(program.effect, why);
            // jq has no option that writes a file.
            if program.operands == Operands::Jq {
                self.unclear.pop();
            }
        }
        let has = |flags| sorted.has(flags) || self.best_effort && sorted.may_have(flags);
        let reach = if has(program.following) {
            Reach::ThroughLinks
        } else if has(program.recursive) {
            Reach::Below
        } else {
            Reach::Itself
        };
        // After `-t`, the destination comes first.
        if matches!(program.operands, Operands::Copied | Operands::Moved)
            && (sorted.has_unknown_flag('t') || sorted.unknown.iter().any(|it| it == TARGET))
            && !sorted.operands.is_empty()
        {
            sorted.operands.rotate_left(1);
        }
        if self.best_effort {
            guesses::complete_operands(program, &mut sorted);
        }
        let (operands, here) = (sorted.operands.as_slice(), [Argument::literal(".")]);
        if name == "ls" && sorted.has("-aA --all --almost-all") {
            let hidden =
                Argument { text: String::new(), form: Form::Matches(vec![format!(".{UNKNOWN}")]) };
            self.printed.push(Named::new(Access::Read, Reach::Itself, &hidden));
        }
        if name == "ls" && operands.is_empty() && !sorted.has("-l") {
            self.printed.push(Named::new(Access::Read, Reach::Itself, &Argument::glob("*")));
        }
        // What git ignores is mostly hidden.
        if lists("cat head tail", name) && operands.iter().any(|it| it.text == ".gitignore") {
            self.printed.push(Named::new(Access::Read, Reach::Itself, &Argument::glob(".??*")));
        }
        // Through a link, its target can be changed.
        if name == "ln" {
            self.mention(operands);
        }
        match program.operands {
            Operands::Read => self.add(Access::Read, reach, operands),
            Operands::Listed if operands.is_empty() => self.add(Access::Read, reach, &here),
            Operands::Listed => self.add(Access::Read, reach, operands),
            Operands::Compared => self.add(Access::Read, Reach::ThroughLinks, operands),
            Operands::ReadThenWritten => {
                // On BSD, `uniq a -c` writes the file `-c`.
                if !operands.is_empty()
                    && words
                        .iter()
                        .skip_while(|it| it.text.starts_with('-'))
                        .any(|it| it.text.starts_with('-'))
                {
                    self.give_up(program.effect, "an option stands after an operand");
                }
                self.add(Access::Read, reach, operands.get(..1).unwrap_or_default());
                let is_one = operands.first().is_some_and(Argument::is_one_word);
                self.add(
                    Access::Write,
                    reach,
                    operands.get(usize::from(is_one)..).unwrap_or_default(),
                );
            }
            Operands::Grep | Operands::Ripgrep => {
                self.add_search(program, &sorted, reach, is_piped)
            }
            Operands::Sed => self.add_sed(&sorted),
            Operands::Jq => {
                let files = self.after_text(program, operands);
                let loads = |text: &str| {
                    ["import", "include", "modulemeta"].iter().any(|w| text.contains(w))
                };
                if operands.first().is_some_and(|filter| filter.known().is_none_or(loads)) {
                    self.unclear.push((Access::Read, "its filter may load a file".into()));
                }
                self.add(Access::Read, reach, files);
            }
            // An empty folder holds no settings.
            Operands::Written
                if self.best_effort
                    && name == "mkdir"
                    && matches!(operands, [only] if only.known() == Some(".claude")) => {}
            Operands::Changed
                if self.best_effort
                    && name == "chmod"
                    && guesses::only_hides(operands)
                    && reach == Reach::Itself => {}
            Operands::Written => self.add(Access::Write, reach, operands),
            Operands::Changed => {
                let files = self.after_text(program, operands);
                self.add(Access::Write, reach, files);
            }
            Operands::Copied => match operands {
                // A first `.env` holds no secret, and replaces none.
                [source, target]
                    if self.best_effort
                        && name == "cp"
                        && sorted.unknown.is_empty()
                        && guesses::is_from_template(source, target) =>
                {
                    self.add(Access::Read, Reach::Itself, std::slice::from_ref(source));
                    let replaced = Named::new(Access::Write, Reach::IfThere, target);
                    let keeps = sorted.has("-n") && !sorted.has("-fi --force");
                    self.files.extend((!keeps).then(|| replaced.hinted(KEEP_WHAT_IS_THERE)));
                }
                _ => self.add_copy(reach, operands),
            },
            Operands::Moved => {
                self.add_copy(Reach::Below, operands);
                self.add(
                    Access::Write,
                    Reach::Below,
                    operands.split_last().map_or(&[], |(_, all)| all),
                );
            }
            // These are dealt with above, or are git's.
            Operands::Text
            | Operands::Printf
            | Operands::Test
            | Operands::Find
            | Operands::GitNames
            | Operands::GitList
            | Operands::GitLog
            | Operands::GitContents => {}
        }
    }

    /// Sorts the words, and notes the files that options name.
    fn sort(&mut self, program: &Program, words: &[Argument]) -> Sorted {
        let sorted = Sorted::of(program, words);
        let before_dashes = sorted.before_dashes.unwrap_or(usize::MAX);
        let may_hide = sorted.operands.iter().take(before_dashes).any(Argument::may_hide_option);
        match program.effect {
            Effect::Writes => self.act("it is not on that list"),
            Effect::Careful if may_hide => {
                self.act("a word may turn into an option, so start it with `./`")
            }
            Effect::Careful | Effect::Harmless => {}
        }
        for option in &sorted.values {
            let value = std::slice::from_ref(&option.value);
            match option.takes {
                Takes::FileToRead => self.add(Access::Read, Reach::Itself, value),
                Takes::FileToWrite => self.add(Access::Write, Reach::Itself, value),
                // On BSD, `head a -n .env` reads `.env`.
                Takes::Text if option.is_late && program.operands == Operands::Read => {
                    self.mention(value)
                }
                Takes::Text | Takes::Nothing => {}
            }
        }
        sorted
    }

    /// The operands after a first one that is text.
    fn after_text<'a>(&mut self, program: &Program, operands: &'a [Argument]) -> &'a [Argument] {
        let Some((text, files)) = operands.split_first() else { return &[] };
        if !text.is_one_word() {
            self.give_up(
                program.effect,
                &format!("{} may be several words, so quote it", quoted(&text.shown())),
            );
        }
        files
    }

    fn add_sed(&mut self, sorted: &Sorted) {
        let edits = sorted.has("-i --in-place") || sorted.has_unknown_flag('i');
        let mut files = sorted.operands.as_slice();
        // On BSD, `-i` takes a suffix, which is mostly empty.
        if edits && files.first().is_some_and(|suffix| suffix.known() == Some("")) {
            files = files.get(1..).unwrap_or_default();
        }
        let mut scripts: Vec<&Argument> = sorted.values.iter().map(|it| &it.value).collect();
        if scripts.is_empty()
            && let Some((script, rest)) = files.split_first()
        {
            (scripts, files) = (vec![script], rest);
        }
        // A variable in a script is most likely text to look for, or to put in.
        let only_edits = |script: &&Argument| match script.known() {
            Some(text) => sed::only_edits(text),
            None => self.best_effort && sed::only_edits(&script.text.replace(UNKNOWN, "1")),
        };
        if !scripts.iter().all(only_edits) {
            self.give_up(Effect::Careful, "its script may reach a file or a program");
        }
        self.add(Access::Read, Reach::Itself, files);
        if edits {
            self.act("it writes a file");
            self.add(Access::Write, Reach::Itself, files);
        }
    }

    fn add_copy(&mut self, reach: Reach, operands: &[Argument]) {
        let Some((target, sources)) = operands.split_last() else { return };
        if self.best_effort && !sources.is_empty() && matches!(target.form, Form::Matches(_)) {
            self.add(Access::Read, reach, sources);
            self.files.push(Named::new(Access::MayWrite, Reach::Itself, target));
        }
        if sources.is_empty() || !target.is_one_word() || target.text.len() > MAX_PATTERN_BYTES {
            return self.give_up(Effect::Writes, "its last word is not one plain destination");
        }
        self.add(Access::Read, reach, sources);
        for path in sources {
            let into = Some(target.clone());
            self.files.push(Named { into, ..Named::new(Access::Write, reach, path) });
        }
    }
}
