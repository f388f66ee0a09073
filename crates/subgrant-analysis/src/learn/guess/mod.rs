//! What a tool and its arguments probably are, from their names, values and descriptions.

mod argument;
mod tool;
pub(super) mod words;

pub(super) use argument::{Role, role_of};
pub(super) use tool::{
    Effect, Grounds, effect_of, is_private, is_untrusted, may_vouch, passes_control,
};

/// The lower-case words of a name in `snake_case`, `camelCase` or any other style.
pub(super) fn words_of(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let mut spaced = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let is = |at: Option<usize>, test: fn(char) -> bool| {
            at.and_then(|at| letters.get(at)).is_some_and(|letter| test(*letter))
        };
        // `HTTPServer` has two words, and `userIDs` has two too.
        let ends_capitals = is(at.checked_sub(1), char::is_uppercase)
            && is(Some(at + 1), char::is_lowercase)
            && is(Some(at + 2), char::is_lowercase);
        if letter.is_uppercase() && (is(at.checked_sub(1), char::is_lowercase) || ends_capitals) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
    }
    let words = spaced.split_whitespace().filter(|word| word.contains(char::is_alphabetic));
    words.map(String::from).collect()
}
