//! Other names for a folder: the links and mounts that a line makes, and those of `/proc`.

use crate::rule::shell::argument::{Argument, HOME, START};
use crate::rule::shell::folders::{is_absolute, joined};
use crate::rule::shell::programs::lists;
use crate::rule::shell::words::TOO_COMPLEX;
use crate::rule::shell::wrappers::{Unfolded, program_name};
use crate::rule::shell::{Command, Refusal};

const MAX_LINKS: usize = 256;

/// Each name that a line gives to a path, with that path.
#[derive(Default)]
pub(in crate::rule::shell) struct Links(Vec<(String, String)>);

impl Links {
    pub(in crate::rule::shell) fn made_by(line: &Unfolded) -> Result<Links, Refusal> {
        let mut links = Vec::new();
        for command in &line.line.commands {
            match program_name(command.name().unwrap_or_default()).as_str() {
                "ln" => links.extend(linked(command)),
                name if lists("docker nerdctl podman", name) => links.extend(mounted(command)),
                _ => {}
            }
        }
        if links.len() > MAX_LINKS { Err(TOO_COMPLEX) } else { Ok(Links(links)) }
    }

    /// Where `path` leads, if it goes through one of them.
    pub(in crate::rule::shell) fn followed(&self, path: &str) -> Vec<String> {
        let through = |(name, target): &(String, String)| {
            let rest = path.trim_start_matches("./").strip_prefix(name.as_str())?;
            // A link itself is made and removed with no harm to its target. A mount is its folder.
            let is_mount = name.starts_with('/') && target.ends_with("/.");
            (rest.starts_with('/') || rest.is_empty() && is_mount)
                .then(|| format!("{target}{rest}"))
        };
        self.0.iter().filter_map(through).collect()
    }
}

fn linked(command: &Command) -> Option<(String, String)> {
    let words = command.split().1.iter().skip(1).filter(|word| !word.text.starts_with('-'));
    let words: Vec<Argument> = words.map(Argument::of).collect();
    let [target, name] = words.as_slice() else { return None };
    let name = from_start(joined(command.folders.paths()?.first()?, name.known()?));
    let beside = name.rsplit_once('/').map_or("", |(folder, _)| folder);
    let target = from_start(joined(beside, target.paths()?.last()?));
    (!name.ends_with('/')).then(|| (name.trim_start_matches("./").into(), target))
}

fn mounted(command: &Command) -> Vec<(String, String)> {
    let mount = |option: &str, value: &str| {
        let field = |names| {
            value
                .split(',')
                .filter_map(|it| it.split_once('='))
                .find(|(name, _)| lists(names, name))
        };
        let (source, target) = match option {
            "-v" | "--volume" => value.split_once(':')?,
            "--mount" => (field("source src")?.1, field("destination dst target")?.1),
            _ => return None,
        };
        let source = source.strip_prefix('~').map_or(source.into(), |rest| format!("{HOME}{rest}"));
        // Any other source is the name of a volume.
        let is_path = is_absolute(&source) || source.starts_with('.');
        let source = from_start(joined(command.folders.paths()?.first()?, &source));
        let target = target.split(':').next()?.trim_end_matches('/');
        (is_path && target.starts_with('/')).then(|| (target.into(), format!("{source}/.")))
    };
    let words: Vec<Argument> = command.words.iter().map(Argument::of).collect();
    let apart = words.iter().zip(words.iter().skip(1));
    let apart = apart.filter_map(|(option, value)| option.known().zip(value.known()));
    let attached = words.iter().filter_map(|word| word.known()?.split_once('='));
    apart.chain(attached).filter_map(|(option, value)| mount(option, value)).collect()
}

/// `path`, with a plain `.` for what stands for the folder that the line starts in.
pub(in crate::rule::shell) fn from_start(path: String) -> String {
    if let Some(rest) = path.trim_start_matches('/').strip_prefix(START) {
        return format!(".{rest}");
    }
    // Any process's folder may be the one that the line starts in.
    let process = path.strip_prefix("/proc/").and_then(|rest| rest.split_once('/'));
    let (link, rest) = process.map(|(_, rest)| rest.split_once('/').unwrap_or((rest, ""))).unzip();
    match (link, rest) {
        (Some("cwd"), Some(rest)) => format!("./{rest}"),
        (Some("root"), Some(rest)) => format!("/{rest}"),
        _ => path,
    }
}
