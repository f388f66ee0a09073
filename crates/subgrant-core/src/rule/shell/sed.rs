//! The scripts of `sed` that only edit their input. `r`, `w` and `e` reach files and programs.

/// How many places in a line of a script are tried as the start of a command.
const MAX_LIKELY_VALUES: usize = 16;

/// Whether `script` is made only of commands that we know to do nothing else.
pub(super) fn only_edits(script: &str) -> bool {
    // A line may be text for the one before it, so each must be harmless by itself.
    script.split('\n').all(line_only_edits)
}

/// What may follow one of the `commands` in `script`: the file of an `r`, or the program of an `e`.
pub(super) fn likely_values<'a>(
    script: &'a str,
    commands: &'a [char],
) -> impl Iterator<Item = &'a str> {
    script.lines().flat_map(move |line| {
        let follows_address = |(at, _): &(usize, &str)| {
            let before = line.split_at(*at).0.trim_end_matches([' ', 'g', 'p']);
            before.is_empty()
                || before.ends_with(|it: char| it.is_ascii_digit() || "/|$;{".contains(it))
        };
        let starts = line.match_indices(commands).filter(follows_address).take(MAX_LIKELY_VALUES);
        starts.map(|(at, _)| line.split_at(at + 1).1.trim())
    })
}

fn line_only_edits(line: &str) -> bool {
    let mut rest = line;
    loop {
        rest = rest.trim_start_matches([' ', '\t', ';', '}']);
        if rest.is_empty() {
            return true;
        }
        match after_addresses(rest).and_then(after_command) {
            Some(after) => rest = after,
            None => return false,
        }
    }
}

fn after_addresses(mut rest: &str) -> Option<&str> {
    loop {
        rest = rest.trim_start_matches(|letter: char| {
            letter.is_ascii_digit() || "$,+~! ".contains(letter)
        });
        match rest.strip_prefix('/') {
            Some(expression) => rest = after_expression(expression, '/')?,
            None => return Some(rest),
        }
    }
}

fn after_command(text: &str) -> Option<&str> {
    let mut letters = text.chars();
    let rest = match letters.next()? {
        '{' => return Some(letters.as_str()),
        'p' | 'P' | 'd' | 'D' | 'q' | 'n' | 'N' | 'g' | 'G' | 'h' | 'H' | 'x' | '=' => {
            letters.as_str()
        }
        's' => {
            let end = letters.next().filter(|end| "/|#,:@!%_".contains(*end))?;
            let rest = after_replacement(after_expression(letters.as_str(), end)?, end)?;
            rest.trim_start_matches(|flag: char| flag.is_ascii_digit() || "gpiI".contains(flag))
        }
        // Their text runs to the end of the line.
        'a' | 'i' | 'c' => "",
        _ => return None,
    };
    let rest = rest.trim_start_matches(' ');
    (rest.is_empty() || rest.starts_with([';', '}'])).then_some(rest)
}

fn after_expression(text: &str, end: char) -> Option<&str> {
    let mut letters = text.chars();
    loop {
        match letters.next()? {
            '\\' => _ = letters.next()?,
            '[' => letters = after_class(letters.as_str(), end)?.chars(),
            letter if letter == end => return Some(letters.as_str()),
            _ => {}
        }
    }
}

/// Versions of sed differ on whether `end` ends the expression inside a class, so that is refused.
fn after_class(text: &str, end: char) -> Option<&str> {
    let mut rest = text.strip_prefix('^').unwrap_or(text);
    rest = rest.strip_prefix(']').unwrap_or(rest);
    loop {
        let (member, after) = rest.split_at(rest.find(['[', ']', end])?).1.split_at(1);
        rest = match member {
            "]" => return Some(after),
            "[" if after.starts_with(':') && end != ':' => {
                after.get(1..)?.trim_start_matches(char::is_alphabetic).strip_prefix(":]")?
            }
            "[" if !after.starts_with(['.', '=', ':']) => after,
            _ => return None,
        };
    }
}

fn after_replacement(text: &str, end: char) -> Option<&str> {
    let mut letters = text.chars();
    loop {
        match letters.next()? {
            '\\' => _ = letters.next()?,
            letter if letter == end => return Some(letters.as_str()),
            _ => {}
        }
    }
}
