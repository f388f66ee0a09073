//! The simple commands in a line's skeleton, by the shell's grammar.

use std::panic::catch_unwind;

use brush_parser::ast::{
    self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    IoFileRedirectKind, IoFileRedirectTarget as Target, IoRedirect,
};
use brush_parser::{Parser, ParserOptions};

use super::files::{Access, STREAMS};
use super::folders::Folders;
use super::line::Redirect;
use super::words::{CANNOT_JUDGE, MALFORMED, Word};
use super::{Command, Line, Refusal, zsh};
use crate::Format;

const ODD_TARGET: Refusal = "it redirects to or from what some shell does not take for a file";

/// The words that the grammar gives a meaning to, and that the walk below can judge.
pub(super) const KEYWORDS: &[&str] = &[
    "if", "for", "while", "until", "{", "then", "elif", "else", "fi", "in", "do", "done", "}", "!",
    "time",
];

/// Adds the commands of `skeleton`, in which `w7` stands for `words[7]`, and gives the folders that
/// they run in.
pub(super) fn collect(
    format: Format,
    skeleton: &str,
    words: &[Word],
    found: &mut Line,
) -> Result<Folders, Refusal> {
    let options = ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() };
    let parsed = catch_unwind(|| Parser::new(skeleton.as_bytes(), &options).parse_program().ok());
    let program = parsed.ok().flatten().ok_or(MALFORMED)?;
    let (mut walk, mut here) =
        (Walk { format, words, found, visited: Folders::Start }, Folders::Start);
    for list in &program.complete_commands {
        here = walk.list(list, &here)?;
    }
    Ok(walk.visited)
}

/// Each step takes the folders that the shell may be in, and gives those that it may be in after.
struct Walk<'a> {
    format: Format,
    words: &'a [Word],
    found: &'a mut Line,
    visited: Folders,
}

/// Where the shell is after a command that succeeded, and after one that failed.
struct Ends {
    passed: Folders,
    failed: Folders,
}

impl Ends {
    fn both(folders: Folders) -> Ends {
        Ends { passed: folders.clone(), failed: folders }
    }

    fn either(&self) -> Folders {
        self.passed.or(&self.failed)
    }
}

impl Walk<'_> {
    fn list(&mut self, list: &CompoundList, start: &Folders) -> Result<Folders, Refusal> {
        let mut here = start.clone();
        for ast::CompoundListItem(chain, separator) in &list.0 {
            let mut ends = self.pipeline(&chain.first, &here)?;
            for next in &chain.additional {
                ends = match next {
                    AndOr::And(next) => {
                        let next = self.pipeline(next, &ends.passed)?;
                        Ends { failed: next.failed.or(&ends.failed), ..next }
                    }
                    AndOr::Or(next) => {
                        let next = self.pipeline(next, &ends.failed)?;
                        Ends { passed: next.passed.or(&ends.passed), ..next }
                    }
                };
            }
            here = match separator {
                ast::SeparatorOperator::Async => ends.either().or(&here),
                ast::SeparatorOperator::Sequence => ends.either(),
            };
        }
        Ok(here)
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline, here: &Folders) -> Result<Ends, Refusal> {
        self.visited = self.visited.or(here);
        let mut ends = Ends::both(here.clone());
        for (at, command) in pipeline.seq.iter().enumerate() {
            ends = match command {
                ast::Command::Simple(simple) => {
                    let mut command = self.simple(simple, here)?;
                    command.is_piped &= at > 0;
                    let passed = here.after(&command);
                    self.found.commands.push(command);
                    Ends { passed, failed: here.clone() }
                }
                ast::Command::Compound(compound, redirects) => {
                    let after = self.compound(compound, here)?;
                    for redirect in redirects.iter().flat_map(|all| &all.0) {
                        self.redirect(redirect, here)?;
                    }
                    Ends::both(after.or(here))
                }
                _ => return Err(CANNOT_JUDGE),
            };
        }
        // Only zsh runs the end of a pipe in the shell itself, and shells differ on `time` too.
        let is_plain = pipeline.seq.len() == 1 && !pipeline.bang && pipeline.timed.is_none();
        Ok(if is_plain { ends } else { Ends::both(ends.either()) })
    }

    fn compound(&mut self, compound: &CompoundCommand, here: &Folders) -> Result<Folders, Refusal> {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list, here),
            CompoundCommand::Subshell(subshell) => {
                self.list(&subshell.list, here).map(|_| here.clone())
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.repeated(&[&clause.0, &clause.1.list], here)
            }
            CompoundCommand::IfClause(clause) => {
                let elses = clause.elses.iter().flatten();
                let elses = elses.flat_map(|branch| branch.condition.iter().chain([&branch.body]));
                let mut here = here.clone();
                for list in [&clause.condition, &clause.then].into_iter().chain(elses) {
                    here = self.list(list, &here)?.or(&here);
                }
                Ok(here)
            }
            CompoundCommand::ForClause(clause)
                if is_scratch(self.format, &self.word(&clause.variable_name).written) =>
            {
                self.repeated(&[&clause.body.list], here)
            }
            CompoundCommand::ForClause(_) => Err("its loop sets a variable that commands may obey"),
            _ => Err(CANNOT_JUDGE),
        }
    }

    /// A loop that moves starts each round somewhere else.
    fn repeated(&mut self, lists: &[&CompoundList], here: &Folders) -> Result<Folders, Refusal> {
        let (start, mut moves) = (self.found.mark(), false);
        for list in lists {
            moves |= self.list(list, here)? != *here;
        }
        if !moves {
            return Ok(here.clone());
        }
        self.found.start_in(&Folders::Unknown, start, self.found.mark());
        self.visited = Folders::Unknown;
        Ok(Folders::Unknown)
    }

    fn simple(&mut self, simple: &ast::SimpleCommand, here: &Folders) -> Result<Command, Refusal> {
        let name = simple.word_or_name.clone().map(Item::Word);
        let before = simple.prefix.iter().flat_map(|prefix| &prefix.0);
        let after = simple.suffix.iter().flat_map(|suffix| &suffix.0);
        let (mut words, mut may_have_ended, mut keeps_input) = (Vec::new(), false, true);
        for item in before.chain(&name).chain(after) {
            match item {
                Item::IoRedirect(redirect) => {
                    // To a POSIX shell `a &>/dev/null b` is two commands.
                    may_have_ended |= matches!(redirect, IoRedirect::OutputAndError(..));
                    keeps_input &= matches!(
                        redirect,
                        IoRedirect::File(Some(1..), ..)
                            | IoRedirect::File(None, IoFileRedirectKind::Write, _)
                    );
                    self.redirect(redirect, here)?;
                }
                _ if may_have_ended => return Err(CANNOT_JUDGE),
                Item::Word(word) => words.push(self.word(&word.value)),
                Item::ProcessSubstitution(_, subshell) => {
                    self.list(&subshell.list, here)?;
                    words.push(Word { spreads: true, ..Word::plain(Word::PIPE) });
                }
                Item::AssignmentWord(..) => return Err(CANNOT_JUDGE),
            }
        }
        let opens_syntax = |word: &Word| {
            matches!(word.written.as_str(), "case" | "coproc" | "function" | "select" | "[[")
        };
        if words.first().is_none_or(opens_syntax) {
            return Err(CANNOT_JUDGE);
        }
        if self.format >= Format::Two {
            zsh::command(&words)?;
        }
        Ok(Command { words, folders: here.clone(), is_piped: keeps_input, calls_function: false })
    }

    fn redirect(&mut self, redirect: &IoRedirect, here: &Folders) -> Result<(), Refusal> {
        use IoFileRedirectKind::{DuplicateInput, DuplicateOutput, Read, ReadAndWrite};
        let (target, kind) = match redirect {
            IoRedirect::HereString(..) | IoRedirect::File(_, _, Target::Fd(_)) => return Ok(()),
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, subshell)) => {
                return self.list(&subshell.list, here).map(drop);
            }
            IoRedirect::File(_, kind, Target::Filename(target) | Target::Duplicate(target)) => {
                (target, Some(kind))
            }
            IoRedirect::OutputAndError(target, _) => (target, None),
            IoRedirect::HereDocument(..) => return Err(CANNOT_JUDGE),
        };
        let target = self.word(&target.value);
        let is_descriptor = matches!(kind, Some(DuplicateInput | DuplicateOutput))
            && matches!(target.text.as_bytes(), [b'0'..=b'9' | b'-']);
        if is_descriptor || STREAMS.contains(&target.text.as_str()) {
            return Ok(());
        }
        // Bash opens a socket for `/dev/tcp`. To zsh, `>!a` writes `a`, and `<1-9>` is a wildcard.
        let is_range = target.text.trim_matches(|letter: char| letter.is_ascii_digit()) == "-";
        if is_range || ["!", "/dev/tcp/", "/dev/udp/"].iter().any(|it| target.text.starts_with(it))
        {
            return Err(ODD_TARGET);
        }
        let accesses: &[Access] = match kind {
            Some(Read | DuplicateInput) => &[Access::Read],
            Some(ReadAndWrite) => &[Access::Read, Access::Write],
            _ => &[Access::Write],
        };
        for access in accesses.iter().copied() {
            self.found.redirects.push(Redirect {
                access,
                target: target.clone(),
                folders: here.clone(),
            });
        }
        Ok(())
    }

    fn word(&self, token: &str) -> Word {
        let place = token.strip_prefix('w').and_then(|digits| digits.parse::<usize>().ok());
        place.and_then(|at| self.words.get(at)).cloned().unwrap_or_else(|| Word::plain(token))
    }
}

/// Whether a loop may set the variable. `for PATH in /tmp` would choose what `ls` is.
fn is_scratch(format: Format, name: &str) -> bool {
    let is_letter = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    let is_obeyed = matches!(name, "path" | "cdpath" | "fpath" | "module_path")
        || name.ends_with("_proxy")
        || name.starts_with("npm_config_")
        || format >= Format::Two && zsh::obeys(name);
    name.bytes().all(is_letter) && !is_obeyed
}
