//! An authority as attenu-guard's profile 01 reads it, which is looser than our own in places.

use subgrant_core::Text;
use subgrant_core::authority::{Bound, Ceiling, Custom};
use subgrant_core::json::Number;
use subgrant_core::reason::quoted;
use subgrant_core::scope::Scope;

use crate::{Object, Value};

#[derive(Clone, Debug, Default)]
pub(super) struct Authority {
    scopes: Vec<Text>,
    pub(super) ceilings: Vec<Ceiling>,
    pub(super) ttl: Option<Number>,
}

impl Authority {
    pub(super) fn read(value: Option<&Value>) -> Result<Authority, String> {
        let members = value.and_then(Value::as_object).ok_or("it is not an object")?;
        let mut authority = Authority::default();
        for (name, value) in members.iter() {
            match (name.as_str(), value) {
                ("scopes", Value::Array(items)) => {
                    authority.scopes = items.iter().map(scope).collect::<Result<_, _>>()?;
                }
                ("constraints", Value::Array(items)) => {
                    authority.ceilings = items.iter().map(ceiling).collect::<Result<_, _>>()?;
                }
                ("ttl", Value::Null | Value::Number(_)) => authority.ttl = value.as_number(),
                _ => return Err(format!("its {} is unknown, or of the wrong type", quoted(name))),
            }
        }
        authority.ceilings.sort_by(|a, b| a.key.cmp(&b.key));
        match authority.ceilings.array_windows().find(|[a, b]| a.key == b.key) {
            Some([twice, _]) => Err(format!("two constraints have the key {}", quoted(&twice.key))),
            None => Ok(authority),
        }
    }

    /// The first way in which this holds more than `parent`, by attenu-guard's rules.
    pub(super) fn widening(&self, parent: &Authority) -> Option<String> {
        if let Some(scope) = self.scopes.iter().find(|scope| !parent.covers(scope)) {
            return Some(format!("it holds the scope {scope}"));
        }
        let is_kept = |bound: &Ceiling| {
            let own = self.partner(bound).map(|own| own.clone().reading(Some(&bound.field)));
            own.is_some_and(|own| own.implies(bound))
        };
        if let Some(bound) = parent.ceilings.iter().find(|bound| !is_kept(bound)) {
            return Some(format!("it is not bound by {bound}"));
        }
        let outlives = parent.ttl.is_some_and(|most| self.ttl.is_none_or(|ttl| ttl > most));
        outlives.then(|| "its ttl is longer".into())
    }

    /// The first way in which this holds more than was asked for.
    pub(super) fn beyond_request(&self, requested: &Authority) -> Option<String> {
        // The meet keeps the parent's side of two ceilings that it cannot compare.
        let mut comparable = requested.clone();
        comparable.ceilings.retain(|asked| {
            let kept = self.partner(asked).map(|own| &own.bound);
            !matches!(kept, Some(Bound::Custom(_)))
                && !matches!(kept, Some(Bound::Prefix(p)) if p.contains('\0'))
        });
        self.widening(&comparable)
    }

    /// A ceiling of `parent`'s that this points at another field, and so escapes.
    pub(super) fn moved(&self, parent: &Authority) -> Option<String> {
        parent.ceilings.iter().find_map(|bound| {
            let own = self.partner(bound).filter(|own| own.field != bound.field)?;
            Some(format!("it moves {bound} to the field {}", quoted(&own.field)))
        })
    }

    /// Why this does not permit a call.
    pub(super) fn refusal(&self, scope: &str, context: &Object) -> Option<String> {
        if !self.covers(scope) {
            return Some(format!("it does not hold {}", quoted(scope)));
        }
        let as_value = Value::from(scope);
        self.ceilings.iter().find_map(|ceiling| {
            let value = if ceiling.field == "_scope" {
                Some(&as_value)
            } else {
                context.get(&ceiling.field)
            };
            let passes = match (&ceiling.bound, value) {
                (Bound::Custom(_), _) => false,
                (_, None | Some(Value::Null)) => true,
                (Bound::Calls(..), _) if !counts(ceiling, scope) => true,
                (Bound::Max(most) | Bound::Calls(most, _), Some(value)) => {
                    value.as_number().is_some_and(|number| number <= *most)
                }
                (_, Some(value)) => ceiling.passes(value),
            };
            (!passes).then(|| format!("it is bound by {ceiling}"))
        })
    }

    fn covers(&self, requested: &str) -> bool {
        self.scopes.iter().any(|held| covers(held, requested))
    }

    fn partner(&self, bound: &Ceiling) -> Option<&Ceiling> {
        let at = self.ceilings.binary_search_by(|own| own.key.cmp(&bound.key)).ok()?;
        self.ceilings.get(at)
    }
}

/// Whether `ceiling` is a call limit that a call of `scope` counts toward.
pub(super) fn counts(ceiling: &Ceiling, scope: &str) -> bool {
    matches!(&ceiling.bound, Bound::Calls(_, only) if only.as_ref().is_none_or(|s| covers(s.as_str(), scope)))
}

/// Whether profile 01 can write this scope: it has no opaque ones.
pub(super) fn is_dotted(scope: &str) -> bool {
    let stem = scope.strip_suffix(".*").unwrap_or(scope);
    scope.contains('.') && Scope::new(&format!("{stem}.*")).is_ok()
}

/// Whether profile 01 knows the type of this constraint.
pub(super) fn is_known(constraint: &Value) -> bool {
    let selector = constraint.get("type").or_else(|| constraint.get("key")).and_then(Value::as_str);
    matches!(
        selector,
        Some("max_rows" | "max_spend" | "max_calls" | "egress" | "allow" | "deny" | "prefix")
    )
}

fn covers(held: &str, requested: &str) -> bool {
    held.strip_suffix('*').map_or(held == requested, |stem| requested.starts_with(stem))
}

fn scope(value: &Value) -> Result<Text, String> {
    let scope = value.as_str().filter(|scope| is_dotted(scope));
    scope
        .map(Text::from)
        .ok_or_else(|| format!("{} is not a scope", subgrant_core::reason::shown(value)))
}

fn ceiling(value: &Value) -> Result<Ceiling, String> {
    let key = value.get("key").and_then(Value::as_str);
    let is_typed = value.get("type").is_none_or(|kind| kind.as_str().is_some());
    match (value.as_object(), key) {
        (Some(_), Some(_)) if is_typed && is_known(value) => {
            Ceiling::from_wire(value).map_err(|e| e.0)
        }
        (Some(wire), Some(key)) if is_typed => {
            let bound = Bound::Custom(Custom { wire: wire.clone(), code: None });
            Ok(Ceiling { key: key.into(), field: key.into(), bound })
        }
        _ => Err("a constraint needs a `key`, and its `type` must be a string".into()),
    }
}
