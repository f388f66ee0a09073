//! Values of no fixed shape, as JSON text.

use subgrant::{Object, Value};

use crate::error::{Result, invalid};

/// Reads a snapshot. The package writes a number out of range for whatever it cannot copy, which
/// only the second reading takes, as [`Value::Opaque`].
#[inline]
pub(crate) fn read(text: &str) -> Result<Value> {
    match Value::parse(text.as_bytes()) {
        Ok(value) => Ok(value),
        Err(_) => Ok(serde_json::from_str::<serde_json::Value>(text).map_err(invalid)?.into()),
    }
}

/// Reads a mapping. Anything else gives one opaque member, which the engine refuses.
#[inline]
pub(crate) fn members(text: Option<&str>) -> Result<Object> {
    Ok(text.map(read).transpose()?.unwrap_or_default().into_members())
}

pub(crate) fn write(value: impl Into<Value>) -> Result<String> {
    value.into().to_canonical().map_err(invalid)
}
