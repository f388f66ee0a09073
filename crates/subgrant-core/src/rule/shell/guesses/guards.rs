//! A copy that the line makes only where it would replace nothing.

/// `[ -f b ] || cp a b` is `cp -n a b`.
pub(in crate::rule::shell) fn with_guarded_copies(text: &str) -> String {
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
