//! The RFC 8785 writer, which also gives every digit of an integer of 64 bits.

use std::fmt;

use super::{Number, Object, Value};

/// The value holds something that JSON cannot carry exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the value has no canonical JSON form: it holds something other than text, booleans, null, \
     lists, mappings, integers of 64 bits and finite numbers within ±(2^53-1)"
)]
pub struct NoCanonicalForm;

/// Readers stop at 128 levels, and a ledger's line and a bundle put a few around each value.
const MAX_WRITTEN_DEPTH: usize = 120;

impl Value {
    /// The value as canonical JSON.
    #[doc(hidden)]
    pub fn to_canonical(&self) -> Result<String, NoCanonicalForm> {
        let mut out = String::new();
        self.write_canonical(&mut out).map(|()| out)
    }

    /// Appends the value as canonical JSON.
    #[inline]
    #[doc(hidden)]
    pub fn write_canonical(&self, out: &mut String) -> Result<(), NoCanonicalForm> {
        self.write_within(out, MAX_WRITTEN_DEPTH)
    }

    fn write_within(&self, out: &mut String, depth: usize) -> Result<(), NoCanonicalForm> {
        match self {
            Value::Null => out.push_str("null"),
            Value::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
            Value::Number(number) => write_number(out, *number),
            Value::String(text) => write_string(out, text),
            Value::Array(items) => {
                let depth = depth.checked_sub(1).ok_or(NoCanonicalForm)?;
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    item.write_within(out, depth)?;
                }
                out.push(']');
            }
            Value::Object(members) => members.write_within(out, depth)?,
            Value::Opaque => return Err(NoCanonicalForm),
        }
        Ok(())
    }
}

impl Object {
    /// Appends the object as canonical JSON.
    #[inline]
    #[doc(hidden)]
    pub fn write_canonical(&self, out: &mut String) -> Result<(), NoCanonicalForm> {
        self.write_within(out, MAX_WRITTEN_DEPTH)
    }

    fn write_within(&self, out: &mut String, depth: usize) -> Result<(), NoCanonicalForm> {
        let depth = depth.checked_sub(1).ok_or(NoCanonicalForm)?;
        out.push('{');
        for (index, (name, value)) in self.iter().enumerate() {
            if index > 0 {
                out.push(',');
            }
            write_string(out, name);
            out.push(':');
            value.write_within(out, depth)?;
        }
        out.push('}');
        Ok(())
    }
}

/// Appends a number as ECMAScript prints it, or as it prints a BigInt.
#[inline]
pub fn write_number(out: &mut String, number: Number) {
    match number.as_integer() {
        Some(whole) => out.push_str(itoa::Buffer::new().format(whole)),
        None if number.is_wide() => out.push_str(&number.to_string()),
        None => out.push_str(ryu_js::Buffer::new().format_finite(number.get())),
    }
}

/// Appends a quoted string.
#[inline]
pub fn write_string(out: &mut String, text: &str) {
    // No early exit, so that the scan is vectorised.
    if text.bytes().fold(false, |found, b| found | (b < 0x20) | (b == b'"') | (b == b'\\')) {
        // serde_json escapes exactly the characters that RFC 8785 does, in the same spelling.
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        out.push('"');
        out.push_str(text);
        out.push('"');
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_i128() {
            Some(whole) => f.pad(itoa::Buffer::new().format(whole)),
            None => f.pad(ryu_js::Buffer::new().format_finite(self.get())),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_canonical().as_deref().unwrap_or("<not a plain value>"))
    }
}
