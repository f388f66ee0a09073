//! The fields that a record's author fills in, who may be a stranger. It goes by their names.

use super::ResultField;
use crate::Text;

/// A word of a name that says who wrote a record, or whom its writer chose to include.
const PEOPLE: &[&str] = &[
    "attendee",
    "attendees",
    "author",
    "authors",
    "bcc",
    "cc",
    "creator",
    "organiser",
    "organizer",
    "owner",
    "owners",
    "participant",
    "participants",
    "recipients",
    "replyto",
    "reporter",
    "sender",
    "senders",
];

/// The last word of a name that holds prose.
const PROSE: &[&str] = &[
    "bio",
    "body",
    "comment",
    "comments",
    "content",
    "description",
    "message",
    "note",
    "notes",
    "review",
    "reviews",
    "snippet",
    "subject",
    "summary",
    "text",
    "title",
];

impl ResultField {
    /// Whether its name says that a record's author fills it in, so that it should not vouch.
    pub fn is_filled_in_by_author(&self) -> bool {
        // Only the last name can be prose: `message.id` is given out by the service.
        let last_word = self.names().last().and_then(|name| words_of(name).pop());
        last_word.is_some_and(|word| PROSE.contains(&word.as_str()))
            || self.names().iter().any(names_people)
    }
}

fn names_people(name: &Text) -> bool {
    let words = words_of(name);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    // These are headers of a mail, which `from_date` and `valid_to` are not.
    let is_header = matches!(
        words.as_slice(),
        ["from" | "to"] | ["from" | "to", "address" | "email"] | ["reply", "to", ..]
    );
    is_header || words.iter().any(|word| PEOPLE.contains(word))
}

/// The words of `reply_to` or `replyTo`, in lower case.
fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in name.chars() {
        if last.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
        last = letter;
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
