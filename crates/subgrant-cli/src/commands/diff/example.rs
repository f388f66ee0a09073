//! Example calls. Values are drawn from the rules' own bounds, and then tried against the rules.

use std::fmt;

use regex_syntax::hir::{Class, Hir, HirKind};
use serde::Serialize;
use subgrant::{Object, Value};
use subgrant_core::Text;
use subgrant_core::rule::{ArgRule, PathFact, PathFacts};

/// Values that few rules allow, for getting past one that lists what it allows.
const STRANGERS: &[&str] =
    &["example", "https://other.example/", "someone@other.example", "/other/file"];

/// The longest text that is made up.
const MAX_LENGTH: usize = 4096;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Example {
    Call { tool: Text, args: Object },
    Handoff { handoff: Text },
    Told { text: String },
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
    if let Some(path) = value.as_str().filter(|path| path.starts_with('/')) {
        facts.get_or_look(path, || PathFact { real: vec![path.into()], ..PathFact::default() });
    }
    rule.check(Some(value), &facts).is_ok()
}

fn candidates(rules: &[&ArgRule], bound: Option<&ArgRule>) -> impl Iterator<Item = Value> {
    let folders = rules.iter().filter_map(|rule| rule.path_rule()?.under()).flatten();
    let folders: Vec<&str> =
        folders.map(|folder| folder.trim_end_matches('/')).chain(["/other"]).collect();
    let mut found = Vec::new();
    for (rule, is_bound) in
        bound.iter().map(|rule| (rule, true)).chain(rules.iter().map(|rule| (rule, false)))
    {
        let Value::Object(keys) = rule.to_value() else { continue };
        for (key, limit) in keys.iter() {
            for item in limit.as_array().unwrap_or(std::slice::from_ref(limit)) {
                found.extend(if is_bound {
                    breaking(key, item, &folders)
                } else {
                    keeping(key, item)
                });
            }
        }
    }
    // The least surprising number comes first, where the rules allow it.
    let usual = bound.is_none() && found.iter().any(|value| value.as_number().is_some());
    let strangers =
        STRANGERS.iter().copied().map(Value::from).chain([0.into(), true.into(), false.into()]);
    usual.then(|| 1.into()).into_iter().chain(found).chain(strangers)
}

fn keeping(key: &str, item: &Value) -> Vec<Value> {
    let text = item.as_str().unwrap_or_default();
    let texts = match key {
        "min" | "max" | "one_of" => return vec![item.clone()],
        "prefix" => vec![text.into(), format!("{text}example")],
        "max_length" => vec!["a".into(), String::new()],
        "matches" => regex_syntax::parse(text)
            .iter()
            .flat_map(|hir| [0, 1, 2].map(|nth| matching(hir, nth)))
            .collect(),
        "under" => vec![format!("{}/example.txt", text.trim_end_matches('/')), text.into()],
        "host" => {
            let host = text
                .split('/')
                .next()
                .unwrap_or_default()
                .replace("*.", "sub.")
                .replace('*', "other.example");
            vec![
                format!("https://{host}/"),
                format!("https://[{host}]/"),
                format!("https://{host}:8443/"),
            ]
        }
        "email_domain" => {
            vec![format!("someone@{}", text.replace("*.", "sub.").replace('*', "other.example"))]
        }
        "shell" => vec![text.replace('*', "example"), text.trim_end_matches([' ', '*']).into()],
        _ => Vec::new(),
    };
    texts.into_iter().map(Value::from).collect()
}

fn breaking(key: &str, item: &Value, folders: &[&str]) -> Vec<Value> {
    let number = item.as_number().map_or(0.0, |number| number.get());
    match key {
        "min" => vec![(number - 1.0).into()],
        "max" => vec![(number + 1.0).into()],
        "not_one_of" => vec![item.clone()],
        "max_length" => vec!["a".repeat((number as usize).min(MAX_LENGTH) + 1).into()],
        "except" => {
            let name = item
                .as_str()
                .unwrap_or_default()
                .trim_start_matches("**/")
                .replace("**", "*")
                .replace('?', "a");
            let names = [name.replace('*', ""), name.replace('*', "example")];
            let within = |name: &String| -> Vec<Value> {
                if name.starts_with('/') {
                    return vec![name.replace('\\', "").into()];
                }
                folders.iter().map(|folder| format!("{folder}/{name}").into()).collect()
            };
            names.iter().flat_map(within).collect()
        }
        _ => Vec::new(),
    }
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
