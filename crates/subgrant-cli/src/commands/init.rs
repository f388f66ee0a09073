//! `subgrant init`: a starter policy, and the hook in the project's settings.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};

use subgrant::Store;
use subgrant::internal::real_path;
use subgrant_core::rule::platform::Platform;
use subgrant_hooks::starter::{Style, Survey};
use subgrant_hooks::{Change, Setup, command_line, without_password};

use super::hook::Host;
use crate::failure::{Failure, Result};
use crate::options::Shared;
use crate::terminal::{self, inert};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The program to guard
    host: Host,
    /// The settings file to add the hook to. Another host, or --user, has its own [default: .claude/settings.json]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Write a policy that also asks before whatever the host's settings do not allow
    #[arg(long)]
    strict: bool,
    /// Guard every folder: under a project's policy where there is one, and else under your own
    #[arg(long)]
    user: bool,
    /// The hook's policy for a folder where neither the project nor the user has one
    #[arg(long, value_name = "FILE")]
    fallback: Option<PathBuf>,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let host = args.host.dialect();
    let (policy, store, settings) = match args.user {
        true => users_places(args.host, shared)?,
        false => (shared.policy_path(), shared.store()?, host.project_settings().into()),
    };
    let settings = args.settings.clone().unwrap_or(settings);
    let setup = Setup {
        command: &hook_command(&args, shared)?,
        settings: &settings,
        policy: &policy,
        store: &store,
        style: if args.strict { Style::Strict } else { Style::Protective },
        project: (!args.user).then_some(Path::new(".")),
    };
    let installed = subgrant_hooks::install(host, &setup).map_err(Failure::usage)?;

    let mut out = terminal::stdout();
    let policy = inert(&policy.to_string_lossy());
    match installed.policy {
        Change::Written => {
            writeln!(out, "Wrote a starter policy to {policy}")?;
            describe(&mut out, &installed.survey, setup.style)?;
        }
        Change::Kept if args.strict => {
            writeln!(out, "Kept the policy in {policy}: move it away to get a strict one")?;
        }
        Change::Kept => writeln!(out, "Kept the policy in {policy}")?,
    }
    let settings = inert(&settings.to_string_lossy());
    match installed.settings {
        Change::Written => writeln!(out, "Added the hook to {settings}")?,
        Change::Kept => writeln!(out, "The hook is already in {settings}")?,
    }
    if let Some(other) = installed.other {
        writeln!(out, "In {}: {}", inert(&other.path.to_string_lossy()), other.summary)?;
    }
    if let Some(key) = installed.disabled_by {
        writeln!(out, "warning: `{key}` is set there, so nothing is guarded until it is removed")?;
    }
    if shared.store.as_deref().and_then(Path::to_str).is_some_and(|it| without_password(it).1) {
        let title = host.title();
        writeln!(
            out,
            "The store's password was left out of the hook: start {title} with it in PGPASSWORD."
        )?;
    }
    for caveat in host.caveats() {
        writeln!(out, "{caveat}")?;
    }
    // Codex alone finds a project's settings from a sub-folder.
    if !args.user && args.host != Host::Codex {
        let (title, name) = (host.title(), host.name());
        writeln!(
            out,
            "To guard {title} when it starts in a sub-folder too, run `subgrant init {name} --user`."
        )?;
    } else if let Some(folder) = store.path().filter(|_| args.user) {
        let folder = inert(&folder.to_string_lossy());
        writeln!(out, "Where a project has no policy, its runs are in the store {folder}")?;
    }
    writeln!(out, "Next: edit the policy, run `subgrant check`, and start a new conversation.")?;
    out.flush()?;
    check_options_took(setup.command, setup.settings)
}

/// A hook that is already there keeps its command. That must not drop a `--within` in silence.
fn check_options_took(command: &str, settings: &Path) -> Result {
    let (text, words) =
        (std::fs::read_to_string(settings)?, shlex::split(command).unwrap_or_default());
    let is_written = |word: &String| {
        let in_json = |it: &str| text.contains(serde_json::json!(it).to_string().trim_matches('"'));
        in_json(word) || shlex::try_quote(word).is_ok_and(|quoted| in_json(&quoted))
    };
    if words.iter().skip(1).all(is_written) {
        return Ok(());
    }
    Err(Failure::usage(format!(
        "the hook in {} keeps the command that it had, which lacks these options. \
         Add those of `{command}` to each of its commands, or remove the commands and run this \
         again with every option that they had",
        settings.display()
    )))
}

/// The policy, the store and the settings file that serve every folder.
fn users_places(host: Host, shared: &Shared) -> Result<(PathBuf, Store, PathBuf)> {
    let homeless = || Failure::usage("`--user` needs a home folder, and none is set");
    let policy = shared.policy.clone().or_else(subgrant_hooks::user_policy).ok_or_else(homeless)?;
    let store = shared.store.clone().or_else(subgrant_hooks::user_store).ok_or_else(homeless)?;
    Ok((policy, Store::named(store)?, host.dialect().user_settings().ok_or_else(homeless)?))
}

/// Says what the starter made of the host's own files.
fn describe(out: &mut impl Write, survey: &Survey, style: Style) -> Result {
    let (agents, rules): (Vec<_>, Vec<_>) =
        survey.seeds.iter().partition(|it| it.agent().is_some());
    let [agents, rules] =
        [agents, rules].map(|seeds| seeds.iter().map(|it| it.text().into()).collect::<Vec<_>>());
    let servers = match style {
        Style::Protective => "allows the MCP servers",
        Style::Strict => {
            "asks before the tools that your settings do not allow, of the MCP servers"
        }
    };
    for (what, names) in [
        ("lists the agents", &agents),
        ("allows the skills", &survey.skills),
        (servers, &survey.servers),
        ("has from your permission rules", &rules),
    ] {
        if !names.is_empty() {
            writeln!(out, "  It {what}: {}", inert(&names.join(", ")))?;
        }
    }
    for left_out in &survey.left_out {
        writeln!(out, "  It leaves out {}", inert(left_out))?;
    }
    Ok(())
}

/// The line that the host's shell will run, with the options that `init` was given.
fn hook_command(args: &Args, shared: &Shared) -> Result<String> {
    let (host, is_for_user) = (args.host, args.user);
    let own = real_path(&std::env::current_exe()?)?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let name = own.file_name().unwrap_or_default();
    let found = std::env::split_paths(&path).find_map(|folder| real_path(&folder.join(name)).ok());
    // The bare name also serves whoever shares the settings file.
    let program = if found.as_ref() == Some(&own) {
        Path::new(own.file_stem().filter(|_| cfg!(windows)).unwrap_or(name))
    } else {
        &own
    };

    let mut words = vec![program.as_os_str(), "hook".as_ref(), host.dialect().name().as_ref()];
    // A hook that serves every folder cannot take a relative path from the one that it starts in.
    let placed = |path: &Option<PathBuf>| {
        let is_relative = |path: &&PathBuf| is_for_user && !path.to_string_lossy().contains("://");
        let absolute =
            path.as_ref().filter(is_relative).and_then(|it| std::path::absolute(it).ok());
        absolute.or_else(|| path.clone())
    };
    let [policy, within, mut store] = [&shared.policy, &shared.within, &shared.store].map(placed);
    // A settings file is often committed.
    if let Some(name) = store.as_deref().and_then(Path::to_str) {
        store = Some(without_password(name).0.into());
    }
    if is_for_user && policy.is_some() {
        store = store.or_else(subgrant_hooks::user_store);
    }
    let fallback = placed(&args.fallback);
    for (flag, value) in [
        ("--policy", &policy),
        ("--within", &within),
        ("--fallback", &fallback),
        ("--store", &store),
    ] {
        if let Some(value) = value {
            words.extend([flag.as_ref(), value.as_os_str()]);
        }
    }
    let vars: Vec<String> = shared.var.iter().map(|(name, it)| format!("{name}={it}")).collect();
    for var in &vars {
        words.extend(["--var", var].map(OsStr::new));
    }
    let words: Option<Vec<&str>> = words.into_iter().map(|word| word.to_str()).collect();
    let words = words.ok_or(Failure::usage("a path is not UTF-8: rename it"))?;
    command_line(&words, Platform::HOST).map_err(Failure::usage)
}
