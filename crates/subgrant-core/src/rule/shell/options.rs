//! A known program's words, sorted into options and operands.

use super::argument::{Argument, Form};
use super::programs::{Operands, Program};
use crate::reason::quoted;

/// What follows an option.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Takes {
    Nothing,
    Text,
    FileToRead,
    FileToWrite,
}

#[derive(Default)]
pub(super) struct Sorted {
    /// Each option by its one name, such as `-n` or `--lines`.
    names: Vec<String>,
    /// The values of those that have one.
    pub(super) values: Vec<OptionValue>,
    pub(super) operands: Vec<Argument>,
    /// How many operands stand before a `--`, if there is one.
    pub(super) before_dashes: Option<usize>,
    /// Why the words may mean more than this, as a clause.
    pub(super) unclear: Option<String>,
    /// The words with an option that the table lacks.
    pub(super) unknown: Vec<String>,
}

pub(super) struct OptionValue {
    pub(super) name: String,
    pub(super) takes: Takes,
    pub(super) value: Argument,
    /// Each value that the program is given, wildcards and all. None if only the shell will know.
    pub(super) texts: Option<Vec<String>>,
    /// Whether a program that stops reading options at its first operand would take it for one.
    pub(super) is_late: bool,
}

impl Sorted {
    pub(super) fn of(program: &Program, words: &[Argument]) -> Sorted {
        let mut sorted = Sorted::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if sorted.before_dashes.is_some() || !word.text.starts_with('-') || word.text == "-" {
                // What a wildcard matches is looked at on the disk, for options too.
                if sorted.before_dashes.is_none()
                    && word.paths().is_none()
                    && word.may_hide_option()
                {
                    sorted.unclear = Some("only the shell knows one of its words".into());
                }
                sorted.operands.push(word.clone());
            } else if word.known() == Some("--") {
                sorted.before_dashes = Some(sorted.operands.len());
            } else if sorted.add_options(program, word, &mut words).is_none() {
                let option = quoted(&word.shown());
                sorted.unknown.push(word.text.clone());
                sorted.unclear =
                    Some(format!("{option} is not an option that we know, with a plain value"));
            }
        }
        sorted
    }

    /// Whether it was given one of the options in `list`.
    pub(super) fn has(&self, list: &str) -> bool {
        self.names.iter().any(|name| find(list, name).is_some())
    }

    /// Whether `letter` is in a word such as `-Ei.bak`, which the table could not explain.
    pub(super) fn has_unknown_flag(&self, letter: char) -> bool {
        self.unknown.iter().any(|word| !word.starts_with("--") && word.contains(letter))
    }

    /// Whether a word that the table could not explain gives one of the flags in `list`, as `-Tr`
    /// gives `-r` and `--recur` gives `--recursive`.
    pub(super) fn may_have(&self, list: &str) -> bool {
        list.split(' ').any(|item| match item.starts_with("--") {
            true => self.unknown.iter().any(|word| word.len() > 3 && item.starts_with(word)),
            false => item.chars().skip(1).any(|letter| self.has_unknown_flag(letter)),
        })
    }

    /// How often it was given one of them.
    pub(super) fn count(&self, list: &str) -> usize {
        self.names.iter().filter(|name| find(list, name).is_some()).count()
    }

    fn add_options(
        &mut self,
        program: &Program,
        word: &Argument,
        rest: &mut std::slice::Iter<'_, Argument>,
    ) -> Option<()> {
        if word.form == Form::Spread {
            return None;
        }
        let lists = [program.options, program.recursive, program.following];
        let takes = |name: &str| lists.iter().find_map(|list| find(list, name));
        if word.text.starts_with("--") {
            let (name, attached) = word.text.split_once('=').unzip();
            let name = name.unwrap_or(&word.text);
            return self.add(program, name, takes(name)?, attached.map(|text| (word, text)), rest);
        }
        let mut letters = word.text.get(1..)?.chars();
        while let Some(letter) = letters.next() {
            let name = format!("-{letter}");
            match takes(&name)? {
                // What follows sed's `-i` is the suffix of a backup.
                Takes::Nothing
                    if program.operands == Operands::Sed
                        && letter == 'i'
                        && !letters.as_str().is_empty() =>
                {
                    return None;
                }
                Takes::Nothing => self.names.push(name),
                takes => {
                    // Were the unknown part empty, the next word would be the value.
                    if letters.as_str().starts_with(super::words::UNKNOWN) {
                        return None;
                    }
                    let attached =
                        Some((word, letters.as_str())).filter(|(_, text)| !text.is_empty());
                    return self.add(program, &name, takes, attached, rest);
                }
            }
        }
        Some(())
    }

    fn add(
        &mut self,
        program: &Program,
        name: &str,
        takes: Takes,
        attached: Option<(&Argument, &str)>,
        rest: &mut std::slice::Iter<'_, Argument>,
    ) -> Option<()> {
        self.names.push(name.into());
        let value = match attached {
            // The suffix of a backup names one more file.
            Some(_) if name == "--in-place" => return None,
            _ if takes == Takes::Nothing => return Some(()),
            Some((word, text)) => {
                let form = if word.known().is_some() { Form::Literal } else { Form::Variable };
                Argument { text: text.into(), form }
            }
            None => rest.next().filter(|value| value.is_one_word())?.clone(),
        };
        if program.operands == Operands::Jq && name.starts_with("--arg") {
            rest.next().filter(|value| value.is_one_word())?;
        }
        let is_late = attached.is_none() && !self.operands.is_empty();
        let texts = match attached {
            Some((word, text)) => word.paths().and_then(|all| {
                let start = word.text.len() - text.len();
                all.iter().map(|one| one.get(start..).map(String::from)).collect()
            }),
            None => value.paths().map(<[String]>::to_vec),
        };
        self.values.push(OptionValue { name: name.into(), takes, value, texts, is_late });
        Some(())
    }
}

/// What the option `name` takes, if `list` has it.
fn find(list: &str, name: &str) -> Option<Takes> {
    list.split(' ').find_map(|item| {
        let names = item.trim_end_matches(['=', '<', '>']);
        let is_listed = match names.starts_with("--") || name.starts_with("--") {
            true => names == name,
            false => names.get(1..)?.contains(name.get(1..)?),
        };
        is_listed.then(|| match item.chars().last() {
            Some('=') => Takes::Text,
            Some('<') => Takes::FileToRead,
            Some('>') => Takes::FileToWrite,
            _ => Takes::Nothing,
        })
    })
}
