//! `subgrant hook claude-code`: one process for each event of a Claude Code conversation.
//!
//! Claude Code lets a call run when its hook ends with any code but 2, so every way out is ours.

mod calls;
mod event;
mod links;
mod notes;
mod subagents;

use std::io::Write;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use subgrant::internal::source::{Document, Known};
use subgrant::{Gate, Policy, Run, Store};
use subgrant_core::digest::Digest;

use crate::failure::Failure;
use crate::options::Shared;
use crate::terminal::inert;
use event::Event;
use notes::Notes;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The exit code that blocks a call.
const BLOCK: u8 = 2;

/// Longer than the wait for a ledger's lock, and shorter than Claude Code's own timeout.
const DEADLINE: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Host {
    ClaudeCode,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The program that runs the hook
    host: Host,
}

/// What Claude Code is told. There is no `allow`, which would skip the user's own prompts.
enum Verdict {
    Pass,
    Deny(String),
    Ask(String),
}

/// One conversation's run, and what ties Claude Code's ids to it.
struct Conversation {
    run: Run,
    notes: Notes,
}

pub(crate) fn run(
    Args { host: Host::ClaudeCode }: Args,
    shared: &Shared,
) -> crate::failure::Result {
    let watchdog = std::thread::Builder::new().spawn(|| {
        std::thread::sleep(DEADLINE);
        Failure::check("the hook ran out of time, so the call is blocked").report();
        std::process::exit(BLOCK.into());
    });
    watchdog.map_err(Failure::check)?;
    let answered = std::panic::catch_unwind(|| answer(shared).map_err(Failure::check));
    answered.unwrap_or(Err(Failure::silent(BLOCK)))
}

fn answer(shared: &Shared) -> Result {
    let event = Event::read(std::io::stdin().lock())?;
    let (decision, reason) = match handle(&event, shared) {
        Ok(Verdict::Pass) => return Ok(()),
        Ok(Verdict::Deny(reason)) => ("deny", reason),
        Ok(Verdict::Ask(reason)) => ("ask", reason),
        // Blocking a stop sets the sub-agent to work again, and would do so for ever.
        Err(_) if event.name == "SubagentStop" && event.stop_hook_active => return Ok(()),
        Err(error) => return Err(error),
    };
    let output = json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": inert(&reason),
    }});
    Ok(writeln!(std::io::stdout(), "{output}")?)
}

fn handle(event: &Event, shared: &Shared) -> Result<Verdict> {
    // The process is about to end, so freeing a long run's nodes would only keep the call waiting.
    let open = || Conversation::open(event, shared).map(ManuallyDrop::new);
    match event.name.as_str() {
        "PreToolUse" => return open()?.before_tool(event),
        "PostToolUse" => open()?.after_tool(event, true)?,
        "PostToolUseFailure" => open()?.after_tool(event, false)?,
        "SubagentStart" => open()?.subagent_started(event)?,
        "SubagentStop" => open()?.subagent_stopped(event)?,
        "PermissionRequest" | "PermissionDenied" => {}
        other if event.tool_name.is_some() => {
            return Err(format!("{other:?} is not an event of a tool").into());
        }
        _ => {}
    }
    Ok(Verdict::Pass)
}

impl Conversation {
    fn open(event: &Event, shared: &Shared) -> Result<Conversation> {
        // The hook starts wherever the last `cd` led, which must not choose the policy or the store.
        if let Some(project) =
            std::env::var_os("CLAUDE_PROJECT_DIR").filter(|name| !name.is_empty())
        {
            enter(Path::new(&project))?;
        }
        let store = shared.store.as_ref().map_or_else(Store::from_env, Store::named)?;
        let folder: PathBuf = store.path().ok_or("the hook needs a store that is a folder")?.into();
        let id = run_id(&store, &event.session_id);

        // A run keeps the policy that it pinned, so the file is read only to begin one.
        let ledger = store.ledger_path(&id).and_then(|path| path.metadata().ok());
        let run = match ledger.filter(|file| file.len() > 0) {
            Some(_) => Run::open_from_snapshot(&store, &id)?,
            None => begin(&shared.policy_path(), store, &id)?,
        };
        Ok(Conversation { run, notes: Notes::new(folder.join("claude-code").join(id)) })
    }
}

fn begin(file: &Path, store: Store, id: &str) -> Result<Run> {
    let known = Known { claude_code: true, ..Known::default() };
    let policy = Policy::compile(&Document::read(file)?, Some(file), known)?;
    Ok(Gate::builder().policy(policy).store(store).build()?.run(Some(id), None)?)
}

/// The session's id where that can name a run, and otherwise its hash.
fn run_id(store: &Store, session: &str) -> String {
    let hashed = || format!("session-{:.32}", Digest::of(&[session.as_bytes()]));
    store.ledger_path(session).map_or_else(hashed, |_| session.into())
}

fn enter(folder: &Path) -> Result {
    Ok(std::env::set_current_dir(folder)
        .map_err(|error| format!("{}: {error}", folder.display()))?)
}
