//! How far a ledger has been delivered, kept in a file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use subgrant::internal::{Step, run_key, state_folder, write_whole};
use subgrant_core::digest::Digest;
use subgrant_core::state::State;

use crate::error::{Error, Result};

/// The file that notes how far a ledger has been delivered.
pub enum CursorFile {
    /// This file.
    At(PathBuf),
    /// A file in the user's state folder, one for each run and receiver's URL.
    ForReceiver(String),
}

pub(crate) struct Cursor {
    file: Option<PathBuf>,
    next: u64,
    /// The hash of the entry before `next`, until the ledger has been seen to have it.
    unconfirmed_head: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    entries: u64,
    head: String,
}

impl Cursor {
    pub(crate) fn load(
        file: Option<&CursorFile>,
        from: Option<u64>,
        state: &State,
    ) -> Result<Cursor> {
        let file = match file {
            Some(CursorFile::At(path)) => Some(path.clone()),
            Some(CursorFile::ForReceiver(url)) => Some(default_path(url, state)?),
            None => None,
        };
        let saved = match (&file, from) {
            (Some(path), None) => read(path)?,
            _ => None,
        };
        Ok(match saved {
            Some(saved) => Cursor { file, next: saved.entries, unconfirmed_head: Some(saved.head) },
            None => Cursor { file, next: from.unwrap_or(0), unconfirmed_head: None },
        })
    }

    /// Whether the entry is still to be delivered.
    pub(crate) fn is_due(&mut self, step: &Step<'_>) -> Result<bool> {
        if step.seq == self.next {
            self.confirm(step.state)?;
        }
        Ok(step.seq >= self.next)
    }

    /// Notes that all of `state`'s entries have been delivered.
    pub(crate) fn save(&mut self, state: &State) -> Result {
        self.confirm(state)?;
        if let Some(path) = &self.file
            && state.entry_count() > self.next
        {
            self.next = state.entry_count();
            let saved = Saved { entries: self.next, head: state.head().to_string() };
            write_whole(path, serde_json::json!(saved).to_string().as_bytes())?;
        }
        Ok(())
    }

    fn confirm(&mut self, state: &State) -> Result {
        match self.unconfirmed_head.take() {
            Some(head) if head != state.head().to_string() => Err(Error::OtherLedger),
            _ => Ok(()),
        }
    }
}

fn default_path(url: &str, state: &State) -> Result<PathBuf> {
    let name = Digest::of(&[run_key(state.root()).as_bytes(), url.as_bytes()]);
    let folder = state_folder().ok_or(Error::NoHome)?;
    Ok(folder.join("cursors").join(format!("{name:.32}.json")))
}

fn read(path: &Path) -> Result<Option<Saved>> {
    let why = match std::fs::read(path) {
        Ok(bytes) => match serde_json::from_slice(&bytes) {
            Ok(saved) => return Ok(Some(saved)),
            Err(_) => "it is not a cursor".into(),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => error.to_string(),
    };
    Err(Error::Cursor { path: path.into(), why })
}
