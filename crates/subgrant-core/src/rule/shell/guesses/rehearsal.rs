//! Commands that look like an excepted one, and do nothing.

use crate::rule::shell::argument::Argument;
use crate::rule::shell::programs::lists;
use crate::rule::shell::wrappers::program_name;

/// The programs, each with its verbs, that are known to heed `--dry-run`.
const DRY_RUNS: &[(&str, &str)] = &[
    ("aws", "rm sync"),
    ("cargo npm pnpm poetry uv", "publish"),
    ("git", "push"),
    ("helm", "install uninstall upgrade"),
    ("kubectl", "apply delete"),
];

/// The flags that take no value, so that a `--dry-run` after one is an option.
const FLAGS: &str = "-f -d --all --allow-dirty --build --delete --force --recursive --tags";

/// Whether the command of `words` only tells what it would do, where `operands` would match it.
pub(in crate::rule::shell) fn is_rehearsal(words: &[Argument], operands: &[String]) -> bool {
    let (Some((name, rest)), Some(excepted)) = (words.split_first(), operands.first()) else {
        return false;
    };
    let name = program_name(&name.text);
    let texts: Vec<&str> = rest.iter().map(|word| word.text.as_str()).collect();
    let has = |list| texts.iter().any(|text| lists(list, text));
    match (name.as_str(), texts.as_slice()) {
        ("subgrant", [_, "-h" | "--help"]) => true,
        ("kubectl", ["auth", "can-i", ..]) => excepted != "auth",
        ("git", ["clean", ..]) => is_dry_clean(rest),
        // This only unstages. An exception of the whole verb still stands.
        ("git", ["restore", options @ ..]) => {
            let mut options = options.iter().filter(|text| text.starts_with('-'));
            operands.len() > 1
                && has("-S --staged")
                && options.all(|it| lists("-S --staged --", it))
        }
        _ => {
            let has_verb = |verbs| operands.iter().any(|operand| lists(verbs, operand));
            DRY_RUNS.iter().any(|(names, verbs)| lists(names, &name) && has_verb(verbs))
                && is_dry_run(&texts)
        }
    }
}

fn is_dry_run(texts: &[&str]) -> bool {
    let is_dry = |pair: &[&str]| match pair {
        [before, option] => {
            lists("--dry-run --dryrun --dry-run=client --dry-run=server", option)
                && (!before.starts_with('-') || before.contains('=') || lists(FLAGS, before))
        }
        _ => false,
    };
    // A second mention, as in `--no-dry-run`, may take it back.
    texts.iter().filter(|text| text.contains("dry") || text.starts_with("--no-d")).count() == 1
        && !texts.iter().any(|text| lists("-- false", text))
        && texts.windows(2).any(is_dry)
}

/// Whether `git clean` has `-n`, and no option that could take that for its value or take it back.
pub(super) fn is_dry_clean(words: &[Argument]) -> bool {
    let texts = words.iter().map(|word| word.text.as_str()).take_while(|text| *text != "--");
    let options: Vec<&str> = texts.filter(|text| text.starts_with('-')).collect();
    let is_plain = |option: &&str| {
        lists("--dry-run --force", option) || option.chars().skip(1).all(|it| "dfnqxX".contains(it))
    };
    options.iter().all(is_plain) && options.iter().any(|option| option.contains('n'))
}
