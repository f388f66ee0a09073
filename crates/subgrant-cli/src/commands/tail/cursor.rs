//! How far a ledger has been delivered, kept in a file.

use std::io::ErrorKind;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use subgrant::internal::{Step, run_key, state_folder, write_whole};
use subgrant_core::digest::Digest;
use subgrant_core::state::State;

use super::Args;
use crate::failure::{Failure, Result};

pub(super) struct Cursor {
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
    pub(super) fn load(args: &Args, state: &State) -> Result<Cursor> {
        let by_default = |url: &String| {
            let name = Digest::of(&[run_key(state.root()).as_bytes(), url.as_bytes()]);
            let folder =
                state_folder().ok_or(Failure::usage("there is no home folder: give --cursor"));
            folder.map(|folder| folder.join("cursors").join(format!("{name:.32}.json")))
        };
        let file =
            args.cursor.clone().map(Ok).or(args.otlp.as_ref().map(by_default)).transpose()?;
        let mut cursor = Cursor { file, next: args.from.unwrap_or(0), unconfirmed_head: None };
        if let (Some(path), None) = (&cursor.file, args.from) {
            let unusable = |why: &dyn ToString| {
                Failure::usage(format!("{}: {}", path.display(), why.to_string()))
            };
            match std::fs::read(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                read => {
                    let bytes = read.map_err(|error| unusable(&error))?;
                    let saved: Saved = serde_json::from_slice(&bytes)
                        .map_err(|_| unusable(&"it is not a cursor"))?;
                    (cursor.next, cursor.unconfirmed_head) = (saved.entries, Some(saved.head));
                }
            }
        }
        Ok(cursor)
    }

    /// Whether the entry is still to be delivered.
    pub(super) fn is_due(&mut self, step: &Step<'_>) -> Result<bool> {
        if step.seq == self.next {
            self.confirm(step.state)?;
        }
        Ok(step.seq >= self.next)
    }

    /// Notes that all of `state`'s entries have been delivered.
    pub(super) fn save(&mut self, state: &State) -> Result {
        self.confirm(state)?;
        if let Some(path) = self.file.as_ref().filter(|_| state.entry_count() > self.next) {
            self.next = state.entry_count();
            let saved = Saved { entries: self.next, head: state.head().to_string() };
            write_whole(path, serde_json::json!(saved).to_string().as_bytes())?;
        }
        Ok(())
    }

    fn confirm(&mut self, state: &State) -> Result {
        match self.unconfirmed_head.take() {
            Some(head) if head != state.head().to_string() => Err(Failure::check(
                "the ledger lacks the entry that the cursor stopped at: it is another run's, or was \
                 cut or rewritten. --from 0 starts again",
            )),
            _ => Ok(()),
        }
    }
}
