//! Where paths lead. This is all the I/O that a path rule needs, done before the ledger is locked.

mod held;
pub(crate) mod line;
mod patch;
pub(crate) mod pattern;
mod stored;
mod tracked;
mod walk;

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use subgrant_core::policy::Policy;
use subgrant_core::reason::quoted;
use subgrant_core::rule::platform::Platform;
use subgrant_core::rule::spelling::{
    Disk, check_spelling, may_climb, may_hold, may_lie_in, same_letters, split_at_wildcard,
};
use subgrant_core::rule::{Access, ArgRule, Filter, PathFact, PathFacts, PathRule};

use self::held::Held;
pub(crate) use self::stored::Listings;
use crate::Value;
use crate::platform::real_path;

const HOST: Platform = Platform::HOST;

const MAX_PATH_BYTES: usize = 4096;

/// The most files and folders that are looked through for a recursive tool.
const MAX_ENTRIES: usize = 200_000;

/// How many globs a file may be tried against for each time that it counts towards that.
const GLOBS_PER_ENTRY: usize = 32;

/// Why a path is refused, as a clause that follows it.
type Refusal = &'static str;

const ELSEWHERE: Refusal = "leads somewhere else in each process";

/// The tool that is given a path.
pub(crate) struct Place<'a> {
    /// Where it resolves a relative path, if not in this process's working directory.
    pub(crate) cwd: Option<&'a Path>,
    /// Whether it runs where that directory says nothing of a relative path.
    pub(crate) elsewhere: bool,
    /// Whether it reaches everything below a folder.
    pub(crate) recursive: bool,
    /// The real paths that no rule admits.
    pub(crate) protected: &'a [PathBuf],
    /// The run's policy, whose files are among those.
    pub(crate) policy: Option<&'a Policy>,
    /// How it picks the files below a folder, if it is known to do nothing but read.
    pub(crate) reading: Option<&'a Filter>,
    /// Every path rule on the call. They must all judge one spelling of a path.
    pub(crate) rules: &'a [&'a PathRule],
    /// The pattern with which it picks files, starting from the path.
    pub(crate) pattern: Option<&'a str>,
    /// The folders that this call has already listed.
    pub(crate) listings: &'a Listings,
}

impl Place<'_> {
    /// Whether `own`, which is protected, is a policy file. That is no secret, so it may be read.
    fn is_policy(&self, own: &Path) -> bool {
        self.policy.iter().flat_map(|policy| policy.files()).any(|file| Path::new(file) == own)
    }
}

/// What a tool does with a name that is stored only in another Unicode form.
#[derive(Clone, Copy)]
enum OtherForm<'a> {
    Finds(&'a Listings),
    Misses,
}

/// The real path of a rule's folder, which need not exist yet.
pub(crate) fn resolve_folder(base: &Path, folder: &str) -> Result<String, String> {
    let resolve = || {
        if folder.starts_with('~') {
            return Err("starts with `~`, which is not expanded");
        }
        text(&follow(
            &absolute(&base.join(folder))?,
            OtherForm::Finds(&Listings::default()),
            &mut Vec::new(),
        )?)
    };
    resolve().map_err(|why| format!("the folder {} {why}", quoted(folder)))
}

/// Where a call's path leads from `cwd`, if it is one that a rule could admit.
pub fn real_paths(cwd: Option<&Path>, given: &str) -> Option<Vec<String>> {
    let place = Place {
        cwd,
        elsewhere: false,
        recursive: false,
        protected: &[],
        policy: None,
        reading: None,
        rules: &[],
        pattern: None,
        listings: &Listings::default(),
    };
    Some(look(given, &place).ok()?.real)
}

/// The folder that a call names for its relative paths, if every tool would read it alike.
pub(crate) fn start_folder(cwd: Option<&Path>, elsewhere: bool, named: &str) -> Option<PathBuf> {
    let is_adrift = elsewhere && cwd.is_none() && Path::new(named).is_relative();
    let is_clear = check_spelling(named, Disk::Local(HOST)).is_ok()
        && !may_climb(split_at_wildcard(&HOST.slashed(named)).1);
    (is_clear && !is_adrift).then(|| cwd.unwrap_or(Path::new("")).join(named))
}

/// Notes in `facts` what `rule` must know of a recursive tool, apart from what the disk holds.
pub(crate) fn note_search(rule: &ArgRule, values: &[Value], facts: &mut PathFacts) {
    if values.iter().any(Value::is_missing) {
        facts.note_unknown_folder();
    }
    if rule.with_alternatives().into_iter().any(|rule| rule.remote_paths().is_some()) {
        facts.note_search();
    }
}

/// Notes in `facts` where each path in `values` leads. They are within the limits on size.
pub(crate) fn observe(rule: &PathRule, values: &[Value], place: &Place<'_>, facts: &mut PathFacts) {
    let (mut waiting, mut entries_seen) = (Vec::from_iter(values), 0);
    while let Some(value) = waiting.pop() {
        match value {
            Value::Array(items) => waiting.extend(items.iter()),
            Value::String(given) if given.len() <= MAX_PATH_BYTES => {
                let fact = facts.get_or_look(given, || {
                    look(given, place).unwrap_or_else(|why| PathFact {
                        refused: Some(why.into()),
                        ..PathFact::default()
                    })
                });
                if let Some(filter) = place.reading.filter(|_| place.recursive) {
                    search_below(rule, filter, place, fact, &mut entries_seen);
                } else if place.recursive && rule.has_exceptions() {
                    look_below(rule, fact, &mut entries_seen);
                }
                if let Some(pattern) = place.pattern
                    && let Err(why) = pattern::look_into(rule, given, pattern, place, fact)
                {
                    fact.refused = Some(why.into());
                }
            }
            _ => {}
        }
    }
}

fn look(given: &str, place: &Place<'_>) -> Result<PathFact, Refusal> {
    check_spelling(given, Disk::Local(HOST))?;
    let given = &*HOST.slashed(given);
    if place.elsewhere && place.cwd.is_none() && Path::new(given).is_relative() {
        return Err("is relative, and this tool may start it anywhere: give the absolute path");
    }
    let from_cwd = |path| absolute(&place.cwd.unwrap_or(Path::new("")).join(path));
    let mut path = from_cwd(given)?;
    let (fixed, wild) = split_at_wildcard(given);
    if may_climb(wild) {
        return Err("could leave its folder in a tool that expands wildcards");
    }
    if place.recursive && !wild.is_empty() && !path.exists() {
        // A search for `kb/*.md` looks through all of `kb`.
        path = from_cwd(fixed)?;
    }
    let mut links = Vec::new();
    let mut reals = readings(&path, place, &mut links)?;
    if !links.is_empty() && path.components().any(|part| part == Component::ParentDir) {
        // The system takes `link/..` from the link's target. Many tools tidy the path first.
        reals.extend(readings(&tidied(&path), place, &mut links)?);
        reals.dedup();
    }
    if links
        .iter()
        .any(|link| link.starts_with("/proc") || link.parent() == Some(Path::new("/dev")))
    {
        return Err(ELSEWHERE);
    }
    let texts = |paths: &[PathBuf]| paths.iter().map(|path| text(path)).collect::<Result<_, _>>();
    let mut fact = PathFact { real: texts(&reals)?, links: texts(&links)?, ..PathFact::default() };
    for real in &mut fact.real {
        HOST.check_real(real)?;
        if let Some(respelled) = place.rules.iter().find_map(|rule| stored::as_in_rule(rule, real))
        {
            *real = respelled;
        }
    }
    refuse_protected(&fact, place)?;
    Ok(fact)
}

fn refuse_protected(fact: &PathFact, place: &Place<'_>) -> Result<(), Refusal> {
    for own in place.protected.iter().filter(|own| own.has_root()) {
        if place.reading.is_some() && place.is_policy(own) {
            continue;
        }
        let own = own.to_string_lossy();
        if fact.real.iter().any(|real| may_lie_in(real, &own)) {
            return Err("is the policy or lies in the store, which no rule admits");
        }
        // A search with a filter may well pass it by.
        let takes_all = place.recursive && place.reading.is_none();
        if takes_all && fact.real.iter().any(|real| may_hold(real, &own)) {
            return Err(
                "holds the policy or the store, which no rule admits: name a folder inside it",
            );
        }
    }
    Ok(())
}

/// Where `path` leads, both for a tool that finds names in another Unicode form and for one that
/// does not. Where the two differ only in that form, the stored one stands for both.
fn readings(
    path: &Path,
    place: &Place<'_>,
    links: &mut Vec<PathBuf>,
) -> Result<Vec<PathBuf>, Refusal> {
    let found = follow(path, OtherForm::Finds(place.listings), links)?;
    if path.as_os_str().is_ascii() {
        return Ok(vec![found]);
    }
    let mut own_links = Vec::new();
    let missed = follow(path, OtherForm::Misses, &mut own_links)?;
    own_links.retain(|link| !links.contains(link));
    links.extend(own_links);
    let is_alike = same_letters(&text(&found)?, &text(&missed)?);
    Ok(if is_alike { vec![found] } else { vec![found, missed] })
}

fn absolute(path: &Path) -> Result<PathBuf, Refusal> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    std::path::absolute(path).map_err(|_| "is relative, and the working directory is not known")
}

/// The real path that the system would reach, noting each link. What does not exist yet is taken
/// as it is written.
fn follow(
    path: &Path,
    other_form: OtherForm<'_>,
    links: &mut Vec<PathBuf>,
) -> Result<PathBuf, Refusal> {
    let mut real = PathBuf::new();
    // How many of the last names of `real` do not exist. Nothing is looked for below such a name.
    let mut missing = 0_usize;
    for part in path.components() {
        step(&mut real, part);
        match part {
            Component::Normal(_) if missing == 0 => {}
            Component::Normal(_) => {
                missing += 1;
                continue;
            }
            Component::ParentDir => {
                missing = missing.saturating_sub(1);
                continue;
            }
            Component::Prefix(_) | Component::RootDir | Component::CurDir => continue,
        }
        let mut found = real.symlink_metadata();
        if let OtherForm::Finds(listings) = other_form
            && found.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
            && let Some(stored) = listings.in_other_form(&real)?
        {
            real = stored;
            found = real.symlink_metadata();
        }
        match found {
            Ok(found) if found.is_symlink() => {
                let target =
                    real_path(&real).map_err(|_| "goes through a link that leads nowhere")?;
                links.push(std::mem::replace(&mut real, target));
            }
            // Where names ignore case, this gives the file's own spelling.
            Ok(_) if cfg!(not(target_os = "linux")) => {
                real = real_path(&real).map_err(unreadable)?
            }
            Ok(_) => stored::refuse_short_name(&real)?,
            // There, no name can hold a wildcard.
            Err(error) if cfg!(windows) && error.kind() == ErrorKind::InvalidFilename => {
                missing = 1
            }
            Err(error)
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Err(unreadable(error));
            }
            Err(_) => missing = 1,
        }
    }
    Ok(real)
}

fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    path.components().for_each(|part| step(&mut tidy, part));
    tidy
}

fn step(path: &mut PathBuf, part: Component<'_>) {
    match part {
        Component::CurDir => {}
        Component::ParentDir => _ = path.pop(),
        _ => path.push(part),
    }
}

fn search_below(
    rule: &PathRule,
    filter: &Filter,
    place: &Place<'_>,
    fact: &mut PathFact,
    entries: &mut usize,
) {
    let (rules, access) = (&[rule], Access::Read);
    let mut held =
        Held { rules, place, filter, access, follows_links: false, best_effort: false, entries };
    for folder in fact.real.clone().iter().filter(|it| rule.admits(it) && Path::new(it).is_dir()) {
        if let Err(why) = held.add_below(Path::new(folder), fact) {
            fact.refused = Some(why.into());
        }
    }
}

fn look_below(rule: &PathRule, fact: &mut PathFact, seen: &mut usize) {
    for folder in fact.real.iter().filter(|real| rule.admits(real) && Path::new(real).is_dir()) {
        match first_exception(rule, Path::new(folder), seen) {
            Ok(found) => fact.holds.extend(found.filter(|found| !fact.holds.contains(found))),
            Err(why) => fact.refused = Some(why.into()),
        }
    }
}

/// A file below `folder` that the rule excepts. A link counts under both its names, and is not entered.
fn first_exception(
    rule: &PathRule,
    folder: &Path,
    seen: &mut usize,
) -> Result<Option<String>, Refusal> {
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        let entries = match folder.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            entries => entries.map_err(unreadable)?,
        };
        for entry in entries {
            *seen += rule.glob_count().div_ceil(GLOBS_PER_ENTRY);
            if *seen > MAX_ENTRIES {
                return Err(held::TOO_MANY);
            }
            let entry = entry.map_err(unreadable)?;
            let (path, kind) = (entry.path(), entry.file_type().map_err(unreadable)?);
            let target = kind.is_symlink().then(|| real_path(&path).ok()).flatten();
            let names = [Some(&path), target.as_ref()]
                .map(|name| name.map(|n| spelled(&n.to_string_lossy())));
            if let Some(name) = names.into_iter().flatten().find(|name| rule.excepts(name)) {
                return Ok(Some(name));
            }
            folders.extend(kind.is_dir().then_some(path));
        }
    }
    Ok(None)
}

fn unreadable(_: std::io::Error) -> Refusal {
    "cannot be looked at"
}

fn text(path: &Path) -> Result<String, Refusal> {
    path.to_str().map(spelled).ok_or("leads to a name that is not UTF-8")
}

fn spelled(path: &str) -> String {
    HOST.real(path)
}
