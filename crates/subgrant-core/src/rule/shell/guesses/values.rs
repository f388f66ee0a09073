//! Writing out what a line leaves to the shell, where the result is all but certain.

/// What most likely stands for the folder that a line starts in.
const HERE: &[&str] = &[
    "$PWD",
    "${PWD}",
    "$(pwd)",
    "`pwd`",
    "$(git rev-parse --show-toplevel)",
    "$CLAUDE_PROJECT_DIR",
];

/// `text`, with the expansions written out whose values are all but certain.
pub(in crate::rule::shell) fn with_likely_values(text: &str) -> String {
    let mut text = with_guarded_copies(&with_ranges(text));
    if !text.contains(['$', '`']) {
        return text;
    }
    // In `$'.env'`, only escapes differ from plain quotes.
    text = text.replace(" $'", " '").replace("$(git rev-parse --git-dir)/", ".git/");
    text = text.replace("cd \"$(mktemp -d)\"", "cd /tmp/tmp.XXXXXXXXXX");
    for here in HERE {
        for end in ["/", "\"", " ", ";", "\n"] {
            text = text.replace(&format!("{here}{end}"), &format!(".{end}"));
        }
        text = text.strip_suffix(here).map_or_else(|| text.clone(), |start| format!("{start}."));
    }
    text
}

/// A range of letters such as `{a..f}` names no file that `?` does not match.
fn with_ranges(text: &str) -> String {
    let mut parts = text.split('{');
    let mut written = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.as_bytes() {
            [from, b'.', b'.', _, b'}', ..] if from.is_ascii_alphabetic() => {
                written.extend(["?", part.get("a..f}".len()..).unwrap_or_default()]);
            }
            _ => written.extend(["{", part]),
        }
    }
    written
}

/// `[ -f b ] || cp a b` is `cp -n a b`.
fn with_guarded_copies(text: &str) -> String {
    let mut parts = text.split(" cp ");
    let mut written = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let operands = part.split([';', '&', '|', '\n', ')']).next().unwrap_or_default();
        let is_guarded = match operands.split_whitespace().collect::<Vec<_>>().as_slice() {
            [_, target] => ends_if_missing(written.trim_end(), target),
            _ => false,
        };
        written.extend([if is_guarded { " cp -n " } else { " cp " }, part]);
    }
    written
}

/// Whether what follows `text` runs only if there is no `file`.
fn ends_if_missing(text: &str, file: &str) -> bool {
    const GUARDS: [(&str, &str); 5] =
        [("[", " ] ||"), ("test", " ||"), ("[ !", " ] &&"), ("test !", " &&"), ("[ !", " ]; then")];
    GUARDS.iter().any(|(start, end)| {
        ["-e", "-f"].iter().any(|flag| text.ends_with(&format!("{start} {flag} {file}{end}")))
    })
}
