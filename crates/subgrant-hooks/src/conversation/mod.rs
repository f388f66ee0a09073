//! A conversation and its run.

mod adoption;
mod calls;
mod endings;
mod limits;
mod subagents;
mod unpacking;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use subgrant::internal::folder_vars;
use subgrant::internal::source::Document;
use subgrant::{Gate, Mode, Object, OnChange, Policy, Run, Store};
use subgrant_core::Format;
use subgrant_core::digest::Digest;
use subgrant_core::entry::FlagKind;

use crate::error::{Error, Result};
use crate::event::{Event, Kind, Subagent};
use crate::host::{Host, Verdict};
use crate::notes::{Notes, Terms};
use crate::places::{Located, POLICY_FILE, Places, local_folder, without_password};
use crate::scheduled::Scheduled;

/// One conversation's run, and what ties the host's ids to it.
pub(crate) struct Conversation<'a> {
    host: &'a dyn Host,
    run: Run,
    notes: Notes,
    scheduled: Scheduled,
    /// How a command in the user's terminal names the store, where that is safe to show.
    store_name: Option<String>,
    /// Where the host was started, which may be below the project's folder.
    start: PathBuf,
    project: PathBuf,
    /// A relative path starts in the project's folder.
    policy_file: PathBuf,
    /// Whether that file has changed, and waits for the user. Each call then asks.
    is_policy_held: bool,
}

impl<'a> Conversation<'a> {
    /// The conversation of `event`. None if it has no run yet, and the event is no reason for one.
    pub(crate) fn open(
        host: &'a dyn Host,
        event: &Event,
        places: &Places,
    ) -> Result<Option<Conversation<'a>>> {
        // The hook starts wherever the last `cd` led, which must not choose the policy or the store.
        let start = host.project_folder().map_or_else(std::env::current_dir, std::path::absolute);
        let start = start.unwrap_or(".".into());
        let id = run_id(&event.session);
        let now = places.locate(&start);
        let Located { project, policy, store } =
            unpacking::place_before(host, event, places, &start, &now).unwrap_or_else(|| {
                places.locate_conversation(&start, now, &Path::new(host.name()).join(&id))
            });
        std::env::set_current_dir(&project).map_err(Error::at(&project))?;
        let url = store.as_deref().and_then(Path::to_str).map(|name| without_password(name).0);
        let store = store.as_ref().map_or_else(Store::from_env, Store::named)?;
        let folder = local_folder(&store)?.join(host.name());
        let (notes, scheduled) = (Notes::new(folder.join(&id)), Scheduled::new(&folder));
        let store_name = store.path().and_then(Path::to_str).map(String::from).or(url);
        let run = open_run(host, places, &policy, store, &id, &notes, &event.kind)?;
        Ok(run.map(|(run, is_policy_held)| Conversation {
            host,
            run,
            notes,
            scheduled,
            store_name,
            start,
            project,
            policy_file: policy,
            is_policy_held,
        }))
    }

    /// `input` is the event as the host wrote it.
    pub(crate) fn handle(&self, event: &Event, input: &[u8]) -> Result<Verdict> {
        let subagent = event.subagent.as_ref().map(|subagent| Subagent {
            id: subagent.id.clone(),
            agent: self.name_in_policy(&subagent.agent),
        });
        self.infer_unreported(&event.kind, subagent.as_ref())?;
        match (&event.kind, subagent.as_ref()) {
            (Kind::BeforeTool(call), actor) => return self.before_tool(actor, call),
            (Kind::AfterTool(call, ended), actor) => self.after_tool(actor, call, ended, input)?,
            (Kind::Prompt(words), None) => self.prompted(words)?,
            (Kind::SubagentStarted, Some(subagent)) => self.subagent_started(subagent)?,
            (Kind::SubagentStopped { .. }, Some(subagent)) => {
                self.subagent_stopped(&subagent.id)?
            }
            (Kind::Paused { running }, None) => self.paused(running.as_deref())?,
            (Kind::Ended, None) => self.ended()?,
            (Kind::SettingsChanged, _) => self.settings_changed()?,
            (Kind::SubagentStarted | Kind::SubagentStopped { .. }, None) => {
                return Err(Error::Malformed("the event lacks its `agent_id`".into()));
            }
            // Only the main thread has a user.
            (Kind::Prompt(_) | Kind::Paused { .. } | Kind::Ended, Some(_)) | (Kind::Other, _) => {}
        }
        Ok(Verdict::Pass)
    }

    /// A conversation keeps its hook, even where `git switch` or `git stash` brings settings without it.
    fn settings_changed(&self) -> Result {
        self.refuse_overwritten()?;
        if self.observes() || !self.host.inspect(&self.start, None).hooks.is_empty() {
            return Ok(());
        }
        // The refusal must stand even if it cannot be recorded.
        let _ = flag_changed(&self.run, &self.start.join(self.host.project_settings()));
        Err(Error::HookRemoved)
    }

    fn prompted(&self, words: &str) -> Result {
        self.reject_unanswered(|actor| actor.is_none())?;
        // A slash command may be a skill that runs in a sub-agent.
        if words.starts_with('/') {
            self.add_launcher(None)?;
        }
        if self.run.root().wants_messages() && !self.scheduled.is_in(words)? {
            self.run.told(words)?;
        }
        Ok(())
    }
}

/// Records that `file` changed while the agent worked.
fn flag_changed(run: &Run, file: &Path) -> Result {
    // Readers of the first format know no such flag.
    if run.root().look(|state, _, _| state.format())? > Format::One {
        run.root().flag(FlagKind::GuardChanged, vec![file.to_string_lossy().as_ref().into()])?;
    }
    Ok(())
}

/// The run, and whether its policy file is held. That is compiled only to begin a run, or when it
/// has changed.
fn open_run(
    host: &dyn Host,
    places: &Places,
    policy_file: &Path,
    store: Store,
    id: &str,
    notes: &Notes,
    kind: &Kind,
) -> Result<Option<(Run, bool)>> {
    // Taken before the files are loaded, so that an edit in between is seen by the next event.
    let stamp = adoption::stamp(places, policy_file);
    let (folder, is_prompt) = (local_folder(&store)?, matches!(kind, Kind::Prompt(_)));
    let gate = || gate(host, places, policy_file, store.clone(), &folder);
    if let Some(run) = existing_run(&store, id, &folder)? {
        if let Some(name) = run.policy().and_then(|pinned| pinned.clashing_var(&places.vars)) {
            let why = format!("this conversation began with another `{name}`: start a new one");
            return Err(subgrant::Error::Invalid(why).into());
        }
        // With one store for all folders, only the run shows that a project's policy has gone, and
        // that the user's would take its place.
        let is_users = places.policy.is_none() && policy_file != Path::new(POLICY_FILE);
        let pinned_file = run.policy().and_then(|pinned| pinned.source.as_ref());
        let is_gone = is_users && pinned_file.is_some_and(|it| !Path::new(&it.file).exists());
        if is_gone && !adoption::is_looser(&run, places)? {
            return Ok(Some((run, false)));
        }
        let noted = notes.terms();
        if let Some(noted) = &noted
            && adoption::is_held(&run, kind, noted, (policy_file, &stamp), &folder, gate)?
        {
            return Ok(Some((run, true)));
        }
        // The end of a call belongs to the terms that it began under.
        if !matches!(kind, Kind::BeforeTool(_) | Kind::Prompt(_)) {
            return Ok(Some((run, false)));
        }
        let run = adoption::up_to_date(run, places, notes, (noted, stamp), is_prompt, gate)?;
        return Ok(Some((run, false)));
    }
    if matches!(kind, Kind::Paused { .. } | Kind::Ended | Kind::SettingsChanged) {
        return Ok(None);
    }
    if adoption::Hold::on(policy_file, &stamp, &folder).stands() {
        return Err(Error::PolicyHeld(policy_file.into()));
    }
    let gate = gate()?;
    // A conversation that calls no tool leaves no run, unless a rule may need its prompts.
    if is_prompt && !gate.wants_messages()? {
        return Ok(None);
    }
    let login = login_name().filter(|_| places.vars.get("principal").is_none());
    let run = gate.run(Some(id), login.as_deref())?;
    notes.note_terms(&Terms {
        stamp,
        is_adopted: !run.policy_changed(),
        hears_prompts: is_prompt,
    })?;
    Ok(Some((run, false)))
}

fn existing_run(store: &Store, id: &str, folder: &Path) -> Result<Option<Run>> {
    let is_empty = |file: PathBuf| !file.metadata().is_ok_and(|file| file.len() > 0);
    if store.ledger_path(id).is_some_and(is_empty) {
        return Ok(None);
    }
    match Run::open_from_snapshot(store, id, folder) {
        Err(subgrant::Error::Store(error)) if error.kind() == ErrorKind::NotFound => Ok(None),
        run => Ok(Some(run?)),
    }
}

fn gate(
    host: &dyn Host,
    places: &Places,
    policy_file: &Path,
    store: Store,
    folder: &Path,
) -> std::result::Result<Gate, subgrant::Error> {
    // `Conversation::open` has entered the project's folder.
    let folders = folder_vars(&std::env::current_dir().unwrap_or_default());
    let vars: Object = folders.into_iter().chain(places.vars.clone()).collect();
    let mode = if places.observes { Mode::Observe } else { Mode::Enforce };
    let gate = Gate::builder()
        .vars(vars.clone())
        .store(store)
        .local_folder(folder)
        .mode(mode)
        .on_change(OnChange::Adopt);
    // This is how a first policy is learned.
    if places.observes && !policy_file.exists() {
        return gate.build();
    }
    let policy = match places.within.as_deref() {
        None => Policy::load_cached(policy_file, host.known_tools(), &vars, folder)?,
        // An upper policy's folders are fixed as the two are compiled, so each run compiles them.
        Some(upper_file) => {
            let (own, upper) = (Document::read(policy_file)?, Document::read(upper_file)?);
            let upper = Some((&upper, Some(upper_file)));
            Policy::compile_for((&own, Some(policy_file)), upper, host.known_tools(), &vars)?
        }
    };
    gate.policy(policy).build()
}

fn login_name() -> Option<String> {
    let set = |name| std::env::var(name).ok().filter(|login| !login.is_empty());
    ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(set).or_else(|| whoami::username().ok())
}

/// The session's id where that can name a folder, and otherwise its hash.
fn run_id(session: &str) -> String {
    if subgrant::internal::is_plain_name(session) {
        return session.into();
    }
    format!("session-{:.32}", Digest::of(&[session.as_bytes()]))
}
