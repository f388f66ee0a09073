//! Grants that could reach the store or the policy file, where access is root authority.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use subgrant::Policy;
use subgrant_core::authority::Ask;
use subgrant_core::policy::Tool;
use subgrant_core::rule::ArgRule;

use super::holdings::Holding;
use super::lint::Lint;
use super::never::{folders, texts};

/// A policy does not say what a tool does, so this goes by the words in its scope.
const LOCAL_WORDS: &[&str] =
    &["fs", "file", "files", "filesystem", "shell", "bash", "exec", "terminal"];

/// Programs that read, write or run whatever their arguments name.
const OPEN_ENDED: &[&str] = &[
    "*", "awk", "bash", "cat", "chmod", "cp", "curl", "dd", "env", "find", "grep", "head", "less",
    "ln", "mv", "node", "npx", "perl", "python", "python3", "rg", "rm", "rsync", "ruby", "sed",
    "sh", "subgrant", "sudo", "tail", "tar", "tee", "xargs", "zsh",
];

pub(super) fn check(lint: &mut Lint<'_>, holdings: &[Holding], store: Option<&Path>) {
    let policy = lint.policy;
    let store = store.and_then(|folder| policy.resolve(folder.to_str()?).ok());
    let file = policy.compiled().source.as_ref().map(|source| source.file.to_string());
    let guarded = [("the store", store), ("the policy file", file)];
    let guarded: Vec<(&str, PathBuf)> =
        guarded.into_iter().filter_map(|(what, path)| Some((what, path?.into()))).collect();

    let mut scopes: BTreeMap<&str, bool> = BTreeMap::new();
    for tool in policy.compiled().tools.values() {
        *scopes.entry(tool.scope.as_str()).or_default() |= seems_local(tool);
    }
    for holding in holdings {
        let (agent, own) = (holding.agent(), &holding.authority.parts().scopes);
        for (scope, is_local) in scopes.iter().filter(|(scope, _)| own.covers(scope)) {
            let blocks = || holding.authority.blocks_on(scope).map(|block| &block.rules);
            // What a person must approve is their business.
            if blocks().any(|rules| rules.ask == Ask::Always) {
                continue;
            }
            let rules = blocks().flat_map(|rules| rules.all());
            let rules: Vec<&ArgRule> = rules.map(|(_, rule)| rule).collect();
            if let Some(how) = reaches(policy, &rules, *is_local, &guarded) {
                let written =
                    own.iter().find(|own| own.covers(scope)).map_or(*scope, |own| own.as_str());
                lint.warn(
                    "reaches_store",
                    agent,
                    &["scopes", written],
                    format!("`{agent}` holds `{scope}` {how}"),
                );
            }
        }
    }
}

fn seems_local(tool: &Tool) -> bool {
    tool.recursive
        || tool.cwd.is_some()
        || tool.args.contains_key("path")
        || tool.scope.as_str().split(['.', '_', '-']).any(|word| LOCAL_WORDS.contains(&word))
}

/// Rules meet by conjunction, so one that keeps a call away is enough.
fn reaches(
    policy: &Policy,
    rules: &[&ArgRule],
    is_local: bool,
    guarded: &[(&str, PathBuf)],
) -> Option<String> {
    let having = |key| rules.iter().copied().filter(move |rule| rule.to_value().get(key).is_some());
    if having("shell").next().is_some() {
        let open = having("shell")
            .map(|rule| texts(&rule.to_value(), "shell").find(is_open_ended).map(String::from));
        let pattern = open.collect::<Option<Vec<_>>>()?.pop()?;
        return Some(format!(
            "with the pattern `{pattern}`, which could reach the store or the policy file"
        ));
    }
    let paths: Vec<&ArgRule> =
        rules.iter().copied().filter(|rule| rule.path_rule().is_some()).collect();
    if paths.is_empty() {
        let is_listed = having("one_of").next().is_some();
        let how = "with no `under` or `shell` rule, so it could reach the store or the policy file";
        return (is_local && !is_listed).then(|| how.into());
    }
    let admits = |rule: &&ArgRule, path: &Path| {
        let (written, under) = (rule.to_value(), folders(policy, rule));
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        (written.get("under").is_none()
            || under.iter().any(|top| path.starts_with(top) || top.starts_with(path)))
            && !texts(&written, "except").any(|glob| glob.contains(name))
    };
    let (what, path) =
        guarded.iter().find(|(_, path)| paths.iter().all(|rule| admits(rule, path)))?;
    Some(format!(
        "over a folder that holds {what} ({}). A path rule refuses it by name, but a tool that \
         works on whole folders could reach it: move it out, or list it in `except`",
        path.display()
    ))
}

fn is_open_ended(pattern: &&str) -> bool {
    let mut words = pattern.split_whitespace();
    let program = words.next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    pattern.ends_with('*') && OPEN_ENDED.contains(&program)
}
