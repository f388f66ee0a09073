//! What a command does to the shell: to its variables, its folder and its output.

use super::value::{self, GAP, Values, fields, in_round, unknown, word_of};
use super::variables::ARGUMENTS;
use super::word::{Piece, Source};
use super::{Refusal, Shell, Simple, output};
use crate::rule::shell::Command;
use crate::rule::shell::argument::HOME;
use crate::rule::shell::folders::Folders;
use crate::rule::shell::programs::lists;
use crate::rule::shell::words::{UNKNOWN, Word};
use crate::rule::shell::wrappers::program_name;

/// The keywords that may stand before a command.
const OPENERS: &str = "! { } coproc do done elif else esac fi if nocorrect noglob then until while";

/// The commands whose words are assignments.
const DECLARERS: &str = "declare env export local readonly typeset";

/// The commands that hand their input on to the one that follows them.
const PREFIXES: &str = "builtin busybox command env exec nice nohup sudo time";

/// What is charged for a word that is judged, beside its bytes.
pub(super) const WORK_PER_WORD: usize = 128;

impl Piece {
    /// Whether the name of the command is still to come.
    pub(super) fn is_prefix(&self) -> bool {
        self.word.assigns || lists(OPENERS, &self.word.written)
    }
}

impl Shell {
    /// Notes the command, once for each value of its words. Gives what it prints, if it is a command.
    pub(super) fn finish(&mut self, simple: Simple) -> Result<Option<Values>, Refusal> {
        let mut pieces = simple.pieces.as_slice();
        if let [keyword, name, rest @ ..] = pieces
            && keyword.word.written == "function"
        {
            self.define(&name.word.text)?;
            pieces = rest;
        }
        let count = pieces.iter().take_while(|it| lists(OPENERS, &it.word.written)).count();
        let (keywords, pieces) = pieces.split_at(count);
        self.has_branched |= !keywords.is_empty();
        let (assignments, words) =
            pieces.split_at(pieces.iter().take_while(|piece| piece.word.assigns).count());
        let name = words.first().map_or("", |piece| piece.word.text.as_str());
        for piece in assignments.iter().filter(|_| name != "read") {
            self.assign(piece, words.is_empty())?;
        }
        for piece in words.iter().filter(|piece| piece.word.assigns && lists(DECLARERS, name)) {
            self.assign(piece, name != "env")?;
        }
        match name {
            "" if words.is_empty() => {
                if !keywords.is_empty() && simple.input != unknown() {
                    self.later.loop_input.extend(simple.input);
                }
                // This one changes what a wildcard matches.
                if assignments.iter().any(|piece| piece.word.text.starts_with("GLOBIGNORE=")) {
                    self.note(pieces.iter().map(|piece| piece.word.clone()).collect(), false);
                }
                return Ok(None);
            }
            "for" | "select" => return self.start_loop(words).map(|()| None),
            "[[" | "case" => {
                self.has_branched = true;
                return Ok(None);
            }
            "read" | "mapfile" | "readarray" => self.take_input(assignments, words, &simple)?,
            _ => {}
        }
        let before = self.here.clone();
        let printed = self.run_rounds(pieces, &simple)?;
        // After `! cd a` and `b | cd a`, success does not say that the shell has moved.
        if simple.is_piped || keywords.iter().any(|keyword| keyword.word.text == "!") {
            self.here = self.here.or(&before);
        }
        let Some(file) = simple.saved_as else { return Ok(Some(printed)) };
        self.save(&file, &printed)?;
        Ok(Some(vec![String::new()]))
    }

    /// Notes that the body of the function `name` starts here.
    pub(super) fn define(&mut self, name: &str) -> Result<(), Refusal> {
        self.functions.insert(name.into());
        self.has_branched = true;
        let calls = self.earlier.calls.get(name).cloned().unwrap_or_default();
        self.set(ARGUMENTS, calls)
    }

    fn start_loop(&mut self, words: &[Piece]) -> Result<(), Refusal> {
        self.has_branched = true;
        let Some(name) = words.get(1) else { return Ok(()) };
        let lists = match words.get(3..) {
            Some(items) => items.iter().flat_map(|item| item.values.clone()).collect(),
            None => self.variable(ARGUMENTS)?.0,
        };
        self.set(
            &name.word.text,
            lists.iter().flat_map(|it| fields(it)).map(String::from).collect(),
        )
    }

    fn take_input(
        &mut self,
        assignments: &[Piece],
        words: &[Piece],
        simple: &Simple,
    ) -> Result<(), Refusal> {
        let separators = assignments.iter().find_map(|it| it.values.first()?.strip_prefix("IFS="));
        let words: Vec<&str> = words.iter().map(|piece| piece.word.text.as_str()).collect();
        let input = if simple.input.is_empty() { &self.earlier.loop_input } else { &simple.input };
        self.read_into(&words, &input.clone(), separators)
    }

    fn run_rounds(&mut self, pieces: &[Piece], simple: &Simple) -> Result<Values, Refusal> {
        let source = pieces.iter().map(|piece| piece.source).max().unwrap_or(Source::Text);
        if source != Source::Expansion {
            self.note(pieces.iter().map(|piece| piece.word.clone()).collect(), simple.is_piped);
        }
        let rounds = pieces.iter().map(|piece| piece.values.len()).max().unwrap_or(1);
        let (start, mut ends, mut printed) = (self.here.clone(), Vec::new(), Vec::new());
        for round in 0..rounds.max(simple.input.len()) {
            self.spend(pieces.len())?;
            if source != Source::Text && round < rounds {
                let mut words = Vec::new();
                for piece in pieces {
                    words.extend(self.words_of(piece, round)?);
                }
                self.note(words, simple.is_piped);
            }
            let own = pieces.iter().skip_while(|piece| piece.word.assigns);
            let words = own.filter_map(|piece| in_round(&piece.values, round)).flat_map(fields);
            printed.push(self.run(&Vec::from_iter(words), in_round(&simple.input, round))?);
            ends.push(std::mem::replace(&mut self.here, start.clone()));
        }
        self.here = ends.into_iter().reduce(|all, end| all.or(&end)).unwrap_or(start);
        printed.dedup();
        Ok(printed)
    }

    /// The words that `piece` gives in one round.
    pub(super) fn words_of(&mut self, piece: &Piece, round: usize) -> Result<Vec<Word>, Refusal> {
        let value = in_round(&piece.values, round).unwrap_or_default();
        self.spend(value.len() + piece.word.written.len())?;
        self.spend(WORK_PER_WORD * (1 + value.matches(GAP).count()))?;
        if piece.source == Source::Text {
            return Ok(vec![piece.word.clone()]);
        }
        self.found.knows_more = true;
        Ok(fields(value).map(|field| word_of(field, &piece.word)).collect())
    }

    pub(super) fn note(&mut self, words: Vec<Word>, is_piped: bool) {
        if let Some(name) = words.first() {
            let (folders, calls_function) =
                (self.here.clone(), self.functions.contains(&name.text));
            self.found.line.commands.push(Command { words, folders, is_piped, calls_function });
        }
    }

    /// Follows one command, and gives what it prints.
    pub(super) fn run(&mut self, words: &[&str], input: Option<&str>) -> Result<String, Refusal> {
        self.spend(words.iter().chain(&input).map(|text| text.len() + 1).sum())?;
        let is_prefix = |word: &&&str| lists(PREFIXES, word) || word.contains('=');
        let count = words.iter().take_while(is_prefix).count();
        let count =
            if words.get(count).is_some_and(|word| word.starts_with('-')) { 0 } else { count };
        let Some((program, rest)) = words.get(count..).and_then(<[_]>::split_first) else {
            return Ok(UNKNOWN.into());
        };
        let (name, input) = (program_name(program), input.filter(|text| *text != "\0"));
        if self.functions.contains(*program) {
            let calls = self.later.calls.entry((*program).into()).or_default();
            calls.push(rest.join(&GAP.to_string()));
        }
        match (name.as_str(), rest) {
            ("cd" | "pushd" | "popd", _) => self.change_folder(&name, rest),
            ("pwd", _) => return Ok(self.paths_of(&self.here).pop().unwrap_or_default()),
            ("git", ["rev-parse", "--show-toplevel"]) => return Ok(self.start.into()),
            ("git", ["rev-parse", "--git-dir" | "--git-common-dir" | "--absolute-git-dir"]) => {
                return Ok(format!("{}/.git", self.start));
            }
            ("git", ["rev-parse", "--git-path", path]) => {
                return Ok(format!("{}/.git/{path}", self.start));
            }
            ("set", ["--", items @ ..]) => {
                self.set(ARGUMENTS, vec![items.join(&GAP.to_string())])?
            }
            ("shift", []) => {
                let after_first = |all: &String| all.split_once(GAP).map_or("\0", |it| it.1).into();
                let rest = self.variable(ARGUMENTS)?.0.iter().map(after_first).collect();
                self.set(ARGUMENTS, rest)?;
            }
            ("printf", ["-v", variable, format @ ..]) => {
                self.set(variable, Vec::from_iter(output::printed("printf", format, None)))?;
            }
            ("alias", _) => {
                let pairs = rest.iter().filter_map(|word| word.split_once('='));
                self.aliases.extend(pairs.map(|(name, text)| (name.into(), text.into())));
            }
            ("cat", [file]) => return Ok(self.contents(file)?.pop().unwrap_or_default()),
            ("tee", [.., file]) => self.save(file, &Vec::from_iter(input.map(String::from)))?,
            ("xargs", _) => self.run_xargs(rest, input)?,
            ("parallel", _) => self.run_parallel(rest, input)?,
            _ => self.run_code(program, rest, input)?,
        }
        let printed = output::printed(&name, rest, input).unwrap_or(UNKNOWN.into());
        self.spend(printed.len())?;
        Ok(printed)
    }

    fn change_folder(&mut self, name: &str, words: &[&str]) {
        self.found.knows_more = true;
        let next = match words.iter().find(|word| !lists("-- -L -P", word)) {
            _ if name == "popd" => self.before.clone(),
            Some(&"-") => self.before.clone(),
            Some(path) if path.contains(UNKNOWN) => Folders::Unknown,
            Some(path) => self.here.enter(&path.replace(value::ANY, "\0")),
            None => self.here.enter(&HOME.to_string()),
        };
        self.before = std::mem::replace(&mut self.here, next);
    }
}
