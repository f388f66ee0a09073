//! Commands that run another: `timeout 20 make`, `sh -c 'make'`, `sudo make`.
//!
//! An allow-list looks through a wrapper only where [`inside`] knows exactly what it runs.
//! `except`, `reads` and `writes` take all that [`unfolded`] thinks that it may run.

use super::argument::{Argument, HOME, START};
use super::folders::Folders;
use super::words::{TOO_COMPLEX, UNKNOWN, Word};
use super::{Command, Line, Refusal, Room, guesses, programs};

/// How many wrappers may stand around a command.
pub(super) const MAX_DEPTH: usize = 8;

pub(super) const HIDDEN: Refusal =
    "it runs a script that is not written out, so name the commands themselves";

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh"];
const OTHER_SHELLS: &[&str] = &["ash", "csh", "fish", "ksh", "mksh", "tcsh"];

/// A wrapper that changes nothing of what its command means.
struct Wrapper {
    name: &'static [&'static str],
    flags: &'static [&'static str],
    /// The options that take a value.
    options: &'static [&'static str],
    /// How many operands stand before the command.
    operands: usize,
}

#[rustfmt::skip]
const WRAPPERS: &[Wrapper] = &[
    Wrapper { name: &["timeout"], flags: &["-v", "--verbose", "--foreground", "--preserve-status"], options: &["-k", "-s", "--kill-after", "--signal"], operands: 1 },
    Wrapper { name: &["nice"], flags: &[], options: &["-n", "--adjustment"], operands: 0 },
    Wrapper { name: &["time"], flags: &["-p"], options: &[], operands: 0 },
    Wrapper { name: &["env"], flags: &[], options: &[], operands: 0 },
    Wrapper { name: &["xargs"], flags: &["-0", "-r", "-t", "--null", "--no-run-if-empty"], options: &["-n", "-L", "-P", "-d", "-I", "--max-args", "--max-procs"], operands: 0 },
    Wrapper { name: &["uv", "run"], flags: &["-q", "--quiet", "--frozen", "--locked", "--no-sync", "--offline", "--all-extras"], options: &["--extra", "--group"], operands: 0 },
];

/// Programs whose command may start at any of their words.
#[rustfmt::skip]
const KIN: &[&str] = &[
    "arch", "builtin", "bunx", "busybox", "caffeinate", "chronic", "chroot", "chrt", "command", "doas",
    "env", "exec", "fakeroot", "gtimeout", "ionice", "ltrace", "nice", "nohup", "npx", "pkexec",
    "setsid", "stdbuf", "strace", "sudo", "taskset", "time", "timeout", "unbuffer", "unshare", "uvx",
    "xargs", "xvfb-run",
];

/// Programs that are such only with `run` or `exec` among their words.
#[rustfmt::skip]
const RUNNERS: &[&str] = &[
    "bundle", "conda", "direnv", "docker", "hatch", "kubectl", "mise", "npm", "pdm", "pipenv", "pipx",
    "pixi", "pnpm", "podman", "poetry", "uv", "yarn",
];

/// Programs that hand some of their words to a shell.
const SCRIPTED: &[&str] = &["eval", "flock", "parallel", "script", "ssh", "su", "trap", "watch"];

/// The same, under `best_effort` only, since most of their words are no script.
const MAY_BE_SCRIPTED: &[&str] =
    &["alias", "concurrently", "gdb", "hyperfine", "nix-shell", "nodemon", "tmux", "vagrant"];

/// More runners, under `best_effort` only. `nix` has verbs of its own.
const MAY_BE_RUNNERS: &str =
    "asdf devbox doppler dotenv dotenvx infisical nix op opam pyenv rbenv stack";

/// More programs whose command may start at any of their words, under `best_effort` only.
const MAY_BE_KIN: &str = "bwrap cross-env entr firejail nsenter perf proot proxychains rlwrap runuser setpriv shx systemd-run torsocks toybox valgrind watchexec";

/// The runners whose command runs in a container.
const CONTAINERS: &[&str] = &["docker", "kubectl", "podman"];

/// The actions with which `find` runs a command.
pub(super) const FIND_ACTIONS: &[&str] = &["-exec", "-execdir", "-ok", "-okdir"];

/// What a wrapper runs.
pub(super) enum Inside {
    Command(Command),
    Script(String),
}

/// What `command` runs, if it is a wrapper and the line leaves no doubt.
pub(super) fn inside(command: &Command) -> Option<Inside> {
    let (assignments, words) = command.split();
    let name = literal(words.first()?)?;
    let name = name.strip_prefix("/usr/bin/").or(name.strip_prefix("/bin/")).unwrap_or(&name);
    if SHELLS.contains(&name) {
        let [_, flags, script, ..] = words else { return None };
        let flags = literal(flags)?;
        let letters = flags.strip_prefix('-').filter(|letters| letters.contains('c'))?;
        let script = literal(script).filter(|script| !script.starts_with(['-', '+']))?;
        // A variable such as `BASH_ENV` would run more than the script.
        let is_plain = assignments.is_empty() && letters.chars().all(|flag| "celux".contains(flag));
        return is_plain.then_some(Inside::Script(script));
    }
    let wrapper = WRAPPERS.iter().find(|wrapper| wrapper.name.first() == Some(&name))?;
    let (mut rest, placeholder) = after_options(wrapper, words)?;
    let mut inner = assignments.to_vec();
    while let Some((word, after)) = rest.split_first().filter(|_| name == "env") {
        if !word.assigns || !Argument::of(word).is_one_word() {
            break;
        }
        inner.push(word.clone());
        rest = after;
    }
    // An unknown first word could be one more option, and one with `=` one more variable.
    let program = literal(rest.first()?)?;
    if program.starts_with('-') || program.contains('=') {
        return None;
    }
    for word in rest {
        // A wildcard or a variable may hold the placeholder too.
        let is_filled = |mark: &String| literal(word).is_none_or(|text| text.contains(mark));
        inner.push(match placeholder.as_ref().is_some_and(is_filled) {
            true => Word::unknown(),
            false => Word { assigns: false, ..word.clone() },
        });
    }
    // A later `-n` or `-L` makes it append its input after all, so that is always allowed for.
    if name == "xargs" {
        inner.push(Word::unknown());
    }
    let is_piped = command.is_piped && name != "xargs";
    Some(Inside::Command(Command {
        words: inner,
        folders: command.folders.clone(),
        is_piped,
        calls_function: false,
    }))
}

/// The words after a wrapper's own, and the text that `xargs -I` replaces.
fn after_options<'a>(wrapper: &Wrapper, words: &'a [Word]) -> Option<(&'a [Word], Option<String>)> {
    let (name, mut rest) = words.split_at_checked(wrapper.name.len())?;
    if !name.iter().zip(wrapper.name).skip(1).all(|(word, wanted)| word.text == *wanted) {
        return None;
    }
    let mut placeholder = None;
    while let Some(word) = rest.first().and_then(literal).filter(|word| word.starts_with('-')) {
        rest = rest.get(1..)?;
        if word == "--" {
            break;
        }
        if wrapper.flags.contains(&word.as_str()) {
            continue;
        }
        let (option, attached) = match word.starts_with("--") {
            true => word.split_once('=').unwrap_or((&word, "")),
            false => word.split_at_checked(2)?,
        };
        if !wrapper.options.contains(&option) || word.ends_with('=') {
            return None;
        }
        let mut value = attached.to_owned();
        if attached.is_empty() {
            value = literal(rest.first()?)?;
            rest = rest.get(1..)?;
        }
        if option == "-I" {
            placeholder = Some(value);
        }
    }
    let (operands, rest) = rest.split_at_checked(wrapper.operands)?;
    operands.iter().all(|word| literal(word).is_some()).then_some((rest, placeholder))
}

fn literal(word: &Word) -> Option<String> {
    Argument::of(word).known().map(String::from)
}

/// A command's name without its folder, in lower case, since some disks ignore case.
pub(super) fn program_name(text: &str) -> String {
    text.rsplit('/').next().unwrap_or_default().to_ascii_lowercase()
}

/// All that a line may run, with its wrappers opened.
#[derive(Default)]
pub(super) struct Unfolded {
    /// Each command that is no wrapper, or that is one of which less is known.
    pub(super) line: Line,
    /// The wrappers of [`inside`]. They touch no file themselves.
    pub(super) wrappers: Vec<Command>,
    /// Runs of words in which a command may start anywhere.
    pub(super) loose: Vec<Command>,
    /// Why it may run more than this.
    pub(super) hidden: Option<Refusal>,
}

pub(super) fn unfolded(line: Line, best_effort: bool) -> Unfolded {
    let mut all = Unfolded::default();
    all.add_line(line, &mut Room::new(best_effort), 0);
    all
}

impl Unfolded {
    fn add_line(&mut self, line: Line, room: &mut Room, depth: usize) {
        self.line.redirects.extend(line.redirects);
        for command in line.commands {
            self.add(command, room, depth);
        }
    }

    fn add(&mut self, command: Command, room: &mut Room, depth: usize) {
        if depth > MAX_DEPTH {
            self.hidden = Some(TOO_COMPLEX);
            return;
        }
        match inside(&command) {
            Some(Inside::Command(inner)) => self.add(inner, room, depth + 1),
            Some(Inside::Script(script)) => self.add_script(&script, &command.folders, room, depth),
            None => {
                if room.best_effort {
                    self.add_scripts_among(&command, room, depth);
                }
                self.add_guesses(&command, room, depth);
                self.line.commands.push(command);
                return;
            }
        }
        self.wrappers.push(command);
    }

    fn add_script(&mut self, script: &str, folders: &Folders, room: &mut Room, depth: usize) {
        if script.contains(UNKNOWN) {
            self.hidden.get_or_insert(HIDDEN);
            if !room.best_effort {
                return;
            }
        }
        self.add_likely_script(script, folders, room, depth);
    }

    /// Adds the commands of `script`, whose unknown parts are taken to hold none.
    fn add_likely_script(
        &mut self,
        script: &str,
        folders: &Folders,
        room: &mut Room,
        depth: usize,
    ) {
        let script = script.replace(START, ".").replace(HOME, "~").replace(UNKNOWN, "${unknown}");
        match Line::of_script(&script, folders, room) {
            Ok(line) => self.add_line(line, room, depth + 1),
            Err(why) => self.hidden = Some(why),
        }
    }

    fn add_scripts_among(&mut self, command: &Command, room: &mut Room, depth: usize) {
        // The scripts of these are all read as they are opened.
        let name = program_name(command.name().unwrap_or_default());
        let is_opened =
            is_shell(&name) || SCRIPTED.contains(&&*name) || MAY_BE_SCRIPTED.contains(&&*name);
        let assignments = Command { words: command.split().0.to_vec(), ..Command::default() };
        for script in guesses::scripts_among(if is_opened { &assignments } else { command }) {
            // The program may well run it on another host.
            let is_at_start = command.folders == Folders::Start;
            let folders = if is_at_start { &Folders::Container } else { &command.folders };
            self.add_likely_script(&script, folders, room, depth);
        }
        // Here an option holds the command, as in `-o ProxyCommand='...'`.
        for word in command.words.iter().filter(|_| name == "ssh") {
            if let Some((_, script)) = word.text.split_once("Command=") {
                self.add_likely_script(script, &command.folders, room, depth);
            }
        }
    }

    fn add_guesses(&mut self, command: &Command, room: &mut Room, depth: usize) {
        let Some((name, rest)) = command.split().1.split_first() else { return };
        let name = program_name(&name.text);
        let (name, has) = (name.as_str(), |text: &str| rest.iter().any(|word| word.text == text));
        let is_split = name == "env" && rest.iter().any(|word| is_split_option(&word.text));
        let may_be_scripted = match name {
            "git" => {
                has("submodule") && has("foreach")
                    || has("bisect") && has("run")
                    || has("rebase") && (has("-x") || has("--exec"))
            }
            "npm" | "npx" => has("-c") || has("--call"),
            _ => MAY_BE_SCRIPTED.contains(&name),
        };
        if is_shell(name) {
            self.add_shell(command, rest, room, depth);
        } else if SCRIPTED.contains(&name) || is_split || room.best_effort && may_be_scripted {
            let texts: Vec<&str> = rest.iter().map(|word| word.text.as_str()).collect();
            if name == "eval" {
                return self.add_script(&texts.join(" "), &command.folders, room, depth);
            }
            let is_remote = room.best_effort
                && name == "ssh"
                && !texts.iter().any(|it| it.contains("localhost") || it.contains("127.0.0.1"));
            let folders = if is_remote { &Folders::Container } else { &command.folders };
            for text in texts.into_iter().filter(|text| text.contains([' ', '\t', '\n', ';'])) {
                let script = text.trim_start_matches("--split-string=").trim_start_matches("-S");
                let named = script.split_once('=').filter(|_| name == "alias");
                self.add_script(named.map_or(script, |(_, body)| body), folders, room, depth);
            }
            self.add_loose(command, rest, room, depth);
        } else if name == "find" {
            for inner in run_by_find(rest) {
                if room.best_effort
                    && inner.first().is_some_and(|it| is_shell(&program_name(&it.text)))
                {
                    let words = inner.iter().map(guesses::with_found_name).collect();
                    self.add(Command { words, ..command.emptied() }, room, depth + 1);
                    continue;
                }
                // What these do to files is judged with `find` itself, which knows what `{}` is.
                let mut found = Unfolded::default();
                found.add(Command { words: inner.to_vec(), ..command.emptied() }, room, depth + 1);
                self.wrappers.extend(found.wrappers.into_iter().chain(found.line.commands));
                self.loose.extend(found.loose);
                self.line.redirects.extend(found.line.redirects);
                self.hidden =
                    found.hidden.filter(|why| *why != HIDDEN).or(self.hidden).or(found.hidden);
            }
        } else if room.best_effort && programs::lists("fd fdfind", name) {
            if let Some(words) = guesses::run_by_fd(rest) {
                self.add(Command { words, ..command.emptied() }, room, depth + 1);
            }
        } else if name == "command" && (has("-v") || has("-V")) {
            // This only says where a command is.
        } else if KIN.contains(&name)
            || RUNNERS.contains(&name) && (has("run") || has("exec"))
            || room.best_effort
                && (programs::lists(MAY_BE_KIN, name) || RUNNERS.contains(&name) && has("dlx"))
            || room.best_effort
                && programs::lists(MAY_BE_RUNNERS, name)
                && ["--", "develop", "exec", "run", "shell"].into_iter().any(has)
        {
            let (commands, redirects) = (self.line.commands.len(), self.line.redirects.len());
            self.add_loose(command, rest, room, depth);
            if room.best_effort && CONTAINERS.contains(&name) && !rest.iter().any(is_mount) {
                for command in self.line.commands.iter_mut().skip(commands) {
                    command.folders = Folders::Container;
                }
                for redirect in self.line.redirects.iter_mut().skip(redirects) {
                    redirect.folders = Folders::Container;
                }
            }
        }
    }

    fn add_shell(&mut self, command: &Command, rest: &[Word], room: &mut Room, depth: usize) {
        let is_flags =
            |word: &Word| word.text.starts_with(['-', '+']) && !word.text.starts_with("--");
        let has_flag =
            |flag| rest.iter().position(|word| is_flags(word) && word.text.contains(flag));
        let is_input = |word: &Word| word.written == Word::PIPE || word.text == "/dev/stdin";
        if let Some(at) = has_flag('c') {
            // An option's value may stand before the script, and reads as a harmless command.
            for word in rest.iter().skip(at + 1).filter(|word| !is_flags(word)) {
                self.add_script(&word.text, &command.folders, room, depth);
            }
            // As under `xargs`, the script comes from elsewhere.
            if at + 1 == rest.len() {
                self.hidden.get_or_insert(HIDDEN);
            }
        } else if has_flag('s') == Some(0) || rest.iter().all(is_flags) || rest.iter().any(is_input)
        {
            self.hidden.get_or_insert(HIDDEN);
        }
    }

    fn add_loose(&mut self, command: &Command, rest: &[Word], room: &mut Room, depth: usize) {
        let mut words: Vec<Word> =
            rest.iter().map(|w| Word { assigns: false, ..w.clone() }).collect();
        let name = program_name(command.name().unwrap_or_default());
        if name == "xargs" || room.best_effort && name == "parallel" && command.is_piped {
            words.push(Word::unknown());
        }
        let known = words.iter().position(|word| is_known(&program_name(&word.text)));
        let is_guessed = |word: &Word| programs::lists(guesses::GUESSED, &word.text);
        let guessed = words.iter().take(known.unwrap_or(usize::MAX)).position(is_guessed);
        if let Some(inner) = guessed.filter(|_| room.best_effort).and_then(|at| words.get(at..)) {
            self.line.commands.push(Command { words: inner.to_vec(), ..command.emptied() });
        }
        if let Some(at) = known {
            let (before, inner) = words.split_at(at);
            let moves = |word: &Word| {
                ["-C", "-D", "--chdir", "--dir"].iter().any(|option| word.text.starts_with(option))
            };
            let mut inner = Command { words: inner.to_vec(), ..command.emptied() };
            if let Some(at) = before.iter().position(moves) {
                let value = before.get(at + 1).filter(|_| room.best_effort);
                let folder = value.and_then(literal).filter(|it| !it.starts_with('-'));
                inner.folders = folder.map_or(Folders::Unknown, |it| inner.folders.enter(&it));
            }
            self.add(inner, room, depth + 1);
        }
        self.loose.push(Command { words, ..command.emptied() });
    }
}

pub(super) fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name) || OTHER_SHELLS.contains(&name)
}

fn is_mount(word: &Word) -> bool {
    ["-v", "--volume", "--mount"].iter().any(|option| word.text.starts_with(option))
}

fn is_split_option(text: &str) -> bool {
    text.starts_with("-S") || text.starts_with("--split-string")
}

/// Whether more can be said of this program than its name.
pub(super) fn is_known(name: &str) -> bool {
    [SHELLS, OTHER_SHELLS, KIN, SCRIPTED].iter().any(|names| names.contains(&name))
        || programs::touches_files(name)
}

/// The words of each command among the arguments of `find`.
fn run_by_find(words: &[Word]) -> impl Iterator<Item = &[Word]> {
    let parts = words.split(|word| word.text == ";" || word.text == "+");
    parts.filter_map(|part| {
        let at = part.iter().position(|word| FIND_ACTIONS.contains(&word.text.as_str()))?;
        part.get(at + 1..)
    })
}
