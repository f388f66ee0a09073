//! What a call's entry keeps of its arguments, beyond what its rules read.

use subgrant_core::authority::Authority;
use subgrant_core::call::{MAX_NAME_BYTES, OPAQUE_MARK, Params, bounded_args};
use subgrant_core::mask::{Masks, Names, mask, masked};
use subgrant_core::state::CallRequest;
use subgrant_core::tool::Tool;
use subgrant_core::{Format, Text};

use crate::call::Setting;
use crate::{Number, Object, Value};

/// The most of each argument that is kept for an approver, and in observe mode.
const VALUE_BYTES: usize = 16 << 10;

/// The most of each field that `keep` names.
const KEPT_BYTES: usize = 4 << 10;

/// Keeps all the arguments, masked and cut to a size that the ledger can hold.
pub(crate) fn values(request: &mut CallRequest, args: &Value, setting: &Setting<'_>) {
    let named = match args {
        Value::Object(named) => named,
        unnamed => &Object::from([("*", unnamed.clone())]),
    };
    let names = if setting.renamed.is_some() { Names::Own } else { Names::Rules };
    // Masking comes first, since a cut could leave half a credential that no longer looks like one.
    let mut values = bounded_args(&masked(named, setting.tool, names), VALUE_BYTES);
    if request.trace.params == Params::Unsupported && !setting.observes {
        // No approval can bind such a call. Its denial finds the argument to name by this mark.
        let unplain = named.iter().filter(|(_, value)| !value.is_plain());
        values = unplain.take(1).map(|(name, _)| (name.clone(), OPAQUE_MARK)).collect();
    }
    request.trace.values = Some(values);
}

/// Keeps what `learn` needs to tell the arguments that were given from the tool's defaults.
///
/// `learn` writes a rule on each argument that some call gave, and that rule will read its default
/// too. So a default's value is kept by a call that overrides it, and otherwise only its name.
pub(crate) fn for_learning(
    request: &mut CallRequest,
    named: &Object,
    authority: &Authority,
    setting: &Setting<'_>,
) {
    let Some(values) = &mut request.trace.values else { return };
    let call = &mut request.call;
    // Under a block that refuses unnamed arguments, the call has the names already.
    if !authority.blocks_on(&call.scope).any(|block| block.rules.reads_names()) {
        let given =
            named.iter().filter(|(name, v)| !v.is_missing() && name.len() <= MAX_NAME_BYTES);
        call.supplied = given.take(values.len()).map(|(name, _)| name.clone()).collect();
    }
    let defaults = masked(setting.defaults, setting.tool, Names::Rules);
    for (name, value) in bounded_args(&defaults, VALUE_BYTES) {
        let is_given = named.get(&name).is_some();
        match setting.format {
            _ if value.is_missing() => {}
            // Format 1 has no member for defaults.
            Format::One if is_given => {}
            Format::One => values.insert(name, value),
            Format::Two => request.trace.defaults.insert(name, is_given.then_some(value)),
        }
    }
}

/// What a framework says of a tool, without the defaults in its schema, which may be its keys.
pub(crate) fn description(about: &Object) -> Object {
    fn stripped(value: &Value, has_names: bool) -> Value {
        match value {
            Value::Array(items) => items.iter().map(|item| stripped(item, false)).collect(),
            Value::Object(members) => {
                // Among `properties`, `default` is the name of an argument.
                let kept = members.iter().filter(|(key, _)| has_names || *key != "default");
                let each = kept.map(|(key, it)| {
                    (key.clone(), stripped(it, !has_names && key == "properties"))
                });
                Object::from_iter(each).into()
            }
            other => other.clone(),
        }
    }
    bounded_args(&stripped(&about.clone().into(), false).into_members(), VALUE_BYTES)
}

/// The fields that the tool's `keep` names. The arguments have the tool's own names.
pub(crate) fn kept(tool: &Tool, given: &Object, defaults: &Object) -> Object {
    let owned = |(name, value): (&Text, &Value)| (name.clone(), value.clone());
    let all: Object = defaults.iter().chain(given.iter()).map(owned).collect();
    bounded_args(&tool.kept(&masked(&all, Some(tool), Names::Own)), KEPT_BYTES)
}

/// Takes out the integers of 64 bits, which a run in format 1 cannot record. Rules there refuse them.
#[cold]
pub(crate) fn without_wide_numbers(request: &mut CallRequest) {
    fn in_members(members: &Object, instead: fn(Number) -> Value) -> Object {
        members.iter().map(|(name, value)| (name.clone(), narrowed(value, instead))).collect()
    }
    fn narrowed(value: &Value, instead: fn(Number) -> Value) -> Value {
        match value {
            Value::Number(number) if number.is_wide() => instead(*number),
            Value::Array(items) => items.iter().map(|item| narrowed(item, instead)).collect(),
            Value::Object(members) => in_members(members, instead).into(),
            other => other.clone(),
        }
    }
    request.call.args = in_members(&request.call.args, |_| Value::Opaque);
    if let Some(values) = &mut request.trace.values {
        *values = in_members(values, |number| number.to_string().into());
    }
}

/// Works out what the entry will hold in place of the credentials that rules read.
#[inline]
pub(crate) fn masks(
    request: &mut CallRequest,
    named: &Object,
    authority: &Authority,
    setting: &Setting<'_>,
) {
    if let Some(masked) = mask(&request.call.args, named, setting.tool, Names::Rules) {
        request.masks = Some(Box::new(Masks::new(&request.call, masked, authority)));
    }
}
