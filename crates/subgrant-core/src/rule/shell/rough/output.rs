//! What small programs print, where the line gives them all that they need.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use super::value::{is_exact, literal, unquoted};
use crate::rule::shell::argument::HOME;
use crate::rule::shell::programs::lists;

/// What stands for a name that `mktemp` makes up.
const TEMPORARY: &str = "/tmp/tmp.XXXXXXXXXX";

/// Commands that print nothing, or nothing that becomes a path.
const SILENT: &str = ": [ cd export false set test true";

/// What the program `name` prints, given `words` and `input`. None if that is not known.
pub(super) fn printed(name: &str, words: &[&str], input: Option<&str>) -> Option<String> {
    let (options, operands): (Vec<&str>, Vec<&str>) =
        words.iter().partition(|word| word.starts_with('-'));
    let has = |list| options.iter().any(|option| lists(list, option));
    let exact = || input.filter(|text| is_exact(text));
    Some(match (name, operands.as_slice()) {
        _ if lists(SILENT, name) => String::new(),
        ("echo", _) => {
            let is_flags = |word: &&&str| lists("-e -E -n -en -ne", word);
            let text = Vec::from_iter(words.iter().skip_while(is_flags).copied()).join(" ");
            // Some shells' `echo` reads escapes without `-e`.
            unescaped(&text) + if has("-n -en -ne") { "" } else { "\n" }
        }
        ("printf", _) => formatted(words.strip_prefix(&["--"]).unwrap_or(words))?,
        ("cat" | "sort" | "uniq" | "xargs", []) | ("tee", _) => input?.into(),
        ("compgen", [glob]) if has("-G") => unquoted(glob),
        ("mktemp", []) => TEMPORARY.into(),
        ("ls", [_, ..]) if has("-d") => operands.join("\n"),
        ("realpath" | "readlink", [path]) => (*path).into(),
        ("command" | "which", [program]) if name == "which" || has("-v") => {
            format!("/usr/bin/{program}")
        }
        ("basename", [path, suffix @ ..]) if is_exact(path) => {
            let name =
                path.trim_end_matches('/').rsplit('/').next().filter(|it| !it.contains(HOME))?;
            suffix.first().and_then(|suffix| name.strip_suffix(suffix)).unwrap_or(name).into()
        }
        ("dirname", [path]) if is_exact(path) => {
            match path.trim_end_matches('/').rsplit_once('/') {
                Some((folder, _)) => folder.into(),
                None if path.starts_with(HOME) => format!("{path}/.."),
                None => ".".into(),
            }
        }
        ("rev", []) => exact()?.trim_end().chars().rev().collect(),
        ("base64", []) if has("-d -D --decode") => {
            let text = exact()?.replace(['\n', '='], "");
            literal(&String::from_utf8(BASE64_STANDARD_NO_PAD.decode(text).ok()?).ok()?)
        }
        ("xxd", []) if has("-r -rp") => {
            let text = exact()?.replace(['\n', ' '], "");
            literal(&String::from_utf8(const_hex::decode(text).ok()?).ok()?)
        }
        ("tr", [set]) if options == ["-d"] => exact()?.replace(letters(set)?.as_slice(), ""),
        ("tr", [from, to]) if options.is_empty() => {
            let (from, to) = (letters(from)?, letters(to)?);
            let swap = |letter| match from.iter().position(|own| *own == letter) {
                Some(at) => to.get(at).or(to.last()).copied(),
                None => Some(letter),
            };
            exact()?.chars().filter_map(swap).collect()
        }
        ("sed", [script]) if options.is_empty() => {
            let ["s", old, new, flags] = *script.split('/').collect::<Vec<_>>() else {
                return None;
            };
            let is_text = !old.is_empty() && old.chars().all(char::is_alphanumeric);
            let text = exact().filter(|text| is_text && text.len() * new.len() < 1 << 16)?;
            text.replacen(old, new, if flags == "g" { usize::MAX } else { 1 })
        }
        _ => return None,
    })
}

/// What `printf` makes of a format and its arguments. It uses the format until they run out.
fn formatted(words: &[&str]) -> Option<String> {
    let (format, arguments) = words.split_first()?;
    // The result is about as long as this, and a longer one is no path and no command.
    if format.len() * arguments.len() > 1 << 16 {
        return None;
    }
    let (format, mut arguments) = (unescaped(format), arguments.iter().peekable());
    let mut text = String::new();
    loop {
        let (mut letters, left) = (format.chars(), arguments.len());
        while let Some(letter) = letters.next() {
            if letter != '%' {
                text.push(letter);
                continue;
            }
            match letters.find(|letter| !letter.is_ascii_digit() && !"-.".contains(*letter))? {
                '%' => text.push('%'),
                'b' => text.push_str(&unescaped(arguments.next().unwrap_or(&""))),
                _ => text.push_str(arguments.next().unwrap_or(&"")),
            }
        }
        if arguments.peek().is_none() || arguments.len() == left {
            return Some(text);
        }
    }
}

/// The letters of a set that `tr` is given, such as `a-z`. None for a class, or for a long set.
fn letters(set: &str) -> Option<Vec<char>> {
    let set: Vec<char> = unescaped(set).chars().collect();
    let (mut all, mut rest) = (Vec::new(), set.as_slice());
    loop {
        rest = match rest {
            _ if all.len() > 64 => return None,
            [] => return Some(all),
            ['[', ':', ..] => return None,
            [from, '-', to, after @ ..] if to.is_ascii() => {
                all.extend(*from..=*to);
                after
            }
            [letter, after @ ..] => {
                all.push(*letter);
                after
            }
        };
    }
}

/// `text` with escapes such as `\n`, `\x2e` and `\056` read. No escape makes a mark.
pub(in crate::rule::shell) fn unescaped(text: &str) -> String {
    let (mut read, mut rest) = (String::new(), text);
    while let Some((before, escape)) = rest.split_once('\\') {
        read.push_str(before);
        let (letter, after) = escaped(escape).unwrap_or(('\\', escape));
        read.push_str(&literal(&letter.to_string()));
        rest = after;
    }
    read + rest
}

/// The letter that `text` starts by spelling after a backslash, and the text after that.
fn escaped(text: &str) -> Option<(char, &str)> {
    let (sign, rest) = text.split_at_checked(1)?;
    let (digits, radix, most) = match sign {
        "n" => return Some(('\n', rest)),
        "t" => return Some(('\t', rest)),
        "\\" | "'" | "\"" => return Some((sign.chars().next()?, rest)),
        "x" => (rest, 16, 2),
        "u" => (rest, 16, 4),
        "U" => (rest, 16, 8),
        _ => (text, 8, if text.starts_with("00") || text.starts_with("01") { 4 } else { 3 }),
    };
    let count = digits.chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
    let (number, after) = digits.split_at(count);
    Some((char::from_u32(u32::from_str_radix(number, radix).ok()?)?, after))
}
