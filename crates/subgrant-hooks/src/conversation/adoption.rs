//! Bringing a conversation that is under way to the policy and the mode that the hook has now.
//!
//! Compiling a policy costs more than all else that a hook does. So a note keeps a hash of what the
//! run was last brought to, and only a change to that loads the files.
//!
//! A command can change the policy without naming it, as `tar x` and `git pull` do. So a looser
//! policy that appears while the agent works is held, for every conversation, until the user has
//! saved the file again.

use std::path::{Path, PathBuf};

use subgrant::internal::create_private_folder;
use subgrant::{Gate, Mode, Run, Value};
use subgrant_core::digest::Digest;

use crate::error::{Error, Result};
use crate::event::Kind;
use crate::notes::{Notes, Terms};
use crate::places::Places;

/// A hash of all that the terms of a run are made from. A file that cannot be read counts as empty.
pub(super) fn stamp(places: &Places, policy_file: &Path) -> String {
    let files = [Some(policy_file), places.within.as_deref()];
    let [own, upper] = files.map(|file| {
        Digest::of(&[&file.and_then(|file| std::fs::read(file).ok()).unwrap_or_default()])
    });
    let flags = format!("{files:?} {} {}", places.observes, Value::from(places.vars.clone()));
    if places.within.as_deref().is_some_and(Path::is_absolute) {
        return format!("{:.32}-{upper:.32}", Digest::of(&[&own.0, flags.as_bytes()]));
    }
    format!("{:.32}", Digest::of(&[&own.0, &upper.0, flags.as_bytes()]))
}

/// The part of a stamp that is made from the project. An organisation changes its policy at any time.
fn own_part(stamp: &str) -> &str {
    stamp.split('-').next().unwrap_or_default()
}

/// A file in the store which says that the policy, as it was last saved, waits for the user.
pub(super) struct Hold(PathBuf);

impl Hold {
    pub(super) fn on(policy_file: &Path, stamp: &str, store_folder: &Path) -> Hold {
        let saved = format!("{:?}", policy_file.metadata().and_then(|it| it.modified()).ok());
        let name = Digest::of(&[own_part(stamp).as_bytes(), saved.as_bytes()]);
        Hold(store_folder.join("held-policies").join(format!("{name:.32}")))
    }

    pub(super) fn stands(&self) -> bool {
        self.0.exists()
    }

    fn place(&self) -> Result {
        let made = create_private_folder(self.0.parent().unwrap_or(&self.0));
        made.and_then(|()| std::fs::write(&self.0, "")).map_err(Error::at(&self.0))
    }
}

/// Whether the policy has changed since `noted`, and waits for the user.
pub(super) fn is_held(
    run: &Run,
    kind: &Kind,
    noted: &Terms,
    (policy_file, stamp): (&Path, &str),
    store_folder: &Path,
    gate: impl FnOnce() -> std::result::Result<Gate, subgrant::Error>,
) -> Result<bool> {
    if own_part(&noted.stamp) == own_part(stamp) || observes(run)? {
        return Ok(false);
    }
    let hold = Hold::on(policy_file, stamp, store_folder);
    if hold.stands() {
        return Ok(true);
    }
    let is_at_work = match kind {
        Kind::Prompt(_) | Kind::Ended | Kind::SettingsChanged | Kind::Other => false,
        // Where prompts are reported, one would have seen an edit that was made between turns.
        Kind::BeforeTool(_) => noted.hears_prompts,
        Kind::AfterTool(..)
        | Kind::SubagentStarted
        | Kind::SubagentStopped { .. }
        | Kind::Paused { .. } => true,
    };
    // A policy that does not load is never adopted. One that loads and cannot be compared might be.
    if !is_at_work || !gate().is_ok_and(|gate| gate.may_allow_more_than(run).unwrap_or(true)) {
        return Ok(false);
    }
    hold.place()?;
    super::flag_changed(run, policy_file)?;
    Ok(true)
}

/// `run`, moved to the terms of `gate` if those have changed.
pub(super) fn up_to_date(
    run: Run,
    places: &Places,
    notes: &Notes,
    (noted, stamp): (Option<Terms>, String),
    is_prompt: bool,
    gate: impl FnOnce() -> std::result::Result<Gate, subgrant::Error>,
) -> Result<Run> {
    let hears_prompts = is_prompt || noted.as_ref().is_some_and(|noted| noted.hears_prompts);
    if let Some(noted) = noted.filter(|noted| noted.stamp == stamp) {
        if hears_prompts != noted.hears_prompts {
            notes.note_terms(&Terms { hears_prompts, ..noted })?;
        }
        return Ok(run);
    }
    let (run, is_adopted) = match gate().and_then(|gate| gate.open(run.id())) {
        Ok(resumed) => (resumed.clone(), !resumed.policy_changed()),
        Err(error @ subgrant::Error::Store(_)) => return Err(error.into()),
        Err(error) if is_looser(&run, places)? => return Err(error.into()),
        // A broken edit stops new conversations, and leaves this one its rules.
        Err(_) => (run, false),
    };
    notes.note_terms(&Terms { stamp, is_adopted, hears_prompts })?;
    Ok(run)
}

/// Whether keeping the run's own terms would lift what the hook is there to enforce.
pub(super) fn is_looser(run: &Run, places: &Places) -> Result<bool> {
    let has_upper = run.policy().is_some_and(|pinned| pinned.within.is_some());
    Ok(observes(run)? && !places.observes || places.within.is_some() && !has_upper)
}

fn observes(run: &Run) -> Result<bool> {
    Ok(run.root().look(|state, _, _| state.root().mode == Mode::Observe)?)
}
