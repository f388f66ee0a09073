//! Rules for the hosts that a tool fetches from, and for the folders that it works in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use subgrant::{Object, Value};
use subgrant_core::origin::normal::{Form, Normal};
use subgrant_core::rule::{Key, url_host};

use super::{Argument, Note, Rule, from, is_whole, keyed, listing};
use crate::learn::folders::{Folders, Site};
use crate::learn::guess::words::FOLDERS;
use crate::learn::guess::{Effect, words_of};
use crate::learn::seen::{SeenField, SeenValue};

pub(super) fn hosts(argument: &Argument<'_>) -> Rule {
    let (mut hosts, mut bare, mut odd) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for value in argument.seen.each().map(|seen| &seen.value) {
        let text = value.as_str().unwrap_or_default();
        let normal = Normal::of(text);
        if let Some(host) = url_host(text) {
            hosts.insert(host);
        } else if let Some(host) = url_host(&normal.text).filter(|_| normal.form == Form::Link) {
            bare.insert(host.replace('.', "\\."));
        } else {
            odd.push(value);
        }
    }
    // `host` takes no URL without its scheme, since clients differ on what that means.
    let without_scheme = (!bare.is_empty()).then(|| {
        keyed(Key::Matches, format!("(https?://)?({})(/\\S*)?", Vec::from_iter(bare).join("|")))
    });
    let hosts = (!hosts.is_empty()).then(|| keyed(Key::Host, hosts.into_iter().collect::<Value>()));
    let rules = [Some(from(&argument.sources)), hosts, without_scheme, listing(odd)];
    Rule::of(rules.into_iter().flatten(), Note::Plain("any page on these hosts"))
}

/// Whether the paths of `seen` lead to something on this machine, or into the agent's own space.
pub(in crate::learn) fn are_local(seen: &SeenField) -> bool {
    seen.each().any(|seen| local_start(seen).is_some())
        || seen.texts().any(|path| virtual_top(path).is_some())
}

/// The top folder of a path such as `/notes/a.md`, if no disk has one of that name. Frameworks give
/// an agent such a space of its own, in which it makes a new folder for each job.
fn virtual_top(path: &str) -> Option<&str> {
    const REAL: &[&str] = &[
        "/Users",
        "/Volumes",
        "/app",
        "/data",
        "/etc",
        "/home",
        "/mnt",
        "/srv",
        "/var",
        "/workspace",
    ];
    let top = path.get(..=path.strip_prefix('/')?.find('/').unwrap_or(path.len() - 1))?;
    (!REAL.contains(&top) && !Path::new(top).exists()).then_some(top)
}

/// The folder from which the path, or the folder that holds it, is found on this machine.
fn local_start(seen: &SeenValue) -> Option<Option<&Path>> {
    let path = Path::new(seen.value.as_str().filter(|text| !text.is_empty())?);
    // The root and the working folder are always there, so they show nothing.
    let folder = path.parent().filter(|folder| folder.file_name().is_some());
    let exists = |cwd: &Option<&Path>| {
        let start = cwd.unwrap_or(Path::new(""));
        let is_known = path.is_absolute() || cwd.is_some();
        is_known && [path].into_iter().chain(folder).any(|path| start.join(path).exists())
    };
    seen.cwds.iter().map(Option::as_deref).find(exists)
}

pub(super) fn folders(argument: &Argument<'_>, site: &Site) -> Rule {
    if argument.is_elsewhere && argument.effect == Effect::Reads {
        return Rule::open(Note::Plain("a path on another machine"));
    }
    let is_folder = words_of(argument.name).last().is_some_and(|word| FOLDERS.has(word));
    let (mut local, mut remote, mut alone) = (Folders::default(), BTreeSet::new(), Vec::new());
    let mut is_at_virtual_top = false;
    for seen in argument.seen.each() {
        let path = seen.value.as_str().filter(|text| is_whole(text)).unwrap_or_default();
        let start = local_start(seen).filter(|_| !argument.is_elsewhere);
        if start.is_some_and(|cwd| local.add(path, (true, is_folder), cwd, site)) {
            continue;
        }
        let is_plain =
            !path.contains(['*', '\\', '~', '$']) && !path.split('/').any(|name| name == "..");
        let folder =
            if is_folder { Some(path) } else { path.rsplit_once('/').map(|(folder, _)| folder) };
        match folder.filter(|_| is_plain) {
            Some("") if !path.is_empty() => is_at_virtual_top = true,
            Some(folder) if !["", "."].contains(&folder) => {
                remote.insert(
                    virtual_top(folder).filter(|_| !argument.is_elsewhere).unwrap_or(folder),
                );
            }
            _ => alone.push(&seen.value),
        }
    }

    let mut note = Note::Plain("these, and anything below them");
    let mut rules = vec![from(&argument.sources)];
    if !local.is_empty() {
        let keys = local.rule(site).keys;
        if keys.iter().any(|(key, _)| *key == Key::Except) {
            note = Note::Review("a call named the whole project, so all of it is open");
        }
        rules.push(keys.into_iter().map(|(key, value)| (key.as_str(), value)).collect());
    }
    if !remote.is_empty() {
        let mut rule: Object = keyed(Key::Under, remote.into_iter().collect::<Value>());
        rule.insert(Key::Remote.as_str(), true);
        rules.push(rule);
        if !argument.is_elsewhere {
            note = Note::Review("not found on this machine, so taken to be on another");
        }
    }
    // No real tool keeps its files at the very top of a disk.
    rules.extend(is_at_virtual_top.then(|| keyed(Key::Matches, "/\\w[\\w. -]*")));
    if rules.len() == 1 {
        note = Note::None;
    }
    rules.extend(listing(alone));
    Rule::of(rules, note)
}

/// The rule on the files that command lines write.
pub(in crate::learn) fn places_to_write(places: BTreeSet<PathBuf>, site: &Site) -> Object {
    let keys = Folders::from(places.clone()).rule(site).keys;
    let mut rule: Object = keys.into_iter().map(|(key, value)| (key.as_str(), value)).collect();
    let own = rule.remove(Key::Except.as_str()).unwrap_or_default();
    // git's own files can name a program to run, and a home folder is no part of a project.
    let git = places.iter().map(|place| place.join(".git")).filter(|git| git.exists());
    let home = std::env::home_dir().filter(|home| places.iter().any(|it| home.starts_with(it)));
    let others = git.chain(home).map(|path| Value::from(site.spell(&path)));
    let except: Value = own.as_array().unwrap_or_default().iter().cloned().chain(others).collect();
    if !except.is_missing() {
        rule.insert(Key::Except.as_str(), except);
    }
    rule
}
