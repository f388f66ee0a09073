//! `subgrant init claude-code`: a starter policy, and the hook in the project's settings.

mod settings;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use subgrant::internal::prepare_store_folder;

use super::hook::Host;
use crate::failure::{Failure, Result};
use crate::options::Shared;
use crate::terminal::{self, inert};

const STARTER: &str = include_str!("starter.yaml");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The program to guard
    host: Host,
    /// The settings file to add the hook to
    #[arg(long, value_name = "FILE", default_value = ".claude/settings.json")]
    settings: PathBuf,
}

pub(crate) fn run(
    Args { host: Host::ClaudeCode, settings: file }: Args,
    shared: &Shared,
) -> Result {
    let store = shared.store()?;
    let folder = store.path().ok_or(Failure::usage("the hook needs a store that is a folder"))?;
    let before = match std::fs::read_to_string(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        text => text.map_err(at(&file))?,
    };
    let unmerged =
        |why| Failure::usage(format!("{}: {why}, so nothing was changed", file.display()));
    let merged = settings::merged(&before, &hook_command(shared)?).map_err(unmerged)?;

    let policy = shared.policy_path();
    let is_new = create(&policy, STARTER).map_err(at(&policy))?;
    prepare_store_folder(folder).map_err(at(folder))?;
    merged.iter().try_for_each(|text| replace(&file, text)).map_err(at(&file))?;

    let mut out = terminal::stdout();
    let (policy, file) = (inert(&policy.to_string_lossy()), inert(&file.to_string_lossy()));
    writeln!(
        out,
        "{} {policy}",
        if is_new { "Wrote a starter policy to" } else { "Kept the policy in" }
    )?;
    writeln!(
        out,
        "{} {file}",
        if merged.is_some() { "Added the hook to" } else { "The hook is already in" }
    )?;
    if settings::disables_hooks(&before) {
        writeln!(
            out,
            "warning: `disableAllHooks` is set there, so nothing is guarded until it is removed"
        )?;
    }
    writeln!(out, "Next: edit the policy, run `subgrant check`, and start a new conversation.")?;
    Ok(out.flush()?)
}

/// The line that Claude Code's shell will run, with the options that `init` was given.
fn hook_command(shared: &Shared) -> Result<String> {
    let own = std::env::current_exe()?.canonicalize()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let name = own.file_name().unwrap_or_default();
    let found =
        std::env::split_paths(&path).find_map(|folder| folder.join(name).canonicalize().ok());
    // The bare name also serves whoever shares the settings file.
    let program = if found.as_ref() == Some(&own) { Path::new(name) } else { &own };

    let mut words = vec![program.as_os_str(), "hook".as_ref(), "claude-code".as_ref()];
    for (flag, value) in [("--policy", &shared.policy), ("--store", &shared.store)] {
        words.extend(value.iter().flat_map(|value| [flag.as_ref(), value.as_os_str()]));
    }
    let words: Option<Vec<&str>> = words.into_iter().map(|word| word.to_str()).collect();
    shlex::try_join(words.ok_or(Failure::usage("a path is not UTF-8"))?).map_err(Failure::usage)
}

/// Writes a file unless it exists, and says whether it did.
fn create(path: &Path, text: &str) -> io::Result<bool> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    match std::fs::File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(text.as_bytes()).map(|()| true),
    }
}

/// Replaces a file whole or not at all, keeping its mode and any link to it.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    if create(path, text)? {
        return Ok(());
    }
    let real = path.canonicalize()?;
    let draft = real.with_added_extension(format!("{}.new", std::process::id()));
    let mut file = std::fs::File::create_new(&draft)?;
    file.set_permissions(real.metadata()?.permissions())?;
    let replaced = file.write_all(text.as_bytes()).and_then(|()| std::fs::rename(&draft, real));
    replaced.inspect_err(|_| _ = std::fs::remove_file(&draft))
}

fn at(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::usage(format!("{}: {error}", path.display()))
}
