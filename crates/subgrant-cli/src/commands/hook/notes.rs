//! What one hook process leaves for the next: the ids that another adapter would keep in memory.
//!
//! None of it is authority. A sub-agent whose note is lost is denied.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use subgrant::internal::create_private_folder;
use subgrant_core::digest::Digest;

use super::Result;
use super::event::Event;
use super::links::Links;

/// One conversation's folder in the store.
pub(super) struct Notes(PathBuf);

/// A call that may yet run.
#[derive(Serialize, Deserialize)]
pub(super) struct Awaited {
    pub(super) node: String,
    /// The allow's id. None while the user is being asked.
    pub(super) call_id: Option<subgrant::CallId>,
}

impl Notes {
    pub(super) fn new(folder: PathBuf) -> Notes {
        Notes(folder)
    }

    /// Runs `work` on the sub-agents' links, with other hooks kept out.
    pub(super) fn links<R>(&self, work: impl FnOnce(&mut Links) -> Result<R>) -> Result<R> {
        let (path, lock) = (self.0.join("agents.json"), self.0.join("agents.lock"));
        let locked = self.created(&lock).and_then(|file| file.lock().map(|()| file));
        let _held = locked.map_err(|error| at(&lock, error))?;
        let before: Links = read(&path)?.unwrap_or_default();
        let mut links = before.clone();
        let result = work(&mut links)?;
        if links != before {
            let draft = path.with_extension("new");
            let written = fs::write(&draft, serde_json::to_vec(&links)?);
            written.and_then(|()| fs::rename(&draft, &path)).map_err(|error| at(&path, error))?;
        }
        Ok(result)
    }

    pub(super) fn await_call(&self, event: &Event, awaited: &Awaited) -> Result {
        let Some(path) = self.call_path(event) else { return Ok(()) };
        let bytes = serde_json::to_vec(awaited)?;
        let written =
            self.created(&path).and_then(|mut file| io::Write::write_all(&mut file, &bytes));
        Ok(written.map_err(|error| at(&path, error))?)
    }

    pub(super) fn take_call(&self, event: &Event) -> Result<Option<Awaited>> {
        let Some(path) = self.call_path(event) else { return Ok(None) };
        let awaited = read(&path)?;
        // Of two hooks for one call, the one that removes the note has it.
        Ok(awaited.filter(|_| fs::remove_file(&path).is_ok()))
    }

    fn call_path(&self, event: &Event) -> Option<PathBuf> {
        let (agent, call) =
            (event.agent_id.as_deref().unwrap_or_default(), event.tool_use_id.as_ref()?);
        Some(self.0.join(format!(
            "call-{:.32}.json",
            Digest::of(&[agent.as_bytes(), b"\0", call.as_bytes()])
        )))
    }

    fn created(&self, path: &Path) -> io::Result<File> {
        File::create(path)
            .or_else(|_| create_private_folder(&self.0).and_then(|()| File::create(path)))
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(at(path, error).into()),
        Ok(bytes) => Ok(Some(serde_json::from_slice(&bytes).map_err(|error| at(path, error))?)),
    }
}

fn at(path: &Path, error: impl std::fmt::Display) -> String {
    format!("{}: {error}", path.display())
}
