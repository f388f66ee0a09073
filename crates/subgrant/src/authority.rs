use std::fmt;
use std::sync::Arc;

use subgrant_core::authority::{self as core, Binds, Block, Bound, Ceiling, Parts, Rules};
use subgrant_core::scope::Scope;
use subgrant_core::{Invalid, Text};

use crate::{Call, CustomCeiling, Decision, Error, Number, Object, Value, custom, paths};

/// What an agent may do: scopes, the rules on their arguments, ceilings, budgets and a lifetime.
///
/// ```
/// use serde_json::json;
/// use subgrant::{Authority, Call};
///
/// let finance = Authority::builder()
///     .scope_with("pay.refund", json!({"args": {"amount": {"max": 500}, "*": "any"}}))
///     .budget("spend", 5_000)
///     .ttl(3_600)
///     .build()?;
/// assert!(finance.permits(Call::new("pay.refund").arg("amount", 90)).is_allowed());
/// assert!(!finance.permits(Call::new("pay.refund").arg("amount", 900)).is_allowed());
///
/// let child = finance.meet(&Authority::builder().scopes(["pay.*"]).build()?);
/// assert!(child.is_narrower_than(&finance));
/// # Ok::<(), subgrant::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Authority(#[doc(hidden)] pub core::Authority);

impl Authority {
    /// Starts from an authority that allows nothing.
    pub fn builder() -> AuthorityBuilder {
        AuthorityBuilder::default()
    }

    /// Reads the JSON form that ledgers hold.
    pub fn from_wire(wire: impl Into<Value>) -> Result<Authority, Error> {
        Ok(Authority(core::Authority::from_wire(&wire.into())?))
    }

    /// The JSON form that ledgers hold.
    pub fn to_wire(&self) -> Value {
        self.0.to_wire()
    }

    /// The scopes that the holder may use.
    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        self.0.parts().scopes.iter().map(Scope::as_str)
    }

    /// The scopes that the holder keeps for its sub-agents.
    pub fn hands_down(&self) -> impl Iterator<Item = &str> {
        self.0.parts().hands_down.iter().map(Scope::as_str)
    }

    /// The lifetime in seconds, if there is a limit.
    pub fn ttl(&self) -> Option<f64> {
        self.0.parts().ttl.map(Number::get)
    }

    /// Whether the holder may use `scope`.
    pub fn covers_scope(&self, scope: &str) -> bool {
        self.0.parts().scopes.covers(scope)
    }

    /// What a child gets when it asks the holder of this for `request`.
    pub fn meet(&self, request: &Authority) -> Authority {
        Authority(self.0.meet(&request.0))
    }

    /// Whether this holds no more than `other`, which it may equal.
    pub fn is_narrower_than(&self, other: &Authority) -> bool {
        self.0.is_narrower_than(&other.0, &|theirs, ours| {
            custom::code_for(theirs).is_some_and(|code| code.subsumes(&ours.wire))
        })
    }

    /// Judges one call with no run: nothing is recorded, and no time or budget has been used.
    pub fn permits(&self, call: impl Into<Call>) -> Decision {
        let mut call = call.into();
        match self.anchored() {
            Ok(authority) => {
                call.prepare(&authority, &crate::call::Setting::ALONE);
                Decision::unrecorded(
                    call.unreadable().unwrap_or_else(|| authority.judge_alone(&call.request.call)),
                )
            }
            Err(error) => {
                Decision::refused(crate::Reason::new(crate::ReasonCode::NoAuthority, error.0))
            }
        }
    }

    /// With its folders fixed, relative to the working directory.
    pub(crate) fn anchored(&self) -> Result<core::Authority, Invalid> {
        self.0.anchored(&|folder| {
            paths::resolve_folder(&std::env::current_dir().map_err(|e| e.to_string())?, folder)
        })
    }
}

impl fmt::Display for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How far data may travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Egress {
    /// Nowhere.
    None,
    /// Within the organisation.
    Internal,
    /// Anywhere.
    Any,
}

/// Builds an [`Authority`]. The first bad value is reported by [`AuthorityBuilder::build`].
///
/// A ceiling or budget reads one member of a call's context, and passes a call that leaves it out.
///
/// ```
/// use subgrant::{Authority, Call, Egress};
///
/// let authority = Authority::builder()
///     .scopes(["pay.refund"])
///     .hands_down(["crm.read"])
///     .spend_cap(50)
///     .budget("spend", 500)
///     .egress(Egress::Internal)
///     .ttl(900)
///     .build()?;
/// assert!(!authority.permits(Call::new("pay.refund").context("spend", 80)).is_allowed());
/// # Ok::<(), subgrant::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AuthorityBuilder {
    scopes: Vec<Scope>,
    hands_down: Vec<Scope>,
    parts: Parts,
    error: Option<Invalid>,
}

impl AuthorityBuilder {
    /// Scopes that the holder may use and pass on, such as `crm.read` or `crm.*`.
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        scopes.into_iter().fold(self, |this, scope| this.scope_with(scope.as_ref(), Value::Null))
    }

    /// A scope with `args`, `ask` or `ask_unless`, written as in a policy file.
    pub fn scope_with(self, scope: &str, rules: impl Into<Value>) -> Self {
        self.block(scope, &rules.into(), Binds::Holder)
    }

    /// Scopes that the holder may only pass on.
    pub fn hands_down(self, scopes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        scopes
            .into_iter()
            .fold(self, |this, scope| this.hands_down_with(scope.as_ref(), Value::Null))
    }

    /// A scope to pass on, with the rules that bind whoever gets it.
    pub fn hands_down_with(self, scope: &str, rules: impl Into<Value>) -> Self {
        self.block(scope, &rules.into(), Binds::Descendants)
    }

    /// The most `rows` of one call.
    pub fn row_limit(self, rows: impl Into<f64>) -> Self {
        self.max("rows", rows)
    }

    /// The most `spend` of one call.
    pub fn spend_cap(self, spend: impl Into<f64>) -> Self {
        self.max("spend", spend)
    }

    /// The most of any number in the context of one call. A negative one is denied.
    pub fn max(self, field: &str, limit: impl Into<f64>) -> Self {
        self.ceiling(number(limit).map(|limit| Ceiling::max(field, limit)))
    }

    /// The most calls that the holder and all below it may make, of one scope if it is given.
    pub fn call_limit(self, calls: impl Into<f64>, applies_to: Option<&str>) -> Self {
        let scope = applies_to.map(Scope::new).transpose();
        self.ceiling(scope.and_then(|scope| Ok(Ceiling::calls(number(calls)?, scope))))
    }

    /// The total of `field` that the holder and all below it may use. It is never refunded.
    pub fn budget(self, field: &str, limit: impl Into<f64>) -> Self {
        self.ceiling(number(limit).and_then(|limit| Ceiling::budget(field, limit)))
    }

    /// The highest `egress` of a call.
    pub fn egress(self, level: Egress) -> Self {
        self.ceiling(Ceiling::egress(match level {
            Egress::None => "none",
            Egress::Internal => "internal",
            Egress::Any => "any",
        }))
    }

    /// The only values that `field` may have.
    pub fn allow(self, field: &str, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.ceiling(Ceiling::allow(field, values.into_iter().map(Into::into).collect()))
    }

    /// Values that `field` may not have.
    pub fn deny(self, field: &str, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.ceiling(Ceiling::deny(field, values.into_iter().map(Into::into).collect()))
    }

    /// Text that `field` must start with. For paths use the `under` rule, which resolves them.
    pub fn prefix(self, field: &str, prefix: &str) -> Self {
        self.ceiling(Ok(Ceiling::prefix(field, prefix)))
    }

    /// A ceiling of your own, written as `wire`: an object with a `key` and perhaps a `type`.
    ///
    /// Another process needs [`register_ceiling`](crate::register_ceiling) to evaluate it.
    pub fn custom(self, wire: Object, code: Arc<dyn CustomCeiling>) -> Self {
        self.ceiling(Ceiling::from_wire(&wire.into()).and_then(|mut ceiling| {
            let Bound::Custom(custom) = &mut ceiling.bound else {
                return Err(Invalid(format!("{:?} is a built-in ceiling", ceiling.key)));
            };
            custom.code = Some(code);
            Ok(ceiling)
        }))
    }

    /// The holder's lifetime in seconds. It ends with its parent's at the latest.
    pub fn ttl(self, seconds: impl Into<f64>) -> Self {
        self.with(number(seconds), |this, ttl| this.parts.ttl = Some(ttl))
    }

    /// The authority.
    pub fn build(self) -> Result<Authority, Error> {
        self.error.map_or(Ok(()), Err)?;
        let (scopes, hands_down) =
            (self.scopes.into_iter().collect(), self.hands_down.into_iter().collect());
        Ok(Authority(core::Authority::new(Parts { scopes, hands_down, ..self.parts })?))
    }

    #[doc(hidden)]
    pub fn ceiling(self, ceiling: Result<Ceiling, Invalid>) -> Self {
        self.with(ceiling, |this, ceiling| this.parts.ceilings.push(ceiling))
    }

    fn block(self, scope: &str, rules: &Value, binds: Binds) -> Self {
        let rules = Rules::from_value(rules).map_err(|error| {
            let path: Vec<&str> = error.path.iter().map(Text::as_str).collect();
            Invalid(format!("{scope}: {}: {}", path.join("."), error.message))
        });
        let parsed = Scope::new(scope).and_then(|scope| Ok((scope, Arc::new(rules?))));
        self.with(parsed, |this, (scope, rules)| {
            let list = if binds == Binds::Holder { &mut this.scopes } else { &mut this.hands_down };
            list.push(scope.clone());
            this.parts.blocks.push(Block { scope, except: Vec::new(), binds, rules });
        })
    }

    fn with<T>(mut self, parsed: Result<T, Invalid>, add: impl FnOnce(&mut Self, T)) -> Self {
        match parsed {
            Ok(value) => add(&mut self, value),
            Err(error) => _ = self.error.get_or_insert(error),
        }
        self
    }
}

fn number(value: impl Into<f64>) -> Result<Number, Invalid> {
    Number::new(value.into())
        .ok_or(Invalid::new("a limit must be a finite number within ±(2^53-1)"))
}
