//! A conversation and its run.

mod calls;
mod subagents;

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use subgrant::internal::folder_vars;
use subgrant::internal::source::Document;
use subgrant::{Gate, Object, Policy, Run, Store, Text};
use subgrant_core::digest::Digest;

use crate::error::{Error, Result};
use crate::event::{Event, Kind};
use crate::host::{Host, Verdict};
use crate::notes::Notes;
use crate::scheduled::Scheduled;

/// Where a project keeps things. A relative path is taken from the project's folder.
pub struct Places {
    /// The policy file.
    pub policy: PathBuf,
    /// The policy file above that one.
    pub within: Option<PathBuf>,
    /// The store. None is the one that the environment names, or else the default.
    pub store: Option<PathBuf>,
    /// The values of the policy's variables, beside `project` and `home`.
    pub vars: Object,
}

/// One conversation's run, and what ties the host's ids to it.
pub(crate) struct Conversation<'a> {
    host: &'a dyn Host,
    run: Run,
    notes: Notes,
    scheduled: Scheduled,
}

impl<'a> Conversation<'a> {
    /// The conversation of `event`. None if it has no run yet, and the event is no reason for one.
    pub(crate) fn open(
        host: &'a dyn Host,
        event: &Event,
        places: &Places,
    ) -> Result<Option<Conversation<'a>>> {
        // The hook starts wherever the last `cd` led, which must not choose the policy or the store.
        if let Some(project) = host.project_folder() {
            std::env::set_current_dir(&project).map_err(Error::at(&project))?;
        }
        let store = places.store.as_ref().map_or_else(Store::from_env, Store::named)?;
        let folder = store.path().ok_or(Error::StoreIsNoFolder)?;
        let (id, folder) = (run_id(&store, &event.session), folder.join(host.name()));
        let (notes, scheduled) = (Notes::new(folder.join(&id)), Scheduled::new(&folder));
        let run = open_run(host, places, store, &id, &event.kind)?;
        Ok(run.map(|run| Conversation { host, run, notes, scheduled }))
    }

    /// `input` is the event as the host wrote it.
    pub(crate) fn handle(&self, event: &Event, input: &[u8]) -> Result<Verdict> {
        match (&event.kind, event.subagent.as_ref()) {
            (Kind::BeforeTool(call), actor) => return self.before_tool(actor, call),
            (Kind::AfterTool(call, ended), actor) => self.after_tool(actor, call, ended, input)?,
            (Kind::Prompt(words), None) => self.prompted(words)?,
            (Kind::SubagentStarted, Some(subagent)) => self.subagent_started(subagent)?,
            (Kind::SubagentStopped { .. }, Some(subagent)) => self.subagent_stopped(subagent)?,
            (Kind::SubagentStarted | Kind::SubagentStopped { .. }, None) => {
                return Err(Error::Malformed("the event lacks its `agent_id`".into()));
            }
            // Only the main thread has a user.
            (Kind::Prompt(_), Some(_)) | (Kind::Other, _) => {}
        }
        Ok(Verdict::Pass)
    }

    fn prompted(&self, words: &str) -> Result {
        if self.run.root().wants_messages() && !self.scheduled.is_in(words)? {
            self.run.told(words)?;
        }
        Ok(())
    }

    /// Whether the policy file, or the one above it, has been saved since the run began.
    fn is_policy_edited(&self) -> Result<bool> {
        let born = self.run.root().look(|_, root, _| root.born.micros().unsigned_abs())?;
        let is_edited = |file: &Text| {
            let modified = Path::new(file).metadata().and_then(|file| file.modified());
            modified.is_ok_and(|at| at > UNIX_EPOCH + Duration::from_micros(born))
        };
        Ok(self.run.policy().is_some_and(|policy| policy.files().any(is_edited)))
    }
}

/// A run keeps the policy that it pinned, so the file is read only to begin one.
fn open_run(
    host: &dyn Host,
    places: &Places,
    store: Store,
    id: &str,
    kind: &Kind,
) -> std::result::Result<Option<Run>, subgrant::Error> {
    let ledger = store.ledger_path(id).and_then(|path| path.metadata().ok());
    if ledger.is_some_and(|file| file.len() > 0) {
        let run = Run::open_from_snapshot(&store, id)?;
        if let Some(name) = run.policy().and_then(|pinned| pinned.clashing_var(&places.vars)) {
            let why = format!("this conversation began with another `{name}`: start a new one");
            return Err(subgrant::Error::Invalid(why));
        }
        if places.within.is_some() && run.policy().is_none_or(|pinned| pinned.within.is_none()) {
            let why = "this conversation began with no policy above its own: start a new one";
            return Err(subgrant::Error::Invalid(why.into()));
        }
        return Ok(Some(run));
    }
    let policy_file = &places.policy;
    let document = Document::read(policy_file)?;
    let upper = places.within.as_deref().map(Document::read).transpose()?;
    let upper = upper.as_ref().map(|document| (document, places.within.as_deref()));
    let policy = Policy::compile_within((&document, Some(policy_file)), upper, host.known_tools())?;
    // `Conversation::open` has entered the project's folder.
    let folders = folder_vars(&std::env::current_dir().unwrap_or_default());
    let vars = folders.into_iter().chain(places.vars.clone()).collect();
    let gate = Gate::builder().policy(policy).vars(vars).store(store).build()?;
    // A conversation that calls no tool leaves no run, unless a rule may need its prompts.
    if matches!(kind, Kind::Prompt(_)) && !gate.wants_messages()? {
        return Ok(None);
    }
    gate.run(Some(id), None).map(Some)
}

/// The session's id where that can name a run, and otherwise its hash.
fn run_id(store: &Store, session: &str) -> String {
    match store.ledger_path(session) {
        Some(_) => session.into(),
        None => format!("session-{:.32}", Digest::of(&[session.as_bytes()])),
    }
}
