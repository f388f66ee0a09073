//! A `shell` rule that takes each command that was seen to its program and sub-command.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use subgrant::Value;
use subgrant_core::rule::{Key, PathStep, READ_ONLY, ShellPath, argv_line, shell_effects};

use super::{Note, Rule, is_whole, keyed, passes};
use crate::learn::guess::words::{
    HAVE_SUBCOMMANDS, HAVE_TWO_LEVELS, INTERPRETERS, ONLY_AS_SEEN, RISKY_SUBCOMMANDS,
    TAKE_OPERANDS, WRAPPERS, WRITE_FILES, Words,
};
use crate::learn::seen::SeenField;

/// The longest command that is listed as it was seen. A longer one is not likely to come again.
const MAX_EXACT_BYTES: usize = 120;

/// The scope whose rule judges the files that command lines write.
pub(in crate::learn) const WRITES_SCOPE: &str = "shell:writes";

pub(in crate::learn) fn rule(name: &str, seen: &SeenField) -> Rule {
    let argvs: Vec<String> = seen.lists.values().filter_map(|list| argv_line(name, list)).collect();
    let mut lines: Vec<&str> = argvs.iter().map(String::as_str).collect();
    if lines.is_empty() {
        lines.extend(seen.texts());
    }
    let shell = |patterns: Value| keyed(Key::Shell, patterns);
    let read_only = shell(READ_ONLY.into());
    let cwds: BTreeSet<&PathBuf> = seen.each().flat_map(|seen| &seen.cwds).flatten().collect();

    let (mut patterns, mut writes) = (BTreeSet::new(), None::<BTreeSet<PathBuf>>);
    for (commands, written) in lines.into_iter().filter_map(shell_effects) {
        for path in &written {
            let folders = cwds.iter().filter_map(|cwd| place_to_write(path, cwd));
            writes.get_or_insert_default().extend(folders);
        }
        for words in commands {
            let command = Value::from(words.join(" "));
            if passes(&read_only, &command) {
                patterns.insert(READ_ONLY.to_owned());
            } else if let Some(pattern) = pattern_for(&words).filter(|pattern| is_whole(pattern))
                && passes(&shell(pattern.as_str().into()), &command)
            {
                // Only the rule on files makes `rm *` safe, so it is there even if it admits none.
                if pattern.split(' ').any(|word| is_one_of(WRITE_FILES, word)) {
                    writes.get_or_insert_default();
                }
                patterns.extend(version_of(&pattern));
                patterns.insert(pattern);
            }
        }
    }

    let is_covered = |pattern: &&String| {
        let mut starts = pattern.match_indices(' ').filter_map(|(at, _)| pattern.get(..at));
        starts.any(|start| {
            pattern.len() > start.len() + 2 && patterns.contains(&format!("{start} *"))
        })
    };
    let listed: Value = patterns.iter().filter(|it| !is_covered(it)).map(String::as_str).collect();
    let mut rule = shell(listed);
    if writes.is_some() {
        rule.insert(Key::Writes.as_str(), WRITES_SCOPE);
    }
    let note =
        Note::Review("`*` stands for any words, so for any file to read or package to install");
    Rule { writes, ..Rule::of([rule], note) }
}

/// The command that asks a well-known program for its version, as agents do before they use it.
fn version_of(pattern: &str) -> Option<String> {
    let program = pattern.split(' ').next()?;
    (HAVE_SUBCOMMANDS.has(program) || INTERPRETERS.has(program))
        .then(|| format!("{program} --version"))
}

/// Where a line that wrote `path` may write: in the project, or else in that path's folder.
fn place_to_write(path: &ShellPath, cwd: &Path) -> Option<PathBuf> {
    let (home, mut whole) = (std::env::home_dir(), cwd.to_path_buf());
    for step in path.steps() {
        match step {
            PathStep::Home => whole.push(home.as_ref()?),
            PathStep::Name("..") => _ = whole.pop(),
            PathStep::Name(name) => whole.push(name),
            PathStep::Matching(_) => return None,
        }
    }
    // One file in `/etc` or in someone's home is no evidence for all of it.
    let is_top = |folder: &Path| {
        let is_home = home.iter().any(|home| home.starts_with(folder));
        let is_a_home =
            folder.parent().is_some_and(|it| it == Path::new("/home") || it == Path::new("/Users"));
        is_home || is_a_home || folder.components().count() <= 2 && folder != Path::new("/tmp")
    };
    if whole.starts_with(cwd) && !is_top(cwd) {
        return Some(cwd.into());
    }
    let folder = whole.parent().filter(|folder| !is_top(folder) && !cwd.starts_with(folder));
    folder.or((!is_top(&whole) || whole.is_file()).then_some(&whole)).map(Into::into)
}

/// The pattern for one simple command, if a safe one can be written.
fn pattern_for(words: &[String]) -> Option<String> {
    let settings =
        words.iter().take_while(|word| word.contains('=') && !word.starts_with('-')).count();
    let (settings, command) = words.split_at(settings);
    let command = if settings.is_empty() { unwrapped(command) } else { command };
    let (kept, rest) = match general_start(command) {
        Some(kept) => (kept, Some("*")),
        // With no script named, a shell runs whatever is piped into it.
        None if command.first().is_some_and(|it| is_one_of(INTERPRETERS, it))
            && !command
                .iter()
                .skip(1)
                .any(|word| !word.starts_with('-') || word == "--version") =>
        {
            return None;
        }
        None => (command.to_vec(), None),
    };
    // What the shell expands matches only `*`, and `rm -rf *` would admit anything.
    let varies = |word: &String| word != "**" && word.contains(['`', '*', '\n']);
    let all: Vec<&str> = settings.iter().chain(&kept).map(String::as_str).chain(rest).collect();
    let pattern = all.join(" ");
    let is_exact_star = rest.is_none() && kept.iter().any(|word| word == "**");
    (!settings.iter().chain(&kept).any(varies)
        && !is_exact_star
        && pattern.len() <= MAX_EXACT_BYTES)
        .then_some(pattern)
}

/// `command` without the wrappers that the engine looks through.
fn unwrapped(mut command: &[String]) -> &[String] {
    loop {
        command = match command {
            [uv, run, inner @ ..] if uv == "uv" && run == "run" => inner,
            [timeout, _, inner @ ..] if timeout == "timeout" => inner,
            [wrapper, inner @ ..] if is_one_of(WRAPPERS, wrapper) => inner,
            _ => return command,
        };
    }
}

/// The words of `command` after which any others may follow. None if it passes only as it was seen.
fn general_start(command: &[String]) -> Option<Vec<String>> {
    let (program, rest) = command.split_first().filter(|(program, _)| !program.starts_with('-'))?;
    let start = |count: usize| Some(command.get(..count)?.to_vec());
    let is_word = |word: &&String| {
        word.starts_with(|it: char| it.is_ascii_lowercase())
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_:".contains(&byte))
    };
    if is_one_of(ONLY_AS_SEEN, program) {
        return None;
    }
    if is_one_of(WRITE_FILES, program) {
        return start(1);
    }
    if is_one_of(INTERPRETERS, program) {
        return match rest {
            [flag, ..] if flag == "-m" => {
                Some([start(2)?, general_start(rest.get(1..)?)?].concat())
            }
            [script, ..] if !script.starts_with('-') && !script.starts_with("/dev/") => start(2),
            _ => None,
        };
    }
    if let [flag, _, inner @ ..] = rest
        && program == "git"
        && flag == "-C"
    {
        let sub = general_start(&[std::slice::from_ref(program), inner].concat())?;
        return Some([&start(2)?, &["**".to_owned()][..], sub.get(1..)?].concat());
    }
    // A project's own script has no sub-commands that we could know of.
    let takes_operands = is_one_of(TAKE_OPERANDS, program) || program.ends_with(".sh");
    let Some(sub) = rest.first().filter(is_word).filter(|_| !takes_operands) else {
        return start(1).filter(|_| !is_one_of(HAVE_SUBCOMMANDS, program));
    };
    let has_two_levels =
        program != "pip" && is_one_of(HAVE_TWO_LEVELS, program) || is_one_of(HAVE_TWO_LEVELS, sub);
    match rest.get(1).filter(is_word) {
        // git keeps what this takes away.
        _ if program == "git" && sub == "rm" => start(2),
        _ if is_one_of(RISKY_SUBCOMMANDS, sub) => None,
        Some(second) if has_two_levels => {
            start(3).filter(|_| !is_one_of(RISKY_SUBCOMMANDS, second))
        }
        None if has_two_levels => None,
        _ => start(2),
    }
}

/// Whether the program is listed, in whichever folder and of whichever version.
fn is_one_of(list: Words, program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program).trim_matches(['"', '\'', '\\']);
    list.has(name) || list.has(name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.'))
}
