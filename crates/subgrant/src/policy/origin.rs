//! A tool's `vouches` and `marks`.

use std::collections::{BTreeMap, BTreeSet};

use subgrant_core::Text;
use subgrant_core::error::policy::Position;
use subgrant_core::origin::{ResultField, USER, read_name};
use subgrant_core::reason::quoted;

use super::document::{Member, Node};
use super::reader::Reader;

/// The most fields that one tool may vouch with, and the most marks that it may set.
const MAX_LISTED: usize = 64;

pub(super) fn vouches(reader: &mut Reader, node: &Node) -> BTreeMap<Text, Vec<ResultField>> {
    let mut vouches = BTreeMap::new();
    let what = "a mapping from a source to fields, such as `{contacts: [\"[].email\"]}`";
    for Member { key, at, value } in reader.mapping(node, what) {
        if key == USER {
            reader.fault(*at, "`user` is what the user said: give this source another name");
        }
        let mut fields = Vec::new();
        for item in value.items() {
            let text = reader.name(item, "a field of the result, such as `id` or `\"[].email\"`");
            fields.extend(text.and_then(|text| reader.ok(item.at, ResultField::parse(&text))));
        }
        if value.items().is_empty() {
            reader.fault(*at, "list the fields that vouch, or `.` for the result itself");
        }
        vouches.extend(name(reader, *at, key).map(|source| (source, fields)));
    }
    if vouches.values().map(Vec::len).sum::<usize>() > MAX_LISTED {
        reader.fault(node.at, format!("`vouches` lists more than {MAX_LISTED} fields"));
    }
    vouches
}

pub(super) fn marks(reader: &mut Reader, node: &Node) -> Vec<Text> {
    let mut marks = BTreeSet::new();
    for item in node.items() {
        let text = reader.name(item, "the name of a mark, such as `untrusted`");
        marks.extend(text.and_then(|text| name(reader, item.at, &text)));
    }
    if marks.len() > MAX_LISTED {
        reader.fault(node.at, format!("`marks` lists more than {MAX_LISTED} names"));
    }
    marks.into_iter().collect()
}

fn name(reader: &mut Reader, at: Position, text: &str) -> Option<Text> {
    read_name(text).map_err(|why| reader.fault(at, format!("{} {why}", quoted(text)))).ok()
}
