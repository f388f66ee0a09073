//! The prompts that models have scheduled, which a host later submits as if the user had typed them.
//!
//! They are kept for the whole store, since a schedule can outlive its conversation.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use subgrant::internal::create_private_folder;
use subgrant_core::digest::Digest;

use crate::error::{Error, Result};

/// No run has this name, so no conversation's notes do.
const FILE: &str = ".scheduled";

/// A file with one hash for each line of each scheduled prompt.
pub(crate) struct Scheduled {
    folder: PathBuf,
}

impl Scheduled {
    /// Those of the host whose folder in the store this is.
    pub(crate) fn new(folder: &Path) -> Scheduled {
        Scheduled { folder: folder.into() }
    }

    pub(crate) fn add(&self, prompt: &str) -> Result {
        let path = self.folder.join(FILE);
        // The break in front keeps these apart from a line that an earlier hook left unfinished.
        let lines: String = line_hashes(prompt).map(|hash| format!("\n{hash}")).collect();
        create_private_folder(&self.folder).map_err(Error::at(&self.folder))?;
        let file = OpenOptions::new().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(lines.as_bytes())).map_err(Error::at(&path))
    }

    /// Whether a line of `prompt` was scheduled. A host may join prompts, or add words of its own.
    pub(crate) fn is_in(&self, prompt: &str) -> Result<bool> {
        let path = self.folder.join(FILE);
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            text => text.map_err(Error::at(&path))?,
        };
        let scheduled: HashSet<&str> = text.lines().collect();
        Ok(line_hashes(prompt).any(|hash| scheduled.contains(hash.as_str())))
    }
}

/// Only letters and digits are hashed, since a host may tidy the rest.
fn line_hashes(prompt: &str) -> impl Iterator<Item = String> {
    let lines = prompt.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']);
    let letters = lines.map(|line| line.replace(|letter: char| !letter.is_alphanumeric(), ""));
    letters.filter(|it| !it.is_empty()).map(|it| format!("{:.32}", Digest::of(&[it.as_bytes()])))
}
