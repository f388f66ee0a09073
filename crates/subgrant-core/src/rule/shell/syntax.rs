//! The simple commands in a line's skeleton, by the shell's grammar.

use std::panic::catch_unwind;

use brush_parser::ast::{
    self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    IoFileRedirectKind, IoFileRedirectTarget as Target, IoRedirect,
};
use brush_parser::{Parser, ParserOptions};

use super::words::{CANNOT_JUDGE, MALFORMED, Word};
use super::{Command, Refusal, zsh};
use crate::Format;

const TO_FILE: Refusal = "it redirects to or from a file";

/// The words that the grammar gives a meaning to, and that the walk below can judge.
pub(super) const KEYWORDS: &[&str] = &[
    "if", "for", "while", "until", "{", "then", "elif", "else", "fi", "in", "do", "done", "}", "!",
    "time",
];

/// Adds the commands of `skeleton`, in which `w7` stands for `words[7]`.
pub(super) fn collect(
    format: Format,
    skeleton: &str,
    words: &[Word],
    found: &mut Vec<Command>,
) -> Result<(), Refusal> {
    let options = ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() };
    let parsed = catch_unwind(|| Parser::new(skeleton.as_bytes(), &options).parse_program().ok());
    let program = parsed.ok().flatten().ok_or(MALFORMED)?;
    let mut walk = Walk { format, words, found };
    program.complete_commands.iter().try_for_each(|list| walk.list(list))
}

struct Walk<'a> {
    format: Format,
    words: &'a [Word],
    found: &'a mut Vec<Command>,
}

impl Walk<'_> {
    fn list(&mut self, list: &CompoundList) -> Result<(), Refusal> {
        for ast::CompoundListItem(chain, _) in &list.0 {
            let others = chain.additional.iter().map(|(AndOr::And(next) | AndOr::Or(next))| next);
            for command in
                [&chain.first].into_iter().chain(others).flat_map(|pipeline| &pipeline.seq)
            {
                match command {
                    ast::Command::Simple(simple) => self.simple(simple)?,
                    ast::Command::Compound(compound, redirects) => {
                        self.compound(compound)?;
                        redirects
                            .iter()
                            .flat_map(|all| &all.0)
                            .try_for_each(|r| self.redirect(r))?;
                    }
                    _ => return Err(CANNOT_JUDGE),
                }
            }
        }
        Ok(())
    }

    fn compound(&mut self, compound: &CompoundCommand) -> Result<(), Refusal> {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0).and_then(|()| self.list(&clause.1.list))
            }
            CompoundCommand::IfClause(clause) => {
                let elses = clause.elses.iter().flatten();
                let elses = elses.flat_map(|branch| branch.condition.iter().chain([&branch.body]));
                [&clause.condition, &clause.then]
                    .into_iter()
                    .chain(elses)
                    .try_for_each(|l| self.list(l))
            }
            CompoundCommand::ForClause(clause)
                if is_scratch(self.format, &self.word(&clause.variable_name).written) =>
            {
                self.list(&clause.body.list)
            }
            CompoundCommand::ForClause(_) => Err("its loop sets a variable that commands may obey"),
            _ => Err(CANNOT_JUDGE),
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) -> Result<(), Refusal> {
        let name = simple.word_or_name.clone().map(Item::Word);
        let before = simple.prefix.iter().flat_map(|prefix| &prefix.0);
        let after = simple.suffix.iter().flat_map(|suffix| &suffix.0);
        let (mut words, mut may_have_ended) = (Vec::new(), false);
        for item in before.chain(&name).chain(after) {
            match item {
                Item::IoRedirect(redirect) => {
                    // To a POSIX shell `a &>/dev/null b` is two commands.
                    may_have_ended |= matches!(redirect, IoRedirect::OutputAndError(..));
                    self.redirect(redirect)?;
                }
                _ if may_have_ended => return Err(CANNOT_JUDGE),
                Item::Word(word) => words.push(self.word(&word.value)),
                Item::ProcessSubstitution(_, subshell) => {
                    self.list(&subshell.list)?;
                    words.push(Word { spreads: true, ..Word::plain("<(...)") });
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
        self.found.push(Command(words));
        Ok(())
    }

    fn redirect(&mut self, redirect: &IoRedirect) -> Result<(), Refusal> {
        let (target, duplicates) = match redirect {
            IoRedirect::HereString(..) | IoRedirect::File(_, _, Target::Fd(_)) => return Ok(()),
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, subshell)) => {
                return self.list(&subshell.list);
            }
            IoRedirect::File(_, kind, Target::Filename(target) | Target::Duplicate(target)) => {
                use IoFileRedirectKind::{DuplicateInput, DuplicateOutput};
                (target, matches!(kind, DuplicateInput | DuplicateOutput))
            }
            IoRedirect::OutputAndError(target, _) => (target, false),
            IoRedirect::HereDocument(..) => return Err(CANNOT_JUDGE),
        };
        let target = self.word(&target.value);
        match target.text.as_bytes() {
            b"/dev/null" | b"/dev/stdout" | b"/dev/stderr" => Ok(()),
            [b'0'..=b'9' | b'-'] if duplicates => Ok(()),
            _ => Err(TO_FILE),
        }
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
