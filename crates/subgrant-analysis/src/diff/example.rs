//! Example calls. Values are drawn from the rules' own bounds, and then tried against the rules.

use std::fmt;

use regex_syntax::hir::{Class, Hir, HirKind};
use serde::Serialize;
use subgrant::{Object, Value};
use subgrant_core::Text;
use subgrant_core::rule::{
    ArgRule, Condition, PathFact, PathFacts, PathRule, READ_ONLY, RemotePaths,
};

use super::sql;

/// Values that few rules allow, for getting past one that lists what it allows.
const STRANGERS: &[&str] =
    &["example", "https://other.example/", "someone@other.example", "/other/file"];

/// The longest text that is made up.
const MAX_LENGTH: usize = 4096;

/// Something that an agent might do.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Example {
    /// A call of a tool.
    Call {
        /// The tool's name.
        tool: Text,
        /// Its arguments, by the tool's own names.
        args: Object,
    },
    /// A hand-off.
    Handoff {
        /// The agent that is handed work.
        handoff: Text,
    },
    /// What no one call shows, such as a longer life.
    Told {
        /// It, in words.
        text: String,
    },
}

impl Example {
    pub(super) fn told(text: impl Into<String>) -> Example {
        Example::Told { text: text.into() }
    }
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Example::Call { tool, args } => {
                let shown =
                    |(name, value)| format!("{name}={}", subgrant_core::call::bounded(value, 200));
                write!(f, "{tool}({})", args.iter().map(shown).collect::<Vec<_>>().join(", "))
            }
            Example::Handoff { handoff } => write!(f, "handoff({handoff:?})"),
            Example::Told { text } => f.write_str(text),
        }
    }
}

/// A value that passes `rules` and fails `bound`. Null leaves the argument out.
pub(super) fn value(rules: &[&ArgRule], bound: Option<&ArgRule>, may_give: bool) -> Option<Value> {
    let fits = |value: &Value| {
        rules.iter().all(|rule| passes(rule, value)) && bound.is_none_or(|b| !passes(b, value))
    };
    let omitted = bound.is_none().then_some(Value::Null);
    omitted
        .into_iter()
        .chain(candidates(rules, bound).filter(|_| may_give))
        .chain([Value::Null])
        .find(fits)
}

/// A value that is not left out, and passes `rules` if any that is tried does.
pub(super) fn given_value(rules: &[&ArgRule]) -> Value {
    candidates(rules, None)
        .find(|value| rules.iter().all(|rule| passes(rule, value)))
        .unwrap_or_else(|| "...".into())
}

/// Whether `value` passes, where a path is taken to be real.
pub(super) fn passes(rule: &ArgRule, value: &Value) -> bool {
    let mut facts = PathFacts::default();
    take_as_real(value, &mut facts);
    rule.check(Some(value), &facts).is_ok()
}

/// Notes that each absolute path in `value` leads where it says.
pub(super) fn take_as_real(value: &Value, facts: &mut PathFacts) {
    match value {
        Value::String(path) if path.starts_with('/') => {
            facts.get_or_look(path, || PathFact {
                real: vec![path.to_string()],
                ..PathFact::default()
            });
        }
        Value::Array(items) => {
            for item in items {
                take_as_real(item, facts);
            }
        }
        Value::Object(members) => {
            for member in members.values() {
                take_as_real(member, facts);
            }
        }
        _ => {}
    }
}

fn candidates(rules: &[&ArgRule], bound: Option<&ArgRule>) -> impl Iterator<Item = Value> {
    let all = rules.iter().flat_map(|rule| rule.with_alternatives());
    let folders: Vec<&str> = all.flat_map(folders_of).chain(["/other"]).collect();
    let mut found = Vec::new();
    for condition in bound.into_iter().flat_map(in_written_order) {
        found.extend(breaking(&condition, &folders));
    }
    for condition in rules.iter().copied().flat_map(in_written_order) {
        found.extend(keeping(&condition, &folders));
    }
    // The least surprising number comes first, where the rules allow it.
    let usual = bound.is_none() && found.iter().any(|value| value.as_number().is_some());
    let strangers =
        STRANGERS.iter().copied().map(Value::from).chain([0.into(), true.into(), false.into()]);
    usual.then(|| 1.into()).into_iter().chain(found).chain(strangers)
}

fn folders_of(rule: &ArgRule) -> impl Iterator<Item = &str> {
    let local = rule.path_rule().and_then(PathRule::under).unwrap_or_default();
    let remote = rule.remote_paths().and_then(RemotePaths::under).unwrap_or_default();
    let all = local.iter().map(String::as_str).chain(remote.iter().map(Text::as_str));
    all.map(|folder| folder.trim_end_matches('/'))
}

/// A rule's conditions in the order of its JSON form, which decides the example that is shown.
fn in_written_order(rule: &ArgRule) -> Vec<Condition<'_>> {
    let mut conditions: Vec<_> = rule.conditions().collect();
    conditions.sort_by_key(|condition| condition.key().as_str());
    conditions
}

/// Values that are likely to pass `condition`. A path is looked for in `folders`.
fn keeping(condition: &Condition<'_>, folders: &[&str]) -> Vec<Value> {
    match condition {
        Condition::Min(limit) | Condition::Max(limit) => vec![(*limit).into()],
        Condition::OneOf(values) => values.to_vec(),
        Condition::Prefix(starts) => {
            each(starts, |start| vec![start.into(), format!("{start}example")])
        }
        Condition::MaxLength(_) => vec!["a".into(), "".into()],
        Condition::Matches(expression) => match regex_syntax::parse(expression) {
            Ok(hir) => (0..3).map(|nth| matching(&hir, nth).into()).collect(),
            Err(_) => Vec::new(),
        },
        Condition::Under(under) => each(under, paths_in),
        Condition::Except(globs) => each(globs, |glob| paths_taken_back(glob, folders)),
        Condition::Remote(remote) => {
            let taken_back = each(remote.except(), |glob| paths_taken_back(glob, folders));
            [each(remote.under().unwrap_or_default(), paths_in), taken_back].concat()
        }
        Condition::Host(hosts) => each(hosts.written(), urls_on),
        Condition::EmailDomain(domains) => {
            each(domains.written(), |domain| vec![format!("someone@{}", name_within(domain))])
        }
        Condition::Shell(commands) => each(commands.written(), |pattern| {
            let pattern = if pattern == READ_ONLY { "cat *" } else { pattern };
            vec![pattern.replace('*', "example"), pattern.trim_end_matches([' ', '*']).into()]
        }),
        Condition::Sql(rule) => sql::keeping(rule),
        Condition::AnyOf(rules) => {
            rules.iter().flat_map(in_written_order).flat_map(|it| keeping(&it, folders)).collect()
        }
        // A link is a text that holds one.
        Condition::Links(rule) => {
            in_written_order(rule).iter().flat_map(|it| keeping(it, folders)).collect()
        }
        // Most values pass these, so a stranger will do. What a source gives is tried elsewhere.
        Condition::NotOneOf(_) | Condition::ExceptedHosts(_) | Condition::From(_) => Vec::new(),
    }
}

/// Values that are likely to fail `condition`. A path is looked for in `folders`.
fn breaking(condition: &Condition<'_>, folders: &[&str]) -> Vec<Value> {
    match condition {
        Condition::Min(min) => vec![min.plus(-1).into()],
        Condition::Max(max) => vec![max.plus(1).into()],
        Condition::NotOneOf(values) => values.to_vec(),
        Condition::MaxLength(most) => vec!["a".repeat((*most).min(MAX_LENGTH) + 1).into()],
        Condition::Except(globs) => each(globs, |glob| paths_matching(glob, folders)),
        Condition::Remote(remote) => each(remote.except(), |glob| paths_matching(glob, folders)),
        Condition::ExceptedHosts(hosts) => each(hosts.written(), urls_on),
        Condition::Shell(commands) => {
            let excepted: Vec<&str> = commands.excepted().collect();
            each(&excepted, |pattern| vec![pattern.replace('*', "example")])
        }
        Condition::Sql(_) => vec![sql::NEVER_PASSES.into()],
        Condition::AnyOf(rules) => {
            rules.iter().flat_map(in_written_order).flat_map(|it| breaking(&it, folders)).collect()
        }
        Condition::Links(_) => vec!["see https://stranger.example".into()],
        // Most values fail these, so what the other policy lists, or a stranger, will do.
        Condition::OneOf(_)
        | Condition::From(_)
        | Condition::Prefix(_)
        | Condition::Matches(_)
        | Condition::Under(_)
        | Condition::Host(_)
        | Condition::EmailDomain(_) => Vec::new(),
    }
}

/// The texts that `make` gives for each pattern.
fn each(patterns: &[impl AsRef<str>], make: impl Fn(&str) -> Vec<String>) -> Vec<Value> {
    patterns.iter().flat_map(|pattern| make(pattern.as_ref())).map(Value::from).collect()
}

fn urls_on(pattern: &str) -> Vec<String> {
    let host = name_within(pattern.split('/').next().unwrap_or_default());
    vec![format!("https://{host}/"), format!("https://[{host}]/"), format!("https://{host}:8443/")]
}

fn name_within(pattern: &str) -> String {
    pattern.replace("*.", "sub.").replace('*', "other.example")
}

fn paths_in(folder: &str) -> Vec<String> {
    vec![format!("{}/example.txt", folder.trim_end_matches('/')), folder.into()]
}

fn paths_taken_back(glob: &str, folders: &[&str]) -> Vec<String> {
    glob.strip_prefix('!').map(|glob| paths_matching(glob, folders)).unwrap_or_default()
}

fn paths_matching(glob: &str, folders: &[&str]) -> Vec<String> {
    if glob.starts_with('!') {
        return Vec::new();
    }
    let name = glob.trim_start_matches("**/").replace("**", "*").replace('?', "a");
    let mut paths = Vec::new();
    for name in [name.replace('*', ""), name.replace('*', "example")] {
        if name.starts_with('/') {
            paths.push(name.replace('\\', ""));
        } else {
            paths.extend(folders.iter().map(|folder| format!("{folder}/{name}")));
            paths.push(name);
        }
    }
    paths
}

/// Some text that `hir` matches, taking the `nth` way wherever there is a choice.
fn matching(hir: &Hir, nth: usize) -> String {
    let text = match hir.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into(),
        HirKind::Class(Class::Unicode(class)) => {
            let holds = |letter: &char| {
                class.iter().any(|range| (range.start()..=range.end()).contains(letter))
            };
            let usual: Vec<char> = "a1Z-z9A".chars().filter(holds).collect();
            let first = class.iter().next().map(|range| range.start());
            usual.get(nth).or(usual.last()).copied().or(first).into_iter().collect()
        }
        HirKind::Repetition(repeat) => {
            let times = repeat.min.saturating_add(nth as u32).min(repeat.max.unwrap_or(u32::MAX));
            matching(&repeat.sub, nth).repeat((times as usize).min(MAX_LENGTH))
        }
        HirKind::Capture(capture) => matching(&capture.sub, nth),
        HirKind::Concat(parts) => parts.iter().map(|part| matching(part, nth)).collect(),
        HirKind::Alternation(ways) => {
            ways.get(nth).or(ways.last()).map(|way| matching(way, nth)).unwrap_or_default()
        }
        _ => String::new(),
    };
    text.chars().take(MAX_LENGTH).collect()
}
