//! The command lines that a program may find among its words, or in its environment.

use super::code::has_code;
use super::listings::FD_ACTIONS;
use super::strings::scripts_in_code;
use crate::rule::shell::argument::{Argument, Form};
use crate::rule::shell::except::PROSE_OPTIONS;
use crate::rule::shell::programs::{self, lists};
use crate::rule::shell::words::{UNKNOWN, Word};
use crate::rule::shell::wrappers::{is_known, program_name};
use crate::rule::shell::{Command, sed};

/// The programs whose phrases are prose or patterns, and the verbs of git's that have such.
const TALKERS: &str = "ack ag gh glab jira logger notify-send say";
const GIT_TALK: &str = "commit grep log merge notes revert show stash tag";
const MORE_PROSE_OPTIONS: &str = "--comment --description --grep --notes --prompt --reason --text";

/// The scripts that `command` may run, as in `PAGER='cat a' git log` and `--to-command='cat a'`.
pub(in crate::rule::shell) fn scripts_among(command: &Command) -> Vec<String> {
    let (assignments, words) = command.split();
    let mut scripts: Vec<String> = assignments.iter().filter_map(as_script).collect();
    let Some((program, rest)) = words.split_first() else { return scripts };
    // A command takes more than one word, and a call takes a string.
    if !rest.iter().any(|word| word.text.contains([' ', '\'', '"'])) {
        return scripts;
    }
    let name = program_name(&program.text);
    let takes_code =
        |at: &usize| words.get(*at..).is_some_and(|own| own.len() > 1 && has_code(own));
    if name == "sed" {
        let programs = rest.iter().flat_map(|word| sed::likely_values(&word.text, &['e']));
        scripts.extend(programs.filter(|text| starts_with_program(text)).map(String::from));
    } else if programs::named(&name).is_some() || lists(TALKERS, &name) || command.calls_function {
        // What these do with their words is known.
    } else if (0..words.len().min(4)).any(|at| takes_code(&at)) {
        scripts.extend(rest.iter().flat_map(|word| scripts_in_code(&word.text)));
    } else {
        let is_prose = |word: &Word| {
            let option = word.text.split('=').next().unwrap_or_default();
            PROSE_OPTIONS.contains(&option) || lists(MORE_PROSE_OPTIONS, option)
        };
        let own = rest.iter().take_while(|word| name != "git" || !lists(GIT_TALK, &word.text));
        let phrases = own.zip(words).filter(|(word, before)| !is_prose(word) && !is_prose(before));
        scripts.extend(phrases.filter_map(|(word, _)| as_script(word)));
    }
    scripts
}

/// The word without a `NAME=` or an option before it, if that reads as a command.
fn as_script(word: &Word) -> Option<String> {
    let (first, _) = word.text.split_once(' ')?;
    let start = match first.rfind('=') {
        Some(at) => at + 1,
        None if first.starts_with('-') => "-O".len(),
        None => 0,
    };
    let text = word.text.get(start..)?.trim_start_matches(['!', '|']);
    starts_with_program(text).then(|| text.into())
}

fn starts_with_program(text: &str) -> bool {
    text.split_once(' ').is_some_and(|(program, _)| is_known(&program_name(program)))
}

/// The command that `fd` runs on what it finds.
pub(in crate::rule::shell) fn run_by_fd(words: &[Word]) -> Option<Vec<Word>> {
    let at = words.iter().position(|word| lists(FD_ACTIONS, &word.text))?;
    let mut inner: Vec<Word> = words.iter().skip(at + 1).map(with_found_name).collect();
    if !words.iter().skip(at).any(|word| word.text.contains('{')) {
        inner.push(Word::unknown());
    }
    Some(inner)
}

/// `word`, with an unknown name in place of each `{}` that `find` or `fd` fills in.
pub(in crate::rule::shell) fn with_found_name(word: &Word) -> Word {
    if !word.text.contains("{}") {
        return word.clone();
    }
    // In a script, single quotes around it would hide that it is not known.
    let text = word.text.replace("'{}'", "{}").replace("{}", &UNKNOWN.to_string());
    let value = Some(Argument { text: text.clone(), form: Form::Variable });
    Word { text, value, ..word.clone() }
}
