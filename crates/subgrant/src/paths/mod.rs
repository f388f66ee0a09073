//! Where paths lead. This is all the I/O that a path rule needs, done before the ledger is locked.

pub(crate) mod line;
pub(crate) mod pattern;
mod stored;
mod tracked;

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use subgrant_core::reason::quoted;
use subgrant_core::rule::spelling::{may_hold, may_lie_in, same_letters};
use subgrant_core::rule::{MAX_ITEMS, PathFact, PathFacts, PathRule, starts_with_variable};

use crate::Value;

const MAX_PATH_BYTES: usize = 4096;

/// The most files and folders that are looked through for a recursive tool.
const MAX_ENTRIES: usize = 200_000;

/// Why a path is refused, as a clause that follows it.
type Refusal = &'static str;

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
    /// Every path rule on the call. They must all judge one spelling of a path.
    pub(crate) rules: &'a [&'a PathRule],
    /// The pattern with which it picks files, starting from the path.
    pub(crate) pattern: Option<&'a str>,
}

/// What a tool does with a name that is stored only in another Unicode form.
#[derive(Clone, Copy, PartialEq)]
enum OtherForm {
    Finds,
    Misses,
}

/// The real path of a rule's folder, which need not exist yet.
pub(crate) fn resolve_folder(base: &Path, folder: &str) -> Result<String, String> {
    let resolve = || {
        if folder.starts_with('~') {
            return Err("starts with `~`, which is not expanded");
        }
        text(&follow(&absolute(&base.join(folder))?, OtherForm::Finds, &mut Vec::new())?)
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
        rules: &[],
        pattern: None,
    };
    Some(look(given, &place).ok()?.real)
}

/// The folder that a call names for its relative paths, if every tool would read it alike.
pub(crate) fn start_folder(cwd: Option<&Path>, elsewhere: bool, named: &str) -> Option<PathBuf> {
    let is_adrift = elsewhere && cwd.is_none() && Path::new(named).is_relative();
    let is_clear = check_spelling(named).is_ok() && !may_climb(split_at_wildcard(named).1);
    (is_clear && !is_adrift).then(|| cwd.unwrap_or(Path::new("")).join(named))
}

/// Notes in `facts` where each path in `value` leads.
pub(crate) fn observe(rule: &PathRule, value: &Value, place: &Place<'_>, facts: &mut PathFacts) {
    if value.is_missing() && place.recursive {
        facts.note_unknown_folder();
    }
    // A rule refuses a longer list without reading it.
    let mut waiting = vec![value];
    for _ in 0..=MAX_ITEMS {
        match waiting.pop() {
            None => return,
            Some(Value::Array(items)) => waiting.extend(items.iter().take(MAX_ITEMS)),
            Some(Value::String(given)) if given.len() <= MAX_PATH_BYTES => {
                let fact = facts.get_or_look(given, || {
                    look(given, place).unwrap_or_else(|why| PathFact {
                        refused: Some(why.into()),
                        ..PathFact::default()
                    })
                });
                if place.recursive && rule.has_exceptions() {
                    look_below(rule, fact);
                }
                if let Some(pattern) = place.pattern
                    && let Err(why) = pattern::look_into(rule, given, pattern, place, fact)
                {
                    fact.refused = Some(why.into());
                }
            }
            Some(_) => {}
        }
    }
}

fn look(given: &str, place: &Place<'_>) -> Result<PathFact, Refusal> {
    check_spelling(given)?;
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
    let mut reals = readings(&path, &mut links)?;
    if !links.is_empty() && path.components().any(|part| part == Component::ParentDir) {
        // The system takes `link/..` from the link's target. Many tools tidy the path first.
        reals.extend(readings(&tidied(&path), &mut links)?);
        reals.dedup();
    }
    if links
        .iter()
        .any(|link| link.starts_with("/proc") || link.parent() == Some(Path::new("/dev")))
    {
        return Err("leads somewhere else in each process");
    }
    let texts = |paths: &[PathBuf]| paths.iter().map(|path| text(path)).collect::<Result<_, _>>();
    let mut fact = PathFact { real: texts(&reals)?, links: texts(&links)?, ..PathFact::default() };
    for real in &mut fact.real {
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
        let own = own.to_string_lossy();
        if fact.real.iter().any(|real| may_lie_in(real, &own)) {
            return Err("is the policy or lies in the store, which no rule admits");
        }
        if place.recursive && fact.real.iter().any(|real| may_hold(real, &own)) {
            return Err(
                "holds the policy or the store, which no rule admits: name a folder inside it",
            );
        }
    }
    Ok(())
}

/// Where `path` leads, both for a tool that finds names in another Unicode form and for one that
/// does not. Where the two differ only in that form, the stored one stands for both.
fn readings(path: &Path, links: &mut Vec<PathBuf>) -> Result<Vec<PathBuf>, Refusal> {
    let found = follow(path, OtherForm::Finds, links)?;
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

/// Refuses what some tools would take for another path than the system does.
fn check_spelling(given: &str) -> Result<(), Refusal> {
    let scheme = given.split_once(":/").map(|(scheme, _)| scheme);
    let is_scheme = |text: &str| text.len() > 1 && text.bytes().all(|b| b.is_ascii_alphanumeric());
    let is_windows_climb =
        || given.starts_with('\\') || given.contains("..\\") || given.contains("\\..");
    let has_drive = matches!(given.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    match given {
        "" => Err("is empty"),
        _ if given.len() > MAX_PATH_BYTES => Err("is too long"),
        _ if given.contains('\0') => Err("holds a NUL"),
        _ if given.starts_with('~') => Err("starts with `~`, which only some tools expand"),
        _ if starts_with_variable(given) => {
            Err("starts with a variable, which only some tools expand")
        }
        _ if given.trim() != given => Err("starts or ends with white space, which some tools trim"),
        _ if scheme.is_some_and(is_scheme) => Err("is a URL"),
        _ if cfg!(unix) && has_drive => {
            Err("starts with a drive letter: if it is a file's name, put `./` before it")
        }
        _ if cfg!(unix) && is_windows_climb() => Err("has a `\\` that some tools read as `/`"),
        _ => Ok(()),
    }
}

/// The leading segments that hold no wildcard, and the rest.
fn split_at_wildcard(given: &str) -> (&str, &str) {
    let Some(wild) = given.find(['*', '?', '[', '{']) else { return (given, "") };
    given.split_at(given.split_at(wild).0.rfind('/').map_or(0, |slash| slash + 1))
}

/// Whether a glob could lead above where it starts, as `**/../a`, `{..,b}/a` and `.*/a` can.
fn may_climb(glob: &str) -> bool {
    let is_dots = |segment: &str| {
        segment.len() > 1 && segment.starts_with('.') && segment.chars().all(|c| ".*?".contains(c))
    };
    // Brackets alone stand for one name, and are common in real ones: `[id]/../a`.
    glob.contains(['*', '?', '{'])
        && (glob.split(['/', '{', ',', '}']).any(|piece| piece == "..")
            || glob.rsplit('/').skip(1).any(is_dots)
            || glob.starts_with('{') && (glob.contains("{/") || glob.contains(",/")))
}

fn absolute(path: &Path) -> Result<PathBuf, Refusal> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    std::path::absolute(path).map_err(|_| "is relative, and the working directory is not known")
}

/// The real path that the system would reach, noting each link. What does not exist yet is taken
/// as it is written.
fn follow(
    path: &Path,
    other_form: OtherForm,
    links: &mut Vec<PathBuf>,
) -> Result<PathBuf, Refusal> {
    let mut real = PathBuf::new();
    for part in path.components() {
        step(&mut real, part);
        if !matches!(part, Component::Normal(_)) {
            continue;
        }
        let mut found = real.symlink_metadata();
        if other_form == OtherForm::Finds
            && found.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
            && let Some(stored) = stored::in_other_form(&real)?
        {
            real = stored;
            found = real.symlink_metadata();
        }
        match found {
            Ok(found) if found.is_symlink() => {
                let target =
                    real.canonicalize().map_err(|_| "goes through a link that leads nowhere")?;
                links.push(std::mem::replace(&mut real, target));
            }
            // Where names ignore case, this gives the file's own spelling.
            Ok(_) if cfg!(not(target_os = "linux")) => {
                real = real.canonicalize().map_err(unreadable)?
            }
            Ok(_) => stored::refuse_short_name(&real)?,
            Err(error)
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Err(unreadable(error));
            }
            Err(_) => {}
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

fn look_below(rule: &PathRule, fact: &mut PathFact) {
    for folder in fact.real.iter().filter(|real| rule.admits(real) && Path::new(real).is_dir()) {
        match first_exception(rule, Path::new(folder)) {
            Ok(found) => fact.holds.extend(found.filter(|found| !fact.holds.contains(found))),
            Err(why) => fact.refused = Some(why.into()),
        }
    }
}

/// A file below `folder` that the rule excepts. A link counts under both its names, and is not entered.
fn first_exception(rule: &PathRule, folder: &Path) -> Result<Option<String>, Refusal> {
    let (mut folders, mut seen) = (vec![folder.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        let entries = match folder.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            entries => entries.map_err(unreadable)?,
        };
        for entry in entries {
            seen += 1;
            if seen > MAX_ENTRIES {
                return Err("holds too many files to look through: name a folder inside it");
            }
            let entry = entry.map_err(unreadable)?;
            let (path, kind) = (entry.path(), entry.file_type().map_err(unreadable)?);
            let target = kind.is_symlink().then(|| path.canonicalize().ok()).flatten();
            let names = [Some(&path), target.as_ref()]
                .map(|name| name.map(|n| slashed(&n.to_string_lossy())));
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
    path.to_str().map(slashed).ok_or("leads to a name that is not UTF-8")
}

fn slashed(path: &str) -> String {
    path.replace(std::path::MAIN_SEPARATOR, "/")
}
