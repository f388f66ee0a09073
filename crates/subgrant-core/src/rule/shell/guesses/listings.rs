//! The names that one command prints, and that another may then work on.

use crate::rule::shell::Command;
use crate::rule::shell::argument::Argument;
use crate::rule::shell::files::{Access, Reach};
use crate::rule::shell::filter::{Filter, NameGlob, Ripgrep, Searcher, needles};
use crate::rule::shell::folders::Folders;
use crate::rule::shell::programs::lists;
use crate::rule::shell::usage::{Named, Usage};
use crate::rule::shell::words::Word;
use crate::rule::shell::wrappers::{Unfolded, program_name};

/// Programs that make words out of their input.
const TAKE_NAMES: &str = "cpio mapfile parallel pax read readarray tar xargs zip";

/// Programs that keep only some of their input, by a rule that is not followed.
const PICKERS: &str = "awk egrep fzf grep head rg sed shuf tail";

/// The options with which `find` and `fd` run a command themselves.
const ACTIONS: &str = "-exec -execdir -ok -okdir";
pub(in crate::rule::shell) const FD_ACTIONS: &str = "-x -X --exec --exec-batch";

/// How many commands of a pipe are looked at for what they leave out.
const MAX_STAGES: usize = 8;

/// The files whose names may become the words of a command, each with where its path starts.
/// Unless some command `surely_opens` a file that is not known, a listing that may be narrowed is left out.
pub(in crate::rule::shell) fn handed_on<'a>(
    line: &Unfolded,
    usages: &'a [Usage],
    text: &str,
    surely_opens: bool,
) -> Vec<(Named, &'a Folders)> {
    let (mut found, mut verdicts) = (Vec::new(), Vec::<(String, bool)>::new());
    for (at, (command, usage)) in line.line.commands.iter().zip(usages).enumerate() {
        let Some(name) = command.name().filter(|_| !usage.printed.is_empty()).map(program_name)
        else {
            continue;
        };
        let known = verdicts.iter().find(|(own, _)| *own == name).map(|(_, verdict)| *verdict);
        let hands_on = known.unwrap_or_else(|| hands_on_output(&name, line, text));
        verdicts.extend(known.is_none().then(|| (name.clone(), hands_on)));
        let actions = if name.starts_with("fd") { FD_ACTIONS } else { ACTIONS };
        // Few programs read what a folder holds, just for being given it.
        let is_type = |pair: &[Word]| matches!(pair, [test, kind] if test.text == "-type" && kind.text == "d");
        // And what git tracks is seldom a secret.
        let lists_others =
            command.words.iter().any(|it| it.text.starts_with("-o") || it.text == "--others");
        if !surely_opens
            && (command.words.windows(2).any(is_type) || name == "git" && !lists_others)
        {
            continue;
        }
        if hands_on || command.words.iter().any(|word| lists(actions, &word.text)) {
            let after = line.line.commands.iter().skip(at + 1).take(MAX_STAGES);
            let stages: Vec<&Command> = after.take_while(|next| next.is_piped).collect();
            let left = usage
                .printed
                .iter()
                .filter_map(|listed| left_by(&stages, listed.clone(), surely_opens));
            found.extend(left.map(|listed| (listed, &usage.folders)));
        }
    }
    found
}

/// Whether what the program `name` prints may become the words of another command of the line `text`.
fn hands_on_output(name: &str, line: &Unfolded, text: &str) -> bool {
    // These print names only from an ignore file, and mostly print other files in the same line.
    if lists("cat head tail", name) {
        let is_shown = text.contains("echo ");
        return text.contains(".gitignore | xargs") || text.contains(".gitignore)") && !is_shown;
    }
    let text = text.replace("\\\n", " ").to_ascii_lowercase();
    let has_name = |part: &str| part.split(|it| " \t\n;&|(/'\"".contains(it)).any(|it| it == name);
    // What `echo "$(ls)"` prints goes no further.
    let is_shown = |part: &&str| {
        part.trim_start().starts_with("echo ")
            && part.matches('(').count() == 1
            && part.trim_end().ends_with([')', '"'])
            && !part.contains(['`', '|', '>'])
    };
    let used = text.split(';').flat_map(|part| part.split("&&")).filter(|part| !is_shown(part));
    let used = Vec::from_iter(used).join(";");
    let after_brackets = used.split("$(").skip(1).chain(used.split("<(").skip(1));
    let in_brackets = after_brackets.filter_map(|rest| rest.split(')').next());
    if in_brackets.chain(text.split('`').skip(1).step_by(2)).any(has_name) {
        return true;
    }
    let takes_names =
        |it: &Command| it.name().is_some_and(|own| lists(TAKE_NAMES, &program_name(own)));
    let mut statements = text.split([';', '\n']).flat_map(|part| part.split("&&"));
    (line.hidden.is_some() || line.line.commands.iter().chain(&line.wrappers).any(takes_names))
        && statements.any(|it| it.rsplit_once(['|', '>']).is_some_and(|(from, _)| has_name(from)))
}

/// What is left of a listing after the `stages` of its pipe.
fn left_by(stages: &[&Command], mut listed: Named, surely_opens: bool) -> Option<Named> {
    // A plain `ls` is mostly piped in order to pick one file, such as the newest.
    let is_plain_ls = listed.path.text == "\0";
    for stage in stages {
        let words: Vec<&str> = stage.words.iter().map(|word| word.text.as_str()).collect();
        let globs = words
            .last()
            .filter(|it| !is_plain_ls && it.len() <= 256)
            .and_then(|pattern| as_globs(pattern));
        let takes_all = !listed.filter.names.iter().any(|it| matches!(it, NameGlob::Take(_)));
        match (words.as_slice(), globs) {
            (["wc", ..] | ["grep", "-c", ..], _) => return None,
            (["grep", "-v" | "-vE" | "-Ev", _], Some(globs)) => {
                globs.iter().for_each(|glob| listed.filter.skip(glob));
            }
            (["grep", _] | ["grep", "-E" | "-i", _], Some(globs)) if takes_all => {
                // The text may be in the name of a folder, too.
                listed.filter.takes_folders = globs.iter().any(|glob| glob.ends_with('*'));
                listed.filter.names.splice(..0, globs.into_iter().map(NameGlob::Take));
            }
            ([name, ..], _) if lists(PICKERS, name) && (is_plain_ls || !surely_opens) => {
                return None;
            }
            ([name, ..], _) if lists(TAKE_NAMES, name) => break,
            _ => {}
        }
    }
    Some(listed)
}

/// The globs for the names that a regular expression such as `\.(js|ts)$` or `test` finds.
fn as_globs(pattern: &str) -> Option<Vec<String>> {
    let (text, end) = pattern.strip_suffix('$').map_or((pattern, "*"), |text| (text, ""));
    let text = text.replace("\\.", ".");
    let grouped = text.strip_suffix(')').and_then(|text| text.split_once('('));
    let (start, choices) =
        grouped.map_or(("", vec![&*text]), |(start, group)| (start, group.split('|').collect()));
    let is_text = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
    let glob = |choice: &str| {
        let name = format!("{start}{choice}");
        let name = Some(name)
            .filter(|it| it.chars().all(is_text) && it.contains(char::is_alphanumeric))?;
        Some(format!("*{name}{end}"))
    };
    choices.into_iter().map(glob).collect()
}

/// The files that `fd` finds.
pub(in crate::rule::shell) fn found_by_fd(words: &[Argument]) -> Vec<Named> {
    let (mut options, mut names, mut operands) = (Ripgrep::default(), Vec::new(), Vec::new());
    let (mut filter, mut is_glob) = (Filter::by(Searcher::Ripgrep), false);
    let mut rest = words.iter().take_while(|word| !lists(FD_ACTIONS, &word.text));
    while let Some(word) = rest.next() {
        let mut value = || rest.next().map_or("", |value| &value.text);
        match word.text.as_str() {
            "-e" | "--extension" => names.push(format!("*.{}", value())),
            "-E" | "--exclude" => filter.skip(value()),
            "-d" | "-t" | "--max-depth" | "--type" => _ = value(),
            option if option.starts_with('-') => {
                let has = |flags: &[char], long| {
                    lists(long, option) || !option.starts_with("--") && option.contains(flags)
                };
                options.reads_hidden |= has(&['H', 'u'], "--hidden --unrestricted");
                options.reads_ignored |=
                    has(&['I', 'u'], "--no-ignore --no-ignore-vcs --unrestricted");
                is_glob |= has(&['g'], "--glob");
            }
            _ => operands.push(word),
        }
    }
    if let Some(pattern) = operands.first().and_then(|it| it.known()).filter(|_| names.is_empty()) {
        let texts = needles(pattern).unwrap_or_default().into_iter().map(|it| format!("*{it}*"));
        names = if is_glob { vec![pattern.into()] } else { texts.collect() };
    }
    filter.names.splice(..0, names.into_iter().map(NameGlob::Take));
    filter.ripgrep = Some(options);
    filter.hint = Some("to leave it out, add `-E` and its name");
    let here = Argument::literal(".");
    let roots =
        operands.get(1..).filter(|roots| !roots.is_empty()).map_or(vec![&here], <[_]>::to_vec);
    roots
        .into_iter()
        .map(|it| Named::new(Access::Read, Reach::Below, it).filtered(&filter))
        .collect()
}
