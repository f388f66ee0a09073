//! How the rules on fields inside arguments differ.
//!
//! The engine's own proof says whether a rule is kept. Where it is not, a call is looked for that
//! shows the difference.

use subgrant::{Object, Value};
use subgrant_core::authority::Mapping;
use subgrant_core::field::FieldPath;

use super::calls::{Demands, Goal};
use super::compare::Widening;
use super::example;

/// Each nested rule among `bounds` that `loose` does not keep to.
pub(super) fn other_values<'a>(
    ability: &str,
    bounds: impl Iterator<Item = &'a Mapping>,
    loose: &Demands,
    goal: Goal,
) -> Vec<Widening> {
    let mut found = Vec::new();
    for theirs in bounds {
        for (field, bound) in theirs.rules().iter().filter(|(field, _)| field.is_nested()) {
            if bound.is_any() || loose.mappings(goal).any(|own| own.keeps(theirs, field, bound)) {
                continue;
            }
            let rules = loose.rules_on_field(field, goal);
            let value = example::value(&rules, Some(bound), true);
            let (own, is_shown) = (loose.own_field(field), value.is_some());
            let args = loose.example_args(value.map(|value| (&own, value)), goal);
            let is_certain = is_shown && loose.takes_call(&args);
            let now: Vec<String> = rules.iter().map(ToString::to_string).collect();
            let now = if now.is_empty() { "anything".into() } else { now.join(" and ") };
            let ability = format!("{ability} with other values of `{own}`");
            let widening = Widening::new(ability, loose.call_with(args));
            found.push(widening.between(bound, now).certain_if(is_certain));
        }
    }
    found
}

/// How `loose` may take a field that `tight` refuses as unnamed.
pub(super) fn other_fields(call: &str, tight: &Demands, loose: &Demands) -> Option<Widening> {
    let own = || loose.mappings(Goal::Allowed);
    let is_lost = |theirs: &&Mapping| {
        theirs.is_closed()
            && (theirs.has_nested() || own().any(Mapping::has_nested))
            && !own().any(|own| own.names_no_more_than(theirs))
    };
    let lost = tight.mappings(Goal::Allowed).find(is_lost)?;

    let mut tries: Vec<(FieldPath, Value)> = Vec::new();
    for (field, _) in own().flat_map(Mapping::rules).filter(|(field, _)| field.is_nested()) {
        let value = example::given_value(&loose.rules_on_field(field, Goal::Allowed));
        let named = FieldPath::new(&field.replace('*', "another_field"));
        tries.push((loose.own_field(&named), value.clone()));
        tries.push((FieldPath::whole(&named), value));
    }
    for (field, _) in lost.rules().iter().filter(|(field, _)| field.is_nested()) {
        if let Some((mapping, _)) = field.rsplit_once('.') {
            let beside = FieldPath::new(&format!("{mapping}.another_field"));
            tries.push((loose.own_field(&beside), "example".into()));
        }
    }
    // A field that is given in the usual way makes the better example.
    tries.sort_by_key(|(field, _)| !field.is_nested());
    for (field, value) in tries {
        let args: Object = loose.example_args(Some((&field, value)), Goal::Allowed);
        if loose.takes_call(&args) && !tight.takes_call(&args) {
            let what = if field.is_nested() { "field" } else { "argument" };
            let ability = format!("{call} with the {what} `{field}`");
            return Some(Widening::new(ability, loose.call_with(args)));
        }
    }
    Some(Widening::new(format!("{call} with other fields"), loose.example()).certain_if(false))
}
