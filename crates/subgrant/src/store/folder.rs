//! A store folder: making it, and keeping its key, ledgers and snapshots out of git.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::platform;

/// For a folder that was made to be a store.
const EVERYTHING: &str = "*\n";

/// For a folder that may hold the user's own files. A new kind of file in a store needs a line here.
const OUR_FILES: &str = "\
# subgrant's signing key, ledgers and caches
/signing.key
/signing.pub
/.tmp??????
/runs/*.jsonl
/runs/*.archived
/quotas/*/*.jsonl
/quotas/*/latest
/snapshots/*.snapshot
/compiled-policies/
/held-policies/
/mcp-backups/
/proxies/*/lock
/proxies/*/*.proxy
/claude-code/.scheduled
/claude-code/*/agents.*
/claude-code/*/call-*.json
/claude-code/*/replaced-*
/codex/*/agents.*
/codex/*/call-*.json
/codex/*/replaced-*
/gemini/*/agents.*
/gemini/*/call-*.json
/gemini/*/replaced-*
";

/// Makes `folder` if it is missing, and sees that its `.gitignore` covers what a store holds.
pub fn prepare_store_folder(folder: &Path) -> io::Result<()> {
    let is_new = !folder.exists();
    if is_new {
        platform::create_private_folder(folder)?;
    }
    let path = folder.join(".gitignore");
    let lines = if is_new { EVERYTHING } else { OUR_FILES };
    ignore(&path, lines)
        .map_err(|error| io::Error::new(error.kind(), format!("its .gitignore: {error}")))
}

/// Where the store `folder` keeps the snapshot of the file `ledger`.
pub(crate) fn snapshot_path(folder: &Path, ledger: &Path) -> Option<PathBuf> {
    Some(folder.join("snapshots").join(ledger.file_name()?).with_extension("snapshot"))
}

/// Whether [`prepare_store_folder`] has made `folder` a store.
pub(super) fn is_prepared(folder: &Path) -> bool {
    fs::read(folder.join(".gitignore")).is_ok_and(|lines| covers_store(&lines))
}

/// Only the key's line is looked for, so that a user who commits ledgers can delete the others.
fn covers_store(gitignore: &[u8]) -> bool {
    gitignore.trim_ascii() == b"*"
        || gitignore.split(|byte| *byte == b'\n').any(|line| line.trim_ascii() == b"/signing.key")
}

fn ignore(path: &Path, lines: &str) -> io::Result<()> {
    let before = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    if covers_store(&before) {
        return Ok(());
    }
    if path.is_symlink() {
        return Err(io::Error::other("it is a link, which git does not follow"));
    }
    let line_end = if before.is_empty() || before.ends_with(b"\n") { "" } else { "\n" };
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    file.write_all(format!("{line_end}{lines}").as_bytes())
}
