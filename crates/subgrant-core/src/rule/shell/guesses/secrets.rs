//! Secrets that a program uses and shows to nobody, and secrets that it shows without being given.

use super::code::{INTERPRETERS, evaluated, is_given_code};
use crate::rule::shell::argument::Argument;
use crate::rule::shell::files::{Access, Reach};
use crate::rule::shell::programs::lists;
use crate::rule::shell::usage::Named;
use crate::rule::shell::wrappers::program_name;

/// The options whose file a program loads into its environment.
const ENV_OPTIONS: &str =
    "--dart-define-from-file --dotenv --env-file --env-file-if-exists --envfile --secret-file";

/// The programs that do so with `-e` or `-f`.
const ENV_LOADERS: &str = "dotenv dotenv-cli dotenvx env-cmd godotenv";

/// The programs that load an `.env` for the command after their `run` or `exec`.
const LOADING_RUNNERS: &str = "direnv foreman honcho pipenv";

/// How code prints, and how it names the values of an `.env` that it has loaded.
const PRINTS: &str = "console. echo print puts var_dump";
const LOADED_VALUES: &str =
    ".parsed Bun.env ENV[ _ENV config()) dotenv_values environ get_key getenv process.env";

/// How code prints only whether such a value is set.
const ONLY_TESTS: &str = "!!process.env Boolean(process.env bool(os.environ bool(os.getenv";

/// The options whose file a program signs in with.
const KEY_OPTIONS: &str =
    "--client-key --identity-file --key-file --kubeconfig --private-key --ssl-keyfile --tlskey";

/// The words with which a command may print its environment.
const SHOWS_ENVIRONMENT: &str = "--debug --dry-run ash bash config convert dash declare echo env environ export get inspect jq list printenv printf set sh zsh";

/// The options with which `docker compose config` prints no value.
const COMPOSE_NAMES: &str = "-q --quiet --images --networks --profiles --services --volumes";

/// How many of its words are tried as the start of another command.
const MAX_STARTS: usize = 64;

/// How the name of a template of an `.env` ends.
const TEMPLATES: [&str; 4] = [".dist", ".example", ".sample", ".template"];

/// `words` without the files that `program` only signs in with, or only takes its settings from.
pub(super) fn without_unshown(program: &Argument, words: &[Argument]) -> Vec<Argument> {
    let name = program_name(&program.text);
    // After a host and a command, `-i` is that command's.
    let is_operand = |word: &Argument| !word.text.starts_with('-');
    let end = words.windows(2).position(|pair| pair.iter().all(is_operand)).unwrap_or(usize::MAX);
    let prints_certificate =
        name == "openssl" && words.first().is_some_and(|verb| verb.text == "x509");
    let mut is_loader = lists(ENV_LOADERS, &name);
    let (mut kept, mut loads, mut rest) = (Vec::new(), false, words.iter().enumerate().peekable());
    while let Some((at, word)) = rest.next_if(|(_, word)| word.text != "--") {
        is_loader |= lists(ENV_LOADERS, &word.text);
        let (option, attached) = word.text.split_once('=').unzip();
        let option = option.unwrap_or(&word.text);
        let value = attached.or(rest.peek().map(|(_, next)| next.text.as_str()));
        // The store's key is nobody's to sign in with.
        let value = value.filter(|it| option.starts_with('-') && !it.contains("subgrant"));
        let is_env = value.is_some_and(|file| program_name(file).starts_with(".env"))
            && (lists(ENV_OPTIONS, option) || is_loader && lists("-e -f", option));
        let is_key = value.is_some()
            && (lists(KEY_OPTIONS, option)
                || option == "-i" && at < end && lists("scp sftp ssh", &name)
                || option == "-in" && prints_certificate);
        loads |= is_env || is_key && option != "-i";
        if !is_env && !is_key {
            kept.push(word.clone());
        } else if attached.is_none() {
            rest.next();
        }
    }
    kept.extend(rest.map(|(_, word)| word.clone()));
    let is_kubectl_query = name == "kubectl" && kept.iter().all(|word| word.text != "config");
    if loads && !is_kubectl_query && may_show_environment(program, &kept) {
        return words.to_vec();
    }
    kept
}

fn may_show_environment(program: &Argument, words: &[Argument]) -> bool {
    let texts: Vec<&str> = [program].into_iter().chain(words).map(|it| it.text.as_str()).collect();
    // `.` is an interpreter only as the command itself.
    let starts = (0..texts.len().min(MAX_STARTS)).filter(|at| texts.get(*at) != Some(&"."));
    texts.iter().any(|text| lists(SHOWS_ENVIRONMENT, &program_name(text)))
        || starts.filter_map(|at| texts.get(at..)).any(is_given_code)
        || evaluated(words).next().is_some()
}

/// The `.env` that a command prints, though no word names it.
pub(super) fn shown_unnamed(name: &str, words: &[Argument]) -> Option<Named> {
    if let [flag, module, rest @ ..] = words
        && (name, flag.text.as_str(), module.text.as_str()) == ("python", "-m", "dotenv")
    {
        return shown_unnamed("dotenv", rest);
    }
    let has = |list| words.iter().any(|word| lists(list, &word.text));
    let is_compose =
        name.ends_with("-compose") || lists("docker nerdctl podman", name) && has("compose");
    let hint = if is_compose && !has("exec run") && has("config convert") && !has(COMPOSE_NAMES) {
        "it would print that file's values: add `--quiet` to check the configuration, or read the compose file"
    } else if lists(ENV_LOADERS, name) && prints_values(words)
        || name == "direnv" && has("dotenv")
        || lists(LOADING_RUNNERS, name) && has("exec run") && prints_environment(words)
        || prints_loaded_values(name, words)
    {
        "it would print that file's values"
    } else {
        return None;
    };
    Some(Named::new(Access::MayRead, Reach::IfThere, &Argument::literal(".env")).hinted(hint))
}

/// Whether a loader of an `.env` prints from it, or starts a command that may.
fn prints_values(words: &[Argument]) -> bool {
    let mut own = words.iter().take_while(|word| word.text.starts_with('-') && word.text != "--");
    own.any(|word| word.text == "-p") || may_show_environment(&Argument::literal(""), words)
}

fn prints_environment(words: &[Argument]) -> bool {
    words.last().is_some_and(|word| word.text == "env")
        || words.iter().any(|it| it.text == "printenv")
}

/// Whether inline code loads an `.env`, and prints from it. Bun loads one unasked.
fn prints_loaded_values(name: &str, words: &[Argument]) -> bool {
    let loads = |word: &Argument| word.text.contains("dotenv") || word.text.contains("loadEnvFile");
    if !lists(INTERPRETERS, name) || name != "bun" && !words.iter().any(loads) {
        return false;
    }
    let holds = |code: &str, parts: &str| parts.split(' ').any(|part| code.contains(part));
    let prints_all = words.iter().any(|word| lists("-p -pe --print", &word.text));
    let mut statements = words.iter().flat_map(|word| word.text.split([';', '\n']));
    statements.any(|code| {
        let printed = if prints_all { code } else { printed_by(code) };
        let shown = ONLY_TESTS.split(' ').fold(printed.to_owned(), |it, test| it.replace(test, ""));
        code.contains("Dotenv.parse") || holds(&shown, LOADED_VALUES)
    })
}

/// What follows the first word of `statement` that prints. Empty if it has none.
fn printed_by(statement: &str) -> &str {
    let first = PRINTS.split(' ').filter_map(|word| statement.find(word)).min();
    first.and_then(|at| statement.get(at..)).unwrap_or_default()
}

/// Whether the operands of `chmod` only keep other users from an `.env`.
pub(in crate::rule::shell) fn only_hides(operands: &[Argument]) -> bool {
    let is_env =
        |file: &Argument| file.known().is_some_and(|it| program_name(it).starts_with(".env"));
    matches!(operands, [mode, file] if lists("600 0600", &mode.text) && is_env(file))
}

/// Whether `target` is an `.env`, and `source` a template beside it.
pub(in crate::rule::shell) fn is_from_template(source: &Argument, target: &Argument) -> bool {
    let (Some(source), Some(target)) = (source.known(), target.known()) else { return false };
    let [(from, template), (to, name)] =
        [source, target].map(|path| path.rsplit_once('/').unwrap_or((".", path)));
    // A coding agent takes settings of its own from the `.env` in a folder such as `.gemini`.
    let is_plain = to.split('/').all(|folder| folder == "." || !folder.starts_with('.'));
    from == to
        && is_plain
        && [template, name].iter().all(|name| name.starts_with(".env"))
        && TEMPLATES.iter().any(|end| template.ends_with(end))
}
