//! Undoing what an archive or a patch does to the policy and the hooks.
//!
//! `curl ... | tar x` does not show which files it writes, and to ask before each such line would
//! be to ask for nothing nearly every time. So those few files are kept, and compared afterwards.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use subgrant::{Store, Value};

use super::{Conversation, flag_changed, run_id};
use crate::error::{Error, Result};
use crate::event::{Event, Kind, ToolUse};
use crate::host::Host;
use crate::notes::{Kept, Notes};
use crate::places::{Located, POLICY_FILE, Places, local_folder};

/// The words of a line that writes files under names which it does not show.
#[rustfmt::skip]
const UNPACKERS: &[&str] = &[
    "7z", "7za", "7zz", "am", "apply", "bsdtar", "cpio", "ditto", "gtar", "jar",
    "patch", "pax", "rclone", "rsync", "scp", "tar", "tarfile", "unar", "unrar", "unzip", "zipfile",
];

impl Conversation<'_> {
    /// The policy and the project's settings as they are, if `call` may overwrite them unseen.
    pub(super) fn keep_for(&self, call: &ToolUse) -> Vec<Kept> {
        if !unpacks(call) || self.observes() {
            return Vec::new();
        }
        let settings = [Some(self.host.project_settings()), self.host.local_settings()];
        let mut files: BTreeSet<PathBuf> =
            settings.into_iter().flatten().map(|file| self.project.join(file)).collect();
        // A policy that appeared in either folder would take over.
        files.extend([&self.start, &self.project].map(|folder| folder.join(POLICY_FILE)));
        files.insert(self.project.join(&self.policy_file));
        let keep = |path: PathBuf| match fs::read_to_string(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => None,
            text => Some(Kept { text: text.ok(), path }),
        };
        files.into_iter().filter_map(keep).collect()
    }

    /// Fails if a call under way has changed what was kept for it. Were the host to load that, the
    /// hook might not be run again to put it back.
    pub(super) fn refuse_overwritten(&self) -> Result {
        let mut kept = self.notes.calls()?.into_iter().flat_map(|(_, call)| call.kept);
        let is_whole = kept.all(|Kept { path, text }| {
            is_alike(text.as_ref().map(String::as_bytes), fs::read(path).ok().as_deref())
        });
        if is_whole { Ok(()) } else { Err(Error::Overwritten) }
    }

    /// Puts back those of `kept` that have changed. That is an error, so that the model is told.
    pub(super) fn put_back(&self, kept: &[Kept]) -> Result {
        let mut undone = Vec::new();
        for Kept { path, text } in kept {
            let left = fs::read(path).ok();
            if is_alike(text.as_ref().map(String::as_bytes), left.as_deref()) {
                continue;
            }
            let copy = left.map(|bytes| self.notes.set_aside(path, &bytes)).transpose()?;
            restore(path, text.as_deref()).map_err(Error::at(path))?;
            let copy = copy.map(|copy| format!(", and its new text is in {}", copy.display()));
            undone.push((
                path,
                format!("{} is as it was{}", path.display(), copy.unwrap_or_default()),
            ));
        }
        for (path, _) in &undone {
            flag_changed(&self.run, path)?;
        }
        let told: Vec<String> = undone.into_iter().map(|(_, told)| told).collect();
        if told.is_empty() { Ok(()) } else { Err(Error::PutBack(told.join("; "))) }
    }
}

fn unpacks(call: &ToolUse) -> bool {
    let line = call.input.get("command").and_then(Value::as_str).unwrap_or_default();
    let mut words =
        line.split(|letter: char| letter.is_whitespace() || "/;&|('\"".contains(letter));
    words.any(|word| UNPACKERS.contains(&word))
}

/// What governed the conversation before, if the call that `event` ends brought the policy of `now`.
pub(super) fn place_before(
    host: &dyn Host,
    event: &Event,
    places: &Places,
    start: &Path,
    now: &Located,
) -> Option<Located> {
    let Kind::AfterTool(call, _) = &event.kind else { return None };
    let before = unpacks(call).then(|| places.locate_past(start, Some(&now.project)))?;
    std::env::set_current_dir(&before.project).ok()?;
    let store = before.store.as_ref().map_or_else(Store::from_env, Store::named).ok()?;
    let folder = local_folder(&store).ok()?.join(host.name()).join(run_id(&event.session));
    let mut kept = Notes::new(folder).calls().ok()?.into_iter().flat_map(|(_, call)| call.kept);
    let policy = now.project.join(&now.policy);
    kept.any(|file| file.path == policy && file.text.is_none()).then_some(before)
}

/// Claude Code itself adds to `permissions` when the user answers "don't ask again".
fn is_alike(before: Option<&[u8]>, after: Option<&[u8]>) -> bool {
    let settings = |bytes: Option<&[u8]>| {
        let mut members: serde_json::Map<_, _> =
            serde_json::from_slice(bytes.unwrap_or(b"{}")).ok()?;
        members.remove("permissions");
        Some(members)
    };
    before == after || settings(before).is_some_and(|before| Some(before) == settings(after))
}

fn restore(path: &Path, text: Option<&str>) -> io::Result<()> {
    let Some(text) = text else { return fs::remove_file(path) };
    // A rename also replaces a link that the archive left, where a write would follow it.
    subgrant::internal::write_whole(path, text.as_bytes())
}
