//! `subgrant init`: a starter policy, and the hook in the project's settings.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};

use subgrant_hooks::Change;

use super::hook::Host;
use crate::failure::{Failure, Result};
use crate::options::Shared;
use crate::terminal::{self, inert};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The program to guard
    host: Host,
    /// The settings file to add the hook to
    #[arg(long, value_name = "FILE", default_value = ".claude/settings.json")]
    settings: PathBuf,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let (store, policy) = (shared.store()?, shared.policy_path());
    let command = hook_command(args.host, shared)?;
    let installed =
        subgrant_hooks::install(args.host.dialect(), &command, &args.settings, &policy, &store)
            .map_err(Failure::usage)?;

    let mut out = terminal::stdout();
    let policy = inert(&policy.to_string_lossy());
    match installed.policy {
        Change::Written => writeln!(out, "Wrote a starter policy to {policy}")?,
        Change::Kept => writeln!(out, "Kept the policy in {policy}")?,
    }
    let settings = inert(&args.settings.to_string_lossy());
    match installed.settings {
        Change::Written => writeln!(out, "Added the hook to {settings}")?,
        Change::Kept => writeln!(out, "The hook is already in {settings}")?,
    }
    if let Some(key) = installed.disabled_by {
        writeln!(out, "warning: `{key}` is set there, so nothing is guarded until it is removed")?;
    }
    writeln!(out, "Next: edit the policy, run `subgrant check`, and start a new conversation.")?;
    Ok(out.flush()?)
}

/// The line that the host's shell will run, with the options that `init` was given.
fn hook_command(host: Host, shared: &Shared) -> Result<String> {
    let own = std::env::current_exe()?.canonicalize()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let name = own.file_name().unwrap_or_default();
    let found =
        std::env::split_paths(&path).find_map(|folder| folder.join(name).canonicalize().ok());
    // The bare name also serves whoever shares the settings file.
    let program = if found.as_ref() == Some(&own) { Path::new(name) } else { &own };

    let mut words = vec![program.as_os_str(), "hook".as_ref(), host.dialect().name().as_ref()];
    for (flag, value) in
        [("--policy", &shared.policy), ("--within", &shared.within), ("--store", &shared.store)]
    {
        if let Some(value) = value {
            words.extend([flag.as_ref(), value.as_os_str()]);
        }
    }
    let vars: Vec<String> = shared.var.iter().map(|(name, it)| format!("{name}={it}")).collect();
    for var in &vars {
        words.extend(["--var", var].map(OsStr::new));
    }
    let words: Option<Vec<&str>> = words.into_iter().map(|word| word.to_str()).collect();
    shlex::try_join(words.ok_or(Failure::usage("a path is not UTF-8"))?).map_err(Failure::usage)
}
