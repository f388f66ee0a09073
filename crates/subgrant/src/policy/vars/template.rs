//! Text with `${name}` in it.

/// The longest name of a variable.
const MAX_NAME_BYTES: usize = 64;

/// One part of a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    /// The name between `${` and `}`.
    Variable(&'a str),
}

impl<'a> Piece<'a> {
    pub(super) fn name(self) -> Option<&'a str> {
        if let Piece::Variable(name) = self { Some(name) } else { None }
    }
}

/// Splits `text` at its variables. `$${` is a plain `${`.
pub(super) fn parse(text: &str) -> Result<Vec<Piece<'_>>, &'static str> {
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            rest = after;
            continue;
        }
        let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            return Err("`${` starts a variable, such as `${tenant}`: write `$${` for the text");
        };
        pieces.extend([Piece::Text(before), Piece::Variable(name)]);
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    pieces.retain(|piece| *piece != Piece::Text(""));
    Ok(pieces)
}

/// The first name that `text` spells as a variable, however malformed the rest of it is.
pub(super) fn first_name(text: &str) -> Option<&str> {
    let starts = text.split("${").skip(1);
    starts.filter_map(|rest| Some(rest.split_once('}')?.0)).find(|name| is_name(name))
}

pub(super) fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
