//! What zsh takes for syntax, where bash and a POSIX shell see plain text.
//!
//! These are the forms in zshexpn(1) and zshmisc(1) that can be written without the parentheses and
//! `${...}` operators which the reader refuses in any case. Format 1 did not look for them.

use super::Refusal;
use super::words::{Word, is_name_letter};

const FLAG: Refusal = "zsh reads `$~`, `$=`, `$^`, `$+` and `$#name` as expansions";
const SUBSCRIPT: Refusal = "zsh reads `$name[` as a subscript, so write `${name}[`";
const MODIFIER: Refusal = "zsh reads `$name:` and this letter as a modifier, so write `${name}:`";
const CONTINUED: Refusal = "a `\\` at the end of a line may continue a variable's name";
const COMMAND_PATH: Refusal = "zsh reads `=name` as the path of a command, so quote the `=`";
const PRECOMMAND: Refusal = "zsh runs what follows its first word as a command";
const ASSIGNMENT: Refusal = "a shell may read its command's name as an assignment";
pub(super) const CLOSING_BRACE: Refusal =
    "zsh reads a stray `}` as the end of a group, so quote it";

/// The letters that begin a modifier. `$x:F:expression:h` evaluates arithmetic, and so can run code.
const MODIFIERS: &str = "aAcefFghlpPqQrsStuwWx&";

/// Whether `letter` may be part of a variable's name. Outside ASCII, that is up to the locale.
pub(super) fn is_wide_name_letter(letter: char) -> bool {
    is_name_letter(letter) || !letter.is_ascii()
}

/// Checks the text that follows a `$`. With `$~x`, the value of `x` is a glob, which can run code.
pub(super) fn after_dollar(rest: &str) -> Result<(), Refusal> {
    let starts_parameter = |letter: char| is_wide_name_letter(letter) || "*@?$-".contains(letter);
    let is_length = rest.strip_prefix('#').is_some_and(|name| name.starts_with(starts_parameter));
    if is_length || rest.starts_with(['~', '=', '^', '+']) { Err(FLAG) } else { Ok(()) }
}

/// Checks the text that follows `$name`. A subscript is arithmetic, even where it is quoted.
pub(super) fn after_parameter(rest: &str) -> Result<(), Refusal> {
    let after_colon = rest.strip_prefix(':');
    if rest.starts_with('[') {
        return Err(SUBSCRIPT);
    }
    if after_colon.is_some_and(|text| text.starts_with(|letter| MODIFIERS.contains(letter))) {
        return Err(MODIFIER);
    }
    // A continuation is dropped first, so it could hide either of those.
    match after_colon.unwrap_or(rest).strip_prefix("\\\n") {
        Some(next) if !next.starts_with([' ', '\t']) => Err(CONTINUED),
        _ => Ok(()),
    }
}

/// Checks the text of a word that starts with an unquoted `=`.
///
/// `[ a == b ]` and `echo ===` pass. No command's name starts with `=`, so zsh only reports an error.
pub(super) fn after_equals(text: &str) -> Result<(), Refusal> {
    if text == "=" || text.starts_with("==") { Ok(()) } else { Err(COMMAND_PATH) }
}

/// Checks that a command is what its name says, which a pattern such as `ls* *` relies on.
pub(super) fn command(words: &[Word]) -> Result<(), Refusal> {
    // `{ ls } always { rm x; }` is two groups.
    if words.iter().any(|word| word.written == "}") {
        return Err(CLOSING_BRACE);
    }
    let Some(name) = words.iter().find(|word| !word.assigns) else { return Ok(()) };
    let written = name.written.replace("\\\n", "");
    let is_prefix = matches!(
        name.text.as_str(),
        "-" | "coproc" | "foreach" | "nocorrect" | "noglob" | "repeat"
    );
    if is_prefix || written.starts_with('{') {
        return Err(PRECOMMAND);
    }
    // `ls[0]=1 rm x` runs `rm`, in bash too. So do `1=a rm x` and `lsé=1 rm x` in zsh.
    let after_name = written.trim_start_matches(is_wide_name_letter);
    let assigns = after_name.starts_with(['[', '=']) || after_name.starts_with("+=");
    if assigns && after_name != written { Err(ASSIGNMENT) } else { Ok(()) }
}

/// Whether zsh, or a command that it starts, obeys this lower-case variable.
///
/// `histchars` chooses the character that starts a comment. The others set their upper-case twins.
pub(super) fn obeys(name: &str) -> bool {
    matches!(name, "histchars" | "mailpath" | "manpath")
}
