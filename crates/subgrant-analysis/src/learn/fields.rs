//! All that is known of one tool's arguments: from its calls, its schema and the tools like it.

use std::collections::BTreeMap;

use subgrant::Value;
use subgrant_core::Text;

use super::guess::words::{AMOUNTS, PAYEES, SHARED, Words};
use super::guess::words_of;
use super::seen::SeenField;
use super::team::{Team, Usage};

pub(super) type Fields = BTreeMap<Text, SeenField>;

/// The arguments that calls gave, and those that the tools' schemas list.
pub(super) fn of(team: &Team, usage: &Usage) -> Fields {
    let mut fields = usage.fields.clone();
    for name in &usage.tools {
        let about = team.seen.get(name).map(|tool| &tool.about);
        let listed = about.and_then(|about| about.get("schema")?.get("properties")?.as_object());
        let (Some(listed), Some(tool)) = (listed, team.tools.get(name)) else { continue };
        for (name, property) in tool.under_rule_names(listed) {
            if !fields.contains_key(&name) && !takes_one_rule(&name, &property, &fields) {
                continue;
            }
            fields.entry(name).or_default().schema = property.into_members();
        }
    }
    for name in
        usage.defaulted.iter().filter(|name| takes_one_rule(name, &Value::Null, &usage.fields))
    {
        fields.entry(name.clone()).or_default();
    }
    fields
}

/// Whether an argument that no call gave holds plain values, and no fields of its own.
fn takes_one_rule(name: &str, property: &Value, fields: &Fields) -> bool {
    let is_inside =
        |field: &Text| field.strip_prefix(name).is_some_and(|it| it.starts_with(['.', '[']));
    let schema = property.to_string();
    !name.contains(['*', '[', '.', '…'])
        && !fields.keys().any(is_inside)
        && !schema.contains("\"object\"")
        && !schema.contains("\"$ref\"")
}

/// Adds what the same agent's `other` action shows of the same arguments.
///
/// A channel or a colleague that it works with is not new to its other tools. And where two tools
/// pay a payee, a lower cap on one would only send a payment through the other.
pub(super) fn borrow(fields: &mut Fields, other: &Usage) {
    let is = |name: &Text, list: Words| words_of(name).last().is_some_and(|word| list.has(word));
    let both_pay = fields.keys().any(|name| is(name, PAYEES) && other.fields.contains_key(name));
    for (name, field) in fields.iter_mut().filter(|(_, field)| field.calls > 0) {
        if is(name, SHARED) || both_pay && is(name, AMOUNTS) {
            for seen in other.fields.get(name).into_iter().flat_map(SeenField::each) {
                field.keep(&seen.value, None, seen.is_models);
            }
        }
    }
}
