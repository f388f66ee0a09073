//! What loads beside `shell`, but does not do what it seems to.

use super::ShellCommands;
use super::except::Shape;
use crate::reason::quoted;
use crate::rule::{Doubt, Key};

/// Programs whose arguments are another command.
const RUN_OTHERS: &[&str] = &["env", "nice", "nohup", "sudo", "time", "timeout", "xargs"];

impl ShellCommands {
    pub(in crate::rule) fn doubts(&self) -> Vec<Doubt> {
        let mut found = Vec::new();
        for pattern in &self.written {
            let shown = quoted(pattern);
            if let Some(command) = pattern.strip_prefix('!') {
                let command = quoted(command.trim());
                let message = format!("{shown} excludes nothing: list {command} in `except`");
                found.push(Doubt::binds_nothing(Key::Shell, message));
            } else if pattern.starts_with('@') && pattern != super::READ_ONLY {
                let message =
                    format!("{shown} is no built-in list: the only one is \"@read-only\"");
                found.push(Doubt::binds_nothing(Key::Shell, message));
            }
            found.extend(colon_star(Key::Shell, pattern));
            found.extend(star_before_word(pattern));
        }
        for exception in &self.except {
            let shown = quoted(&exception.written);
            let message = match exception.shape() {
                Shape::Command { .. } => {
                    found.extend(colon_star(Key::Except, &exception.written));
                    continue;
                }
                Shape::Word(_) => format!(
                    "{shown} looks like a file's glob, and beside `shell` it only matches words as \
                     they are written: except it on the scope that `reads` names"
                ),
                Shape::Text(_) => format!(
                    "{shown} is not one plain command, so it matches only that very text: list each \
                     command apart, without `$` or redirects"
                ),
            };
            found.push(Doubt::binds_nothing(Key::Except, message));
        }
        found
    }
}

/// Claude Code's settings write `git stash:*` for what is `git stash *` here.
fn colon_star(key: Key, pattern: &str) -> Option<Doubt> {
    let command = pattern.strip_suffix(":*")?;
    // The names of scripts and tasks do hold colons, as in `npm run test:*`.
    let mut before = command.split_whitespace().rev().skip(1);
    let names_task = before.next().is_some_and(|word| {
        matches!(
            word,
            "run" | "run-script" | "rake" | "rails" | "artisan" | "task" | "gradle" | "./gradlew"
        )
    });
    if names_task {
        return None;
    }
    let (shown, meant) = (quoted(pattern), quoted(&format!("{command} *")));
    let message =
        format!("{shown} matches only a word with a colon in it: for any arguments, write {meant}");
    Some(Doubt::binds_nothing(key, message))
}

/// In `git -C * log *`, the first `*` can hold another subcommand, and `log` be its argument.
fn star_before_word(pattern: &str) -> Option<Doubt> {
    let words: Vec<&str> = pattern.split_whitespace().collect();
    let (before, after) = words.split_at(words.iter().position(|word| *word == "*")?);
    let is_wrapper = before.first().is_none_or(|name| RUN_OTHERS.contains(name));
    // Once a subcommand is named, the `*` can only hold more of its arguments.
    let mut named = before.iter().skip(1);
    let is_open =
        is_wrapper || named.all(|word| word.starts_with('-')) && before.first() != Some(&"[");
    let is_command = |word: &&&str| word.starts_with(|letter: char| letter.is_ascii_alphabetic());
    let word = after.iter().skip(1).find(is_command).filter(|_| is_open)?;
    let advice = match before.first() {
        Some(&("env" | "nice" | "time" | "timeout" | "xargs")) => {
            "list the command alone, as this wrapper needs no pattern"
        }
        _ => "write `**` for exactly one word",
    };
    let message = format!(
        "{} admits more than it seems to: a lone `*` is any number of words, so another command can \
         stand before `{word}`: {advice}",
        quoted(pattern)
    );
    Some(Doubt { code: "admits_more", key: Key::Shell, message })
}
