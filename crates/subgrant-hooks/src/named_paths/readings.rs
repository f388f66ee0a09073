//! The files that some tool could take one piece of text for.

use std::path::Path;

use subgrant_core::rule::platform::Platform;
use subgrant_core::rule::spelling::{Disk, check_spelling};

/// The longest name of a file and the longest path, in bytes.
const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 4096;

/// Empty for what no tool could open, such as a page's URL or a file's contents.
pub(super) fn of(text: &str) -> Vec<String> {
    let text = text.trim();
    let mut spellings = vec![text.replace('\\', "/"), text.into()];
    if let Some(rest) = after_file_scheme(text) {
        let url = url::Url::parse(&format!("file:{rest}")).ok();
        let file = url.and_then(|url| Some(url.to_file_path().ok()?.to_str()?.to_owned()));
        spellings.push(file.unwrap_or_else(|| rest.trim_start_matches("//").into()));
    }
    spellings.dedup();
    let mut paths = Vec::new();
    for path in spellings.into_iter().map(with_home) {
        // Many tools tidy a path first, so what `..` takes away need not be a name that can exist.
        paths.extend((path.contains("..") || path.len() > MAX_PATH_BYTES).then(|| tidied(&path)));
        paths.push(path);
    }
    paths.into_iter().filter(|path| may_be_opened(path)).map(judgeable).collect()
}

pub(super) fn after_file_scheme(text: &str) -> Option<&str> {
    let text = text.trim_start().trim_start_matches("view-source:");
    let (scheme, rest) = text.split_at_checked("file:".len())?;
    (scheme.eq_ignore_ascii_case("file:") && !rest.starts_with(' ')).then_some(rest)
}

fn with_home(path: String) -> String {
    let (first, rest) = path.split_once('/').unwrap_or((&path, ""));
    let is_home = ["~", "$HOME", "${HOME}", "%USERPROFILE%"].contains(&first);
    let home = is_home.then(std::env::home_dir).flatten();
    home.map(|home| format!("{}/{rest}", home.to_string_lossy())).unwrap_or(path)
}

/// `path` with each `.` and `..` taken as text.
fn tidied(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name != ".." || names.pop_if(|above| *above != "..").is_none() {
            names.push(name);
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, names.join("/"))
}

fn may_be_opened(path: &str) -> bool {
    // A file may have a line break in its name, but far more often this is prose.
    let is_odd = |path: &str| path.contains('\n') || path.contains("://");
    let is_there = || {
        let folder = Path::new(path).parent().filter(|it| is_odd(&it.to_string_lossy()));
        folder.unwrap_or(Path::new(path)).exists()
    };
    (1..=MAX_PATH_BYTES).contains(&path.len())
        && !path.contains('\0')
        && path.split('/').all(|name| name.len() <= MAX_NAME_BYTES)
        && (!is_odd(path) || is_there())
}

/// A rule refuses a start such as `~bo` or `$DIR` outright. The names after it can still be judged.
fn judgeable(path: String) -> String {
    let is_clear = check_spelling(&path, Disk::Local(Platform::HOST)).is_ok();
    if is_clear { path } else { format!("./{path}") }
}
