//! A tool's input, as a host writes it.

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;
use subgrant::{Object, Value};

/// How far down a value that cannot be judged is looked for. Each level reads the text again.
const MOST_DEPTH: usize = 8;

/// Arguments in which what has no canonical form, such as half an emoji or `1e300`, is opaque.
/// So it fails only a rule that reads it, as it does at a gate.
pub(crate) struct Input(pub(crate) Object);

impl<'de> Deserialize<'de> for Input {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Input, D::Error> {
        match read(<&RawValue>::deserialize(deserializer)?, MOST_DEPTH) {
            Ok(Value::Object(members)) => Ok(Input(members)),
            Ok(_) => Err(Error::custom("expected a JSON object")),
            Err(error) => Err(Error::custom(error)),
        }
    }
}

fn read(raw: &RawValue, depth: usize) -> serde_json::Result<Value> {
    let text = raw.get();
    if let Ok(value) = Value::parse(text.as_bytes()) {
        return Ok(value);
    }
    let Some(depth) = depth.checked_sub(1) else { return Ok(Value::Opaque) };
    if text.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(text)?;
        return items.into_iter().map(|item| read(item, depth)).collect();
    }
    let Ok(Members(written)) = serde_json::from_str(text) else { return Ok(Value::Opaque) };
    let mut members = Vec::new();
    for (name, member) in written {
        members.push((name.into(), read(member, depth)?));
    }
    let repeated = |name| Error::custom(format_args!("the member {name:?} is repeated"));
    Object::from_members(members).map(Value::Object).map_err(repeated)
}

/// An object's members, with any that are repeated.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Members<'de>, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Members<'de>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut source: A) -> Result<Members<'de>, A::Error> {
        while let Some(member) = source.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
