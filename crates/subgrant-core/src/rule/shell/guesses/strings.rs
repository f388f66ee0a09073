//! The strings in inline code, and what the calls that they are given to most likely do.

use crate::rule::shell::rough::unescaped;

/// The functions of several languages that run a command, that remove or move a whole folder, and
/// that expand a wildcard.
const RUN: &str = "Popen check_call check_output execFileSync execSync getoutput passthru popen shell_exec spawnSync subprocess.call subprocess.run system";
const REMOVE: &str =
    "os.rename removeSync remove_dir_all renameSync rmSync rm_r rm_rf rmdirSync rmtree shutil.move";
const EXPAND: &str = "Dir glob globSync";

/// One string, or several that the code joins.
struct Text<'a> {
    /// The code between it and the string before it.
    before: &'a str,
    text: String,
    /// The code after it.
    after: &'a str,
    /// Whether the code does not spell it as it is.
    is_built: bool,
}

fn texts(code: &str) -> Vec<Text<'_>> {
    let (mut found, mut rest) = (Vec::<Text<'_>>::new(), code);
    while let Some(start) = rest.find(['\'', '"']) {
        let (before, from) = rest.split_at(start);
        let is_long = from.starts_with("'''") || from.starts_with("\"\"\"");
        let (quote, inside) = from.split_at(if is_long { 3 } else { 1 });
        // A quote that its line does not close is an apostrophe, as in a comment.
        let ends = |(at, letter): &(usize, char)| {
            let (text, after) = inside.split_at(*at);
            after.starts_with(quote) && !text.ends_with('\\') || *letter == '\n' && !is_long
        };
        let Some((end, _)) = inside.char_indices().find(ends) else { break };
        let (written, after) = inside.split_at(end);
        rest = after.strip_prefix(quote).unwrap_or(after);
        let text = unescaped(written);
        match found.last_mut() {
            Some(last) if matches!(before.trim_matches(' '), "" | "+" | ".") => {
                last.text.push_str(&text);
                (last.after, last.is_built) = (rest, true);
            }
            _ => found.push(Text { before, is_built: text != written, text, after: rest }),
        }
    }
    found
}

/// The names that `code` puts together, as in `'.e' + 'nv'`, or spells with escapes.
pub(super) fn built_names(code: &str) -> impl Iterator<Item = String> {
    let built = texts(code).into_iter().filter(|it| it.is_built).map(|it| it.text);
    built.filter(|name| (2..256).contains(&name.len()) && !name.contains(char::is_whitespace))
}

/// The command lines that `code` runs, and those that do what its calls do to folders and wildcards.
pub(in crate::rule::shell) fn scripts_in_code(code: &str) -> Vec<String> {
    let (mut scripts, mut texts) = (Vec::new(), texts(code).into_iter().peekable());
    while let Some(Text { before, text, after, .. }) = texts.next() {
        let function = before.trim_end_matches(['(', '[', ' ', 'f']);
        let calls = |names: &str| {
            names.split(' ').any(|name| function.ends_with(name.trim_end_matches('f')))
        };
        let is_path =
            !text.contains(|letter: char| letter.is_whitespace() || "'\"`$;(".contains(letter));
        if calls(RUN) {
            let mut words = vec![text];
            // The words of a command may be a list.
            while let Some(next) =
                texts.next_if(|it| matches!(it.before.trim(), "," | ", [" | ",["))
            {
                words.push(format!("'{}'", next.text.replace('\'', "")));
            }
            scripts.push(words.join(" "));
        } else if is_path && calls(REMOVE) && after.starts_with([',', ')']) {
            scripts.push(format!("rm -r -- {text}"));
        } else if is_path && calls(EXPAND) && is_hidden(&text) {
            scripts.push(format!("cat -- {text}"));
        }
    }
    scripts
}

/// Whether a wildcard picks hidden files by the start of their name.
fn is_hidden(glob: &str) -> bool {
    let name = glob.rsplit('/').next().unwrap_or_default();
    name.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphabetic))
}
