//! What stands for a variable that has no value yet, so that a policy can be loaded and checked.
//!
//! No run ever pins one.

use subgrant_core::json::Value;

use super::slot::{Site, Slot};

pub(super) fn at(site: &Site<'_>) -> Value {
    match site.slot {
        Slot::Number => number(site.name).into(),
        _ if site.is_folder() => format!("/{}", word(site.name)).into(),
        _ => word(site.name).into(),
    }
}

/// `text`, with `${name}` where it has one of that variable's stand-ins.
pub(in crate::policy) fn named(text: &str, name: &str) -> String {
    let (word, variable) = (word(name), format!("${{{name}}}"));
    let as_folder = [format!("\"/{word}"), format!(" /{word}")];
    let mut text = text.replace(&format!("(?-i:{word})"), &variable);
    for folder in as_folder {
        text = text.replace(&folder, &folder.replace(&format!("/{word}"), &variable));
    }
    text.replace(&word, &variable).replace(&number(name).to_string(), &variable)
}

/// Every kind of text takes it as a plain name.
fn word(name: &str) -> String {
    format!("__{name}__")
}

/// Large, and the same for one name in every policy, so that two can be compared.
fn number(name: &str) -> u32 {
    let hash = name.bytes().fold(0, |hash, byte| (hash * 31 + u32::from(byte)) % 99_991);
    900_000_000 + hash * 1000
}
