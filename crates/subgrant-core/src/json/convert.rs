//! Conversions between [`Value`], Rust's own types and serde.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, Serialize, Serializer};

use super::{NoCanonicalForm, Number, Object, Value};
use crate::Text;

macro_rules! value_from {
    ($($source:ty => $convert:expr;)*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Value {
                $convert(source)
            }
        }
    )*};
}

value_from! {
    bool => Value::Bool;
    Number => Value::Number;
    Object => Value::Object;
    Text => Value::String;
    &Text => |text: &Text| Value::String(text.clone());
    &str => |text: &str| Value::String(text.into());
    String => |text: String| Value::String(text.into());
    f64 => |number| Number::new(number).map_or(Value::Opaque, Value::Number);
    i32 => |number| Value::from(f64::from(number));
    u32 => |number| Value::from(f64::from(number));
    i64 => |number| Value::Number(Number::from_i64(number));
    u64 => |number| Value::Number(Number::from_u64(number));
    usize => |number| Value::from(number as u64);
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(source: Option<T>) -> Value {
        source.map_or(Value::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Value {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Value::Array(items.into_iter().map(Into::into).collect())
    }
}

impl From<serde_json::Value> for Value {
    fn from(source: serde_json::Value) -> Value {
        match source {
            serde_json::Value::Null => Value::Null,
            serde_json::Value::Bool(flag) => flag.into(),
            serde_json::Value::Number(number) => match number.as_i128() {
                Some(whole) => Number::from_i128(whole).map_or(Value::Opaque, Value::Number),
                None => number.as_f64().map_or(Value::Opaque, Value::from),
            },
            serde_json::Value::String(text) => text.into(),
            serde_json::Value::Array(items) => items.into(),
            serde_json::Value::Object(members) => Value::Object(members.into_iter().collect()),
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_integer() {
            Some(whole) => serializer.serialize_i64(whole),
            None => match self.as_i128().and_then(|whole| u64::try_from(whole).ok()) {
                Some(whole) => serializer.serialize_u64(whole),
                None => serializer.serialize_f64(self.get()),
            },
        }
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(flag) => flag.serialize(serializer),
            Value::Number(number) => number.serialize(serializer),
            Value::String(text) => text.serialize(serializer),
            Value::Array(items) => items.serialize(serializer),
            Value::Object(members) => members.serialize(serializer),
            Value::Opaque => Err(ser::Error::custom(NoCanonicalForm)),
        }
    }
}

fn in_range<E: de::Error>(number: f64) -> Result<Number, E> {
    Number::new(number)
        .ok_or_else(|| E::custom("a number is beyond ±(2^53-1), and is not an integer of 64 bits"))
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Number, D::Error> {
        let value = Value::deserialize(deserializer)?;
        value.as_number().ok_or_else(|| de::Error::custom("expected a number"))
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Object, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Object(members) => Ok(members),
            _ => Err(de::Error::custom("expected a JSON object")),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(StrictVisitor)
    }
}

struct StrictVisitor;

impl<'de> Visitor<'de> for StrictVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
        in_range(number).map(Value::Number)
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = source.next_element()? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = source.next_entry()? {
            members.push(member);
        }
        Object::from_members(members)
            .map(Value::Object)
            .map_err(|name| de::Error::custom(format_args!("the member {name:?} is repeated")))
    }
}
