//! The commands that a line makes out of text: out of a command's input, or a file that it writes.

use std::mem::take;

use super::run::WORK_PER_WORD;
use super::value::{self, GAP, Values, as_script, unknown, word_of};
use super::variables::ARGUMENTS;
use super::{Refusal, Shell};
use crate::rule::shell::guesses::reads_code;
use crate::rule::shell::programs::lists;
use crate::rule::shell::words::{UNKNOWN, Word};
use crate::rule::shell::wrappers::{is_shell, program_name};

impl Shell {
    /// Follows the script or the code that `program` runs, if the line holds it.
    pub(super) fn run_code(
        &mut self,
        program: &str,
        words: &[&str],
        input: Option<&str>,
    ) -> Result<(), Refusal> {
        let name = program_name(program);
        let is_sourced = lists(". source", &name);
        // An alias does not expand within itself.
        if let Some(text) = self.aliases.remove(program) {
            self.script(&format!("{text} {}", words.join(" ")))?;
            self.aliases.insert(program.into(), text);
        }
        if name == "eval" {
            // Without a variable, the script reads the same when its wrapper is opened.
            let script = words.join(" ");
            return if script.contains(['$', '=']) { self.script(&script) } else { Ok(()) };
        }
        let is_flags = |word: &&str| word.starts_with('-') && !word.starts_with("--");
        if let Some(at) =
            words.iter().position(|it| is_shell(&name) && is_flags(it) && it.contains('c'))
        {
            return match words.get(at + 1..).unwrap_or_default() {
                [script, arguments @ ..] if script.contains('$') => {
                    self.subshell(script, arguments)
                }
                _ => Ok(()),
            };
        }
        let runs_scripts = is_shell(&name) || is_sourced || lists("at batch crontab", &name);
        if !runs_scripts && !reads_code(&name) {
            // The program may be a file that the line has written.
            for text in self.written(program)?.iter().filter(|_| program.contains('/')) {
                let first = text.lines().next().and_then(|line| line.strip_prefix("#!"));
                match first
                    .and_then(|line| line.rsplit([' ', '/']).next())
                    .filter(|it| reads_code(it))
                {
                    Some(interpreter) => _ = self.run_made(&[interpreter, "-e", text])?,
                    None => self.subshell(text, &[&[program], words].concat())?,
                }
            }
            return Ok(());
        }
        let at = words.iter().position(|word| !word.starts_with('-')).unwrap_or(words.len());
        let operands = words.get(at..).unwrap_or_default();
        let mut texts = self.written(operands.first().unwrap_or(&""))?;
        let reads_input = operands.first().is_none_or(|file| *file == "/dev/stdin")
            || words.iter().take(at).any(|word| lists("- -s", word))
            || lists("at ed ex sqlite3", &name);
        texts.extend(input.filter(|_| reads_input).map(String::from));
        for text in &texts {
            match name.as_str() {
                _ if is_sourced => self.script(text)?,
                "crontab" => self.subshell(&without_times(text), &[])?,
                _ if runs_scripts => self.subshell(text, operands)?,
                _ => _ = self.run_made(&[program, "-e", text])?,
            }
        }
        Ok(())
    }

    pub(super) fn run_xargs(&mut self, words: &[&str], input: Option<&str>) -> Result<(), Refusal> {
        let (mut rest, mut placeholder, mut input) = (words, None, input.map(String::from));
        while let [option, after @ ..] = rest
            && option.starts_with('-')
        {
            let takes_value = lists("-a -d -E -I -L -n -P -s", option);
            let value = after.first().copied().filter(|_| takes_value);
            match option.split_at_checked(2).unwrap_or_default() {
                ("-I", attached) => placeholder = value.or(Some(attached)),
                ("-i", _) | ("--", "replace") => placeholder = Some("{}"),
                ("-a", attached) => input = self.written(value.unwrap_or(attached))?.pop(),
                _ => {}
            }
            rest = after.get(usize::from(takes_value)..).unwrap_or_default();
        }
        let Some(input) = input.filter(|_| !rest.is_empty()) else { return Ok(()) };
        let Some(placeholder) = placeholder.filter(|text| !text.is_empty()) else {
            let is_delimited =
                words.iter().take(words.len() - rest.len()).any(|it| lists("-0 -d --null", it));
            let is_gap = |letter: char| letter == '\n' || !is_delimited && letter.is_whitespace();
            let items = input
                .split(is_gap)
                .filter(|item| !item.is_empty())
                .map(|item| item.trim_matches(['\'', '"']));
            return self.run_made(&Vec::from_iter(rest.iter().copied().chain(items))).map(drop);
        };
        for item in input.lines() {
            let words = self.filled(rest, placeholder, item)?;
            self.run_made(&Vec::from_iter(words.iter().map(String::as_str)))?;
        }
        Ok(())
    }

    pub(super) fn run_parallel(
        &mut self,
        words: &[&str],
        input: Option<&str>,
    ) -> Result<(), Refusal> {
        let (own, items) =
            words.split_at(words.iter().position(|it| *it == ":::").unwrap_or(words.len()));
        let is_option = |word: &&&str| word.starts_with('-') || word.parse::<u32>().is_ok();
        let mut script = Vec::from_iter(own.iter().skip_while(is_option).copied()).join(" ");
        if !script.contains("{}") {
            script.push_str(" {}");
        }
        for item in items.iter().skip(1).copied().chain(input.unwrap_or_default().lines()) {
            let script = self.filled(&[&script], "{}", item)?.concat();
            self.subshell(&script, &[])?;
        }
        Ok(())
    }

    /// `words` with `item` in place of each `placeholder`.
    fn filled(&mut self, words: &[&str], placeholder: &str, item: &str) -> Result<Values, Refusal> {
        let mut filled = Vec::new();
        for word in words {
            self.spend(word.len() + word.matches(placeholder).count() * item.len())?;
            filled.push(word.replace(placeholder, item));
        }
        Ok(filled)
    }

    /// Notes and follows a command that no words of the line spell as it stands.
    fn run_made(&mut self, words: &[&str]) -> Result<String, Refusal> {
        self.spend(words.iter().map(|word| word.len() + WORK_PER_WORD).sum())?;
        self.found.knows_more = true;
        self.note(words.iter().map(|word| word_of(word, &Word::default())).collect(), false);
        self.descend()?;
        let printed = self.run(words, None)?;
        self.depth -= 1;
        Ok(printed)
    }

    /// Reads a script that this very shell runs.
    pub(super) fn script(&mut self, text: &str) -> Result<(), Refusal> {
        self.spend(text.len() + WORK_PER_WORD)?;
        self.descend()?;
        self.found.knows_more = true;
        self.read(&as_script(text, "${CLAUDE_PROJECT_DIR}").replace(UNKNOWN, "${unknown}"))?;
        self.depth -= 1;
        Ok(())
    }

    /// Reads a script that another shell runs, with `arguments` from its `$0` on.
    fn subshell(&mut self, text: &str, arguments: &[&str]) -> Result<(), Refusal> {
        let (here, outer) = (self.here.clone(), self.variables.remove(ARGUMENTS));
        if let [name, rest @ ..] = arguments {
            self.set("0", vec![(*name).into()])?;
            self.set(ARGUMENTS, vec![rest.join(&GAP.to_string())])?;
        }
        self.script(text)?;
        self.here = here;
        self.set(ARGUMENTS, outer.unwrap_or_default())
    }

    /// Notes that `texts` are written to `file`, maybe after what it already holds.
    pub(super) fn save(&mut self, file: &str, texts: &[String]) -> Result<(), Refusal> {
        if self.forgets_files || texts.iter().all(|text| text == "\0") || file.starts_with("/dev/")
        {
            return Ok(());
        }
        let name = file.trim_start_matches("./");
        let mut held = self.files.get_mut(name).map_or(vec![String::new()], take);
        self.append(&mut held, &[texts.concat()])?;
        self.files.insert(name.into(), held);
        Ok(())
    }

    /// What the line has written to `file`. Empty if it has written nothing there.
    fn written(&mut self, file: &str) -> Result<Values, Refusal> {
        let texts = self.files.get(file.trim_start_matches("./")).cloned().unwrap_or_default();
        self.spend(value::size(&texts))?;
        Ok(texts)
    }

    pub(super) fn contents(&mut self, file: &str) -> Result<Values, Refusal> {
        Ok(Some(self.written(file)?).filter(|texts| !texts.is_empty()).unwrap_or_else(unknown))
    }
}

/// The commands of a crontab, which stand after five times or one such as `@daily`.
fn without_times(table: &str) -> String {
    let command = |line: &str| {
        let times = if line.starts_with('@') { 1 } else { 5 };
        Vec::from_iter(line.split_whitespace().skip(times)).join(" ") + "\n"
    };
    table.lines().map(command).collect()
}
