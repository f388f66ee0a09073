//! The files that a patch would change.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const MOST_BYTES: u64 = 16 << 20;

/// How the lines start that name a file, in a unified diff, a context diff and git's own.
const HEADERS: [&str; 6] = ["+++ ", "--- ", "*** ", "rename from ", "rename to ", "copy to "];

/// Each name in the headers of the patch `file`, as `-p0` and as `-p1` would take it.
pub(super) fn names_in(file: &Path) -> BTreeSet<String> {
    let mut bytes = Vec::new();
    // A pipe would keep the call waiting. What cannot be read shows nothing.
    if file.is_file() {
        let _ = File::open(file).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
    }
    let mut names = BTreeSet::new();
    for line in String::from_utf8_lossy(&bytes).lines() {
        let named = HEADERS.iter().find_map(|header| line.strip_prefix(header));
        // A binary patch, or one that only changes a mode, has no other header.
        let named = named.or_else(|| line.strip_prefix("diff --git ")?.rsplit(' ').next());
        if let Some(name) = named.and_then(|rest| rest.split('\t').next()) {
            let name = name.trim_matches('"');
            names.extend(name.split_once('/').map(|(_, rest)| rest.to_owned()));
            names.insert(name.to_owned());
        }
    }
    names
}
