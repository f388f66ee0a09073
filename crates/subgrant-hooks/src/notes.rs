//! What one hook process leaves for the next: the ids that another adapter would keep in memory.
//!
//! None of it is authority. A sub-agent whose note is lost is denied.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use subgrant::internal::create_private_folder;
use subgrant_core::digest::Digest;

use crate::error::{Error, Result};
use crate::links::Links;

const TERMS: &str = "agents.terms";

/// One conversation's folder in the store.
pub(crate) struct Notes(PathBuf);

/// A call that may yet run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Awaited {
    pub(crate) node: String,
    /// The allow's id. None while the user is being asked.
    pub(crate) call_id: Option<subgrant::CallId>,
    /// The id of the held call that the user is being asked about.
    pub(crate) approval: Option<String>,
    /// The sub-agent that makes it. None is the main thread.
    pub(crate) actor: Option<String>,
    /// A hash of the arguments that were judged. A note from an earlier release has none.
    pub(crate) input: Option<String>,
    /// Where it was judged, which its own `cd` may since have changed.
    pub(crate) cwd: Option<PathBuf>,
    /// The policy and the settings before it, if it may overwrite files that it does not name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) kept: Vec<Kept>,
}

/// A file as it was.
#[derive(Serialize, Deserialize)]
pub(crate) struct Kept {
    pub(crate) path: PathBuf,
    /// None if there was no such file.
    pub(crate) text: Option<String>,
}

/// The policy files and flags that a run was last brought up to date with.
#[derive(Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) stamp: String,
    /// False if they could not be used, so that the run kept its own.
    pub(crate) is_adopted: bool,
    /// Whether the host has reported a prompt of this conversation.
    #[serde(default)]
    pub(crate) hears_prompts: bool,
}

impl Notes {
    pub(crate) fn new(folder: PathBuf) -> Notes {
        Notes(folder)
    }

    /// Runs `work` on the sub-agents' links, with other hooks kept out.
    pub(crate) fn with_links<R>(&self, work: impl FnOnce(&mut Links) -> Result<R>) -> Result<R> {
        let (path, lock_path) = (self.0.join("agents.json"), self.0.join("agents.lock"));
        // The lock is held until this file is dropped.
        let lock = self.create(&lock_path).map_err(Error::at(&lock_path))?;
        lock.lock().map_err(Error::at(&lock_path))?;

        let before: Links = read(&path)?.unwrap_or_default();
        let mut links = before.clone();
        let result = work(&mut links)?;
        if links != before {
            // By way of a draft, so that a hook which is killed leaves the old links whole.
            let draft = path.with_extension("new");
            self.write(&draft, &links).map_err(Error::at(&path))?;
            fs::rename(&draft, &path).map_err(Error::at(&path))?;
        }
        Ok(result)
    }

    /// None if there is no such note, or another hook is just writing it.
    pub(crate) fn terms(&self) -> Option<Terms> {
        read(&self.0.join(TERMS)).ok()?
    }

    pub(crate) fn note_terms(&self, terms: &Terms) -> Result {
        let path = self.0.join(TERMS);
        self.write(&path, terms).map_err(Error::at(&path))
    }

    /// Notes that `call` may now run.
    pub(crate) fn await_call(&self, call: &str, awaited: &Awaited) -> Result {
        let path = self.call_path(awaited.actor.as_deref(), call);
        self.write(&path, awaited).map_err(Error::at(&path))
    }

    /// Removes the note of a call, and gives it.
    pub(crate) fn take_call(&self, actor: Option<&str>, call: &str) -> Result<Option<Awaited>> {
        let path = self.call_path(actor, call);
        let Some(awaited) = read(&path)? else { return Ok(None) };
        // Of two hooks for one call, the one that removes the note has it.
        let is_ours = fs::remove_file(&path).is_ok();
        Ok(is_ours.then_some(awaited))
    }

    /// Removes the notes of the calls whose agent `is_over` picks, and gives them.
    pub(crate) fn take_calls(
        &self,
        is_over: impl Fn(Option<&str>) -> bool,
    ) -> Result<Vec<Awaited>> {
        let mut taken = Vec::new();
        for (note, awaited) in self.calls()? {
            if awaited.input.is_some()
                && is_over(awaited.actor.as_deref())
                && fs::remove_file(note).is_ok()
            {
                taken.push(awaited);
            }
        }
        Ok(taken)
    }

    /// Each call that may yet run or end, with the file of its note.
    pub(crate) fn calls(&self) -> Result<Vec<(PathBuf, Awaited)>> {
        let entries = match self.0.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(Error::at(&self.0))?,
        };
        let notes =
            entries.flatten().filter(|it| it.file_name().as_encoded_bytes().starts_with(b"call-"));
        // One that cannot be read is being written, by a call that has only just begun.
        Ok(notes.filter_map(|note| Some((note.path(), read(&note.path()).ok()??))).collect())
    }

    /// Keeps `bytes`, which a call left in `file`, and says where.
    pub(crate) fn set_aside(&self, file: &Path, bytes: &[u8]) -> Result<PathBuf> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let path = self.0.join(format!("replaced-{:.8}-{name}", Digest::of(&[bytes])));
        self.create(&path).and_then(|mut copy| copy.write_all(bytes)).map_err(Error::at(&path))?;
        Ok(path)
    }

    fn call_path(&self, actor: Option<&str>, call: &str) -> PathBuf {
        let name = Digest::of(&[actor.unwrap_or_default().as_bytes(), b"\0", call.as_bytes()]);
        self.0.join(format!("call-{name:.32}.json"))
    }

    fn write(&self, path: &Path, note: &impl Serialize) -> io::Result<()> {
        let bytes = serde_json::to_vec(note)?;
        self.create(path)?.write_all(&bytes)
    }

    /// Only a conversation's first note has to make the folder, so the file is tried first.
    fn create(&self, path: &Path) -> io::Result<File> {
        if let Ok(file) = File::create(path) {
            return Ok(file);
        }
        create_private_folder(&self.0)?;
        File::create(path)
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.map_err(Error::at(path))?,
    };
    serde_json::from_slice(&bytes).map(Some).map_err(Error::at(path))
}
