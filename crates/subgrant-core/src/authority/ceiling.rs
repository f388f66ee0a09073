//! Ceilings and budgets: bounds on the dimensions that a call reports in its context.

use std::fmt;
use std::sync::Arc;

use compact_str::format_compact;

use crate::amount::Amount;
use crate::json::{Number, Object, Value};
use crate::reason::{Reason, ReasonCode, shown};
use crate::scope::Scope;
use crate::{Invalid, Text};

/// The levels of `egress`, strictest first.
pub const EGRESS_ORDER: [&str; 3] = ["none", "internal", "any"];

/// The dimension that the engine counts itself, so that no caller can report it.
pub const CALLS: &str = "calls";

/// The fields that mean the same everywhere, and so may be bounded before any tool reports them.
pub const STANDARD_FIELDS: [&str; 4] = ["rows", "spend", "egress", CALLS];

named_enum! {
    /// A key of a ceiling that a policy writes as a mapping.
    CeilingKey {
        /// See [`Bound::Max`].
        Max = "max",
        /// See [`Bound::Min`].
        Min = "min",
        /// See [`Bound::Allow`].
        OneOf = "one_of",
        /// See [`Bound::Deny`].
        NotOneOf = "not_one_of",
        /// See [`Bound::Prefix`].
        Prefix = "prefix",
    }
}

/// A bound on one field of a call's context.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ceiling {
    /// The name that reasons give it.
    pub key: Text,
    /// The member of the context that it reads.
    pub field: Text,
    /// What it demands.
    pub bound: Bound,
}

/// What a [`Ceiling`] demands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bound {
    /// A number from zero up to this, on each call.
    Max(Number),
    /// A number of at least this, on each call.
    Min(Number),
    /// At most this many calls in the node's whole subtree, of one scope if it is given.
    Calls(Number, Option<Scope>),
    /// At most this total in the node's whole subtree.
    Budget(Number),
    /// One of these levels, no later in the order than the index.
    Rank(usize, Arc<[Text]>),
    /// One of these scalars.
    Allow(Vec<Value>),
    /// A scalar that is none of these.
    Deny(Vec<Value>),
    /// A string that starts with this.
    Prefix(Text),
    /// Whatever the user's own code says.
    Custom(Custom),
}

/// A ceiling of the user's own, judged by their code before the ledger is locked.
pub trait CustomCeiling: std::any::Any + Send + Sync {
    /// Whether a call of `scope` with this context passes.
    fn permits(&self, scope: &str, context: &Object) -> Result<(), Box<Reason>>;

    /// Whether the ceiling written as `other`, which has the same key, is at least as strict.
    fn subsumes(&self, _other: &Object) -> bool {
        false
    }

    /// The member of the context that a metered call must report under strict metering.
    fn metered_field(&self) -> Option<Text> {
        None
    }
}

/// A ceiling that the engine does not know: its written form, and its code if that is at hand.
#[derive(Clone)]
pub struct Custom {
    /// How it is written, which is also its identity.
    pub wire: Object,
    /// None when it was read from a ledger or token.
    pub code: Option<Arc<dyn CustomCeiling>>,
}

impl PartialEq for Custom {
    fn eq(&self, other: &Custom) -> bool {
        self.wire == other.wire
    }
}

impl Eq for Custom {}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.wire.fmt(f)
    }
}

impl Ceiling {
    /// A per-call maximum. On `rows` and `spend` these are the row limit and the spend cap.
    pub fn max(field: &str, limit: Number) -> Ceiling {
        let key = match field {
            CALLS => return Ceiling::calls(limit, None),
            "rows" | "spend" => format_compact!("max_{field}"),
            _ => field.into(),
        };
        Ceiling { key, field: field.into(), bound: Bound::Max(limit) }
    }

    /// A per-call minimum.
    pub fn min(field: &str, limit: Number) -> Ceiling {
        Ceiling { key: field.into(), field: field.into(), bound: Bound::Min(limit) }
    }

    /// A limit on the number of calls.
    pub fn calls(limit: Number, applies_to: Option<Scope>) -> Ceiling {
        let field = applies_to.as_ref().map_or(CALLS.into(), |s| format_compact!("{CALLS}[{s}]"));
        let key = format_compact!("max_{field}");
        Ceiling { key, field, bound: Bound::Calls(limit, applies_to) }
    }

    /// A running total.
    pub fn budget(field: &str, limit: Number) -> Result<Ceiling, Invalid> {
        if limit.get() < 0.0 || field.is_empty() {
            return Err(Invalid::new("a budget needs a field, and a limit that is not negative"));
        }
        let key = format_compact!("budget[{field}]");
        Ok(Ceiling { key, field: field.into(), bound: Bound::Budget(limit) })
    }

    /// The highest level of `egress`.
    pub fn egress(level: &str) -> Result<Ceiling, Invalid> {
        Ceiling::rank("egress", level, EGRESS_ORDER.map(Text::from).into())
    }

    /// The highest of some ordered levels.
    pub fn rank(field: &str, level: &str, order: Arc<[Text]>) -> Result<Ceiling, Invalid> {
        let distinct: std::collections::BTreeSet<_> = order.iter().collect();
        if order.len() < 2 || distinct.len() < order.len() {
            return Err(Invalid::new("an order needs two or more distinct levels"));
        }
        let index = order.iter().position(|name| name == level).ok_or_else(|| {
            Invalid(format!("{level:?} is not a level of {field}: use {}", order.join(", ")))
        })?;
        Ok(Ceiling { key: field.into(), field: field.into(), bound: Bound::Rank(index, order) })
    }

    /// A list of the values allowed.
    pub fn allow(key: &str, values: Vec<Value>) -> Result<Ceiling, Invalid> {
        Ok(Ceiling { key: key.into(), field: key.into(), bound: Bound::Allow(scalars(values)?) })
    }

    /// A list of the values forbidden.
    pub fn deny(key: &str, values: Vec<Value>) -> Result<Ceiling, Invalid> {
        Ok(Ceiling { key: key.into(), field: key.into(), bound: Bound::Deny(scalars(values)?) })
    }

    /// A required prefix.
    pub fn prefix(key: &str, prefix: &str) -> Ceiling {
        Ceiling { key: key.into(), field: key.into(), bound: Bound::Prefix(prefix.into()) }
    }

    /// Points a list or a prefix at a field other than its key.
    pub fn reading(mut self, field: Option<&str>) -> Ceiling {
        if let Some(field) = field {
            self.field = field.into();
        }
        self
    }

    /// The limit, if this bounds a total over a subtree.
    pub fn total(&self) -> Option<Number> {
        match self.bound {
            Bound::Calls(limit, _) | Bound::Budget(limit) => Some(limit),
            _ => None,
        }
    }

    /// What a call adds to this ceiling's total, if anything.
    pub fn charge(&self, scope: &str, context: &Object) -> Option<Amount> {
        match &self.bound {
            Bound::Calls(_, only) => {
                only.as_ref().is_none_or(|only| only.overlaps(scope)).then_some(Amount::ONE)
            }
            Bound::Budget(_) if self.field == CALLS => Some(Amount::ONE),
            Bound::Budget(_) => Amount::of(context.get(&self.field)?.as_number()?),
            _ => None,
        }
    }

    /// Whether the engine counts this itself and ignores the context.
    pub fn counts_calls(&self) -> bool {
        matches!(self.bound, Bound::Calls(..)) || (self.total().is_some() && self.field == CALLS)
    }

    /// Whether a metered call must report this ceiling's field under strict metering.
    pub fn is_metered(&self) -> bool {
        match self.bound {
            Bound::Max(_) | Bound::Budget(_) => !self.counts_calls(),
            Bound::Calls(..) | Bound::Custom(_) => false,
            _ => self.key.starts_with("max_"),
        }
    }

    /// Whether one reported value passes. Totals and custom ceilings are judged elsewhere.
    #[inline]
    pub fn passes(&self, value: &Value) -> bool {
        let is_scalar = matches!(value, Value::Bool(_) | Value::Number(_) | Value::String(_));
        let number = value.as_number();
        match &self.bound {
            Bound::Max(limit) => number.is_some_and(|n| n.get() >= 0.0 && n <= *limit),
            Bound::Min(limit) => number.is_some_and(|n| n >= *limit),
            Bound::Budget(_) => self.field == CALLS || number.is_some_and(|n| n.get() >= 0.0),
            Bound::Rank(index, order) => {
                value.as_str().is_some_and(|level| order.iter().take(index + 1).any(|l| l == level))
            }
            Bound::Allow(values) => is_scalar && values.contains(value),
            Bound::Deny(values) => is_scalar && !values.contains(value),
            Bound::Prefix(prefix) => value.as_str().is_some_and(|s| s.starts_with(prefix.as_str())),
            Bound::Calls(..) | Bound::Custom(_) => true,
        }
    }

    /// Why `value` does not pass.
    pub fn exceeded_by(&self, value: &Value) -> Reason {
        let demand = match &self.bound {
            Bound::Max(limit) if value.as_number().is_some_and(|n| n > *limit) => {
                format!("at most {limit}")
            }
            Bound::Max(limit) | Bound::Budget(limit) | Bound::Calls(limit, _) => {
                format!("a number from 0 to {limit}")
            }
            Bound::Min(limit) => format!("a number of at least {limit}"),
            Bound::Rank(..) => format!("at most {}", self.limit()),
            Bound::Allow(_) => format!("one of {}", self.limit()),
            Bound::Deny(_) => format!("a single value outside {}", self.limit()),
            Bound::Prefix(_) => format!("text that starts with {}", self.limit()),
            Bound::Custom(_) => format!("within {}", self.key),
        };
        let message = format!("{} is {}, and must be {demand}", self.field, shown(value));
        Reason::new(ReasonCode::CeilingExceeded, message)
            .on(self.key.clone())
            .with(self.limit(), value.clone())
    }

    /// The bound as reasons report it.
    pub fn limit(&self) -> Value {
        match &self.bound {
            Bound::Max(n) | Bound::Min(n) | Bound::Calls(n, _) | Bound::Budget(n) => (*n).into(),
            Bound::Rank(index, order) => order.get(*index).into(),
            Bound::Allow(values) | Bound::Deny(values) => values.clone().into(),
            Bound::Prefix(prefix) => prefix.into(),
            Bound::Custom(_) => Value::Null,
        }
    }

    /// The one ceiling that demands what both do, where there is one.
    pub fn meet(&self, other: &Ceiling) -> Option<Ceiling> {
        if self.key != other.key || self.field != other.field {
            return None;
        }
        let bound = match (&self.bound, &other.bound) {
            (Bound::Max(a), Bound::Max(b)) => Bound::Max(*a.min(b)),
            (Bound::Min(a), Bound::Min(b)) => Bound::Min(*a.max(b)),
            (Bound::Calls(a, only), Bound::Calls(b, _)) => Bound::Calls(*a.min(b), only.clone()),
            (Bound::Budget(a), Bound::Budget(b)) => Bound::Budget(*a.min(b)),
            (Bound::Rank(a, order), Bound::Rank(b, theirs)) if order == theirs => {
                Bound::Rank(*a.min(b), order.clone())
            }
            (Bound::Allow(a), Bound::Allow(b)) => {
                Bound::Allow(a.iter().filter(|value| b.contains(value)).cloned().collect())
            }
            (Bound::Deny(a), Bound::Deny(b)) => {
                Bound::Deny(scalars([a.as_slice(), b].concat()).ok()?)
            }
            (Bound::Prefix(a), Bound::Prefix(b)) if a.starts_with(b.as_str()) => self.bound.clone(),
            (Bound::Prefix(a), Bound::Prefix(b)) if b.starts_with(a.as_str()) => {
                other.bound.clone()
            }
            (Bound::Custom(a), Bound::Custom(b)) if a == b => self.bound.clone(),
            _ => return None,
        };
        Some(Ceiling { key: self.key.clone(), field: self.field.clone(), bound })
    }

    /// Whether this is at least as strict as `other`.
    pub fn implies(&self, other: &Ceiling) -> bool {
        self.meet(other).is_some_and(|both| both == *self)
    }
}

/// The members of a list in attenu-guard's order, so that both write the same bytes.
fn scalars(mut values: Vec<Value>) -> Result<Vec<Value>, Invalid> {
    if values.iter().any(|v| matches!(v, Value::Array(_) | Value::Object(_) | Value::Opaque)) {
        return Err(Invalid::new("a list's members must be strings, numbers, booleans or null"));
    }
    values.sort_by_cached_key(|value| match value {
        Value::Null => ("None".into(), 0),
        Value::Bool(flag) => (if *flag { "True" } else { "False" }.into(), 1),
        Value::String(text) => (text.to_string(), 3),
        number => (number.to_string(), 2),
    });
    values.dedup();
    Ok(values)
}

impl fmt::Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = &self.field;
        match &self.bound {
            Bound::Max(limit) | Bound::Calls(limit, _) => write!(f, "{field} <= {limit}"),
            Bound::Min(limit) => write!(f, "{field} >= {limit}"),
            Bound::Budget(limit) => write!(f, "total {field} <= {limit}"),
            Bound::Rank(..) => write!(f, "{field} <= {}", self.limit().as_str().unwrap_or("?")),
            Bound::Allow(_) => write!(f, "{field} in {}", self.limit()),
            Bound::Deny(_) => write!(f, "{field} not in {}", self.limit()),
            Bound::Prefix(_) => write!(f, "{field} starts with {}", self.limit()),
            Bound::Custom(custom) => Value::from(custom.wire.clone()).fmt(f),
        }
    }
}
