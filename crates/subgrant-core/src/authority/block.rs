//! Blocks: the argument rules and approval demands that come with one scope.

use std::sync::Arc;

use compact_str::format_compact;

use super::Authority;
use crate::call::JudgedCall;
use crate::json::{Object, Value};
use crate::reason::{Reason, ReasonCode, quoted};
use crate::rule::{ArgRule, Cause, RuleError};
use crate::scope::Scope;
use crate::{Format, Text};

named_enum! {
    /// A key that a block is written with.
    BlockKey {
        /// What each argument must be.
        Args = "args",
        /// Whether every call needs approval.
        Ask = "ask",
        /// What each argument must be for a call to need no approval.
        AskUnless = "ask_unless",
    }
}

/// The constraint of a reason that is about one argument, written as `args.NAME.CAUSE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArgConstraint<'a> {
    /// Where in its block the rule stands.
    pub list: BlockKey,
    /// The rules' name for the argument. It may hold dots.
    pub name: &'a str,
    /// What the argument fell foul of.
    pub cause: Cause,
}

impl<'a> ArgConstraint<'a> {
    /// None if `reason` is about something else.
    pub fn of(reason: &'a Reason) -> Option<ArgConstraint<'a>> {
        let (list, rest) = reason.constraint.as_deref()?.split_once('.')?;
        let (name, cause) = rest.rsplit_once('.')?;
        Some(ArgConstraint { list: BlockKey::from_word(list)?, name, cause: Cause::read(cause)? })
    }

    fn text(self) -> Text {
        format_compact!("{}.{}.{}", self.list, self.name, self.cause.as_str())
    }
}

/// The rules on one scope, and whom they bind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The calls that it applies to.
    pub scope: Scope,
    /// Parts of `scope` that an ancestor handed down under other rules.
    pub except: Vec<Scope>,
    /// Whom it binds.
    pub binds: Binds,
    /// What it demands.
    pub rules: Arc<Rules>,
}

named_enum! {
    /// Whom a block binds.
    Binds {
        /// From `scopes`: the holder, and its descendants unless `hands_down` covers the call.
        Holder = "holder",
        /// From `hands_down`: only the holder's descendants.
        Descendants = "descendants",
        /// From an ancestor: the holder and all its descendants.
        All = "all",
    }
}

/// Rules by argument name.
pub type ArgRules = Vec<(Text, ArgRule)>;

/// What a block demands of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// The rule on each named argument.
    pub args: ArgRules,
    /// Whether an argument that `args` does not name is refused.
    pub closed: bool,
    /// When a person must approve.
    pub ask: Ask,
}

/// When a person must approve a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Ask {
    /// No approval is needed.
    #[default]
    Never,
    /// Every call.
    Always,
    /// Every call, unless all of these pass.
    Unless(ArgRules),
}

impl Block {
    /// Whether the block bears on a call of `scope`.
    pub fn applies_to(&self, scope: &str) -> bool {
        self.scope.overlaps(scope) && !self.except.iter().any(|except| except.covers(scope))
    }

    /// Whether this demands at least what `other` does, of every call under `held`.
    pub(super) fn implies_within(&self, other: &Block, held: &Scope) -> bool {
        let shared = if held.covers(other.scope.as_str()) { &other.scope } else { held };
        let is_harmless = |except: &Scope| {
            !except.overlaps(shared.as_str())
                || other.except.iter().any(|theirs| theirs.covers(except.as_str()))
        };
        self.scope.covers(shared.as_str())
            && self.except.iter().all(is_harmless)
            && self.rules.implies(&other.rules)
    }
}

impl Rules {
    /// Reads `{args, ask, ask_unless}`. Null is a block that demands nothing.
    pub fn from_value(value: &Value) -> Result<Rules, RuleError> {
        let mut rules = Rules::default();
        let members = match value {
            Value::Null => return Ok(rules),
            Value::Object(members) => members,
            _ => return Err(error(&[], "expected a mapping with `args`, `ask` or `ask_unless`")),
        };
        for (key, value) in members.iter() {
            match (key.as_str(), value) {
                ("args", Value::Object(named)) => {
                    rules.args = named_rules(key, named)?;
                    let rest = rules.args.iter().position(|(name, _)| name == "*");
                    rules.closed = rest.is_none();
                    if rest.is_some_and(|at| !rules.args.remove(at).1.is_any()) {
                        return Err(error(&["args", "*"], "`\"*\"` takes only `any`"));
                    }
                }
                ("ask", Value::Bool(false)) => {}
                ("ask", Value::Bool(true)) => rules.ask = Ask::Always,
                ("ask", _) => return Err(error(&["ask"], "`ask` is `true` or `false`")),
                ("ask_unless", _) if rules.ask == Ask::Always => {
                    return Err(error(&[key], "give `ask: true` or `ask_unless`, not both"));
                }
                ("ask_unless", Value::Object(named)) if named.get("*").is_some() => {
                    return Err(error(&[key, "*"], "`ask_unless` must name each argument"));
                }
                ("ask_unless", Value::Object(named)) if !named.is_empty() => {
                    rules.ask = Ask::Unless(named_rules(key, named)?);
                }
                ("args" | "ask_unless", _) => {
                    return Err(error(&[key], "expected a mapping from argument names to rules"));
                }
                _ => {
                    let message =
                        format!("unknown key {}: use args, ask or ask_unless", quoted(key));
                    return Err(error(&[key], &message));
                }
            }
        }
        Ok(rules)
    }

    /// The form that [`Rules::from_value`] reads.
    pub fn to_object(&self) -> Object {
        let written = |rules: &ArgRules| -> Object {
            rules.iter().map(|(name, rule)| (name.clone(), rule.to_value())).collect()
        };
        let mut members = Object::new();
        if self.closed || !self.args.is_empty() {
            let mut args = written(&self.args);
            if !self.closed {
                args.insert("*", "any");
            }
            members.insert("args", args);
        }
        match &self.ask {
            Ask::Never => {}
            Ask::Always => members.insert("ask", true),
            Ask::Unless(rules) => members.insert("ask_unless", written(rules)),
        }
        members
    }

    /// Whether the block demands nothing.
    pub fn is_empty(&self) -> bool {
        *self == Rules::default()
    }

    /// Every rule of `args` and `ask_unless`.
    pub fn all(&self) -> impl Iterator<Item = &(Text, ArgRule)> {
        self.args.iter().chain(self.under(BlockKey::AskUnless))
    }

    /// The rules that stand under one key.
    pub fn under(&self, key: BlockKey) -> &[(Text, ArgRule)] {
        match (key, &self.ask) {
            (BlockKey::Args, _) => &self.args,
            (BlockKey::AskUnless, Ask::Unless(rules)) => rules,
            (BlockKey::AskUnless, Ask::Never | Ask::Always) | (BlockKey::Ask, _) => &[],
        }
    }

    /// The same rules, with their folders fixed to real paths by `resolve`.
    pub fn anchored(
        &self,
        resolve: &dyn Fn(&str) -> Result<String, String>,
    ) -> Result<Rules, String> {
        let fix = |rules: &ArgRules| -> Result<ArgRules, String> {
            let fixed = |rule: &ArgRule| {
                if rule.is_anchored() { Ok(rule.clone()) } else { rule.anchored(resolve) }
            };
            rules.iter().map(|(name, rule)| Ok((name.clone(), fixed(rule)?))).collect()
        };
        let ask = match &self.ask {
            Ask::Unless(rules) => Ask::Unless(fix(rules)?),
            other => other.clone(),
        };
        Ok(Rules { args: fix(&self.args)?, closed: self.closed, ask })
    }

    /// Adds a reason for each argument of `call` that is refused. `holder` is who makes the call.
    pub fn judge(
        &self,
        format: Format,
        holder: &Authority,
        call: &JudgedCall,
        reasons: &mut Vec<Reason>,
    ) {
        for (name, rule) in &self.args {
            if let Some(reason) = miss(BlockKey::Args, name, rule, format, holder, call) {
                add_once(reasons, reason);
            }
        }
        if !self.closed {
            return;
        }
        if let Some(name) = call.supplied.iter().find(|name| self.rule_on(name).is_none()) {
            let message = format!("the argument {} is not allowed, so leave it out", quoted(name));
            let named: Value = self.args.iter().map(|(name, _)| name).collect();
            let reason = Reason::new(ReasonCode::ArgumentNotAllowed, message);
            let constraint = ArgConstraint { list: BlockKey::Args, name, cause: Cause::Unnamed };
            add_once(reasons, reason.on(constraint.text()).with(named, name));
        }
    }

    /// Why a person must approve `call`, if one must.
    pub fn asks(&self, format: Format, holder: &Authority, call: &JudgedCall) -> Option<Reason> {
        match &self.ask {
            Ask::Never => None,
            Ask::Always => {
                let message = format!("every use of {} needs a person's approval", call.scope);
                Some(Reason::new(ReasonCode::ApprovalRequired, message).on("ask"))
            }
            Ask::Unless(rules) => rules.iter().find_map(|(name, rule)| {
                let mut reason = miss(BlockKey::AskUnless, name, rule, format, holder, call)?;
                reason.message.push_str(", unless a person approves");
                Some(reason)
            }),
        }
    }

    /// The rule of `args` on one argument.
    pub fn rule_on(&self, name: &str) -> Option<&ArgRule> {
        self.args.iter().find(|(named, _)| named == name).map(|(_, rule)| rule)
    }

    /// Whether every call that passes these rules unasked also passes `other`'s. Never wrongly true.
    pub fn implies(&self, other: &Rules) -> bool {
        let each_implied = |ours: &ArgRules, theirs: &ArgRules| {
            theirs.iter().all(|(name, rule)| {
                rule.is_any() || ours.iter().any(|(n, own)| n == name && own.implies(rule))
            })
        };
        let names_no_more = || self.args.iter().all(|(name, _)| other.rule_on(name).is_some());
        let asks_as_often = match (&self.ask, &other.ask) {
            (_, Ask::Never) | (Ask::Always, _) => true,
            (Ask::Unless(ours), Ask::Unless(theirs)) => each_implied(ours, theirs),
            _ => false,
        };
        asks_as_often
            && each_implied(&self.args, &other.args)
            && (!other.closed || (self.closed && names_no_more()))
    }
}

/// A child's block often repeats its parent's, and would give the same reason.
fn add_once(reasons: &mut Vec<Reason>, reason: Reason) {
    if !reasons.contains(&reason) {
        reasons.push(reason);
    }
}

fn miss(
    list: BlockKey,
    name: &str,
    rule: &ArgRule,
    format: Format,
    holder: &Authority,
    call: &JudgedCall,
) -> Option<Reason> {
    let value = call.args.get(name);
    let miss = match (rule.check_in(format, value, &call.facts.paths), value) {
        (Err(miss), _) => miss,
        (Ok(()), Some(line)) if rule.commands().is_some() => {
            holder.check_files(format, rule, line, &call.facts.files).err()?
        }
        (Ok(()), _) => return None,
    };
    let code = match list {
        BlockKey::Args => ReasonCode::ArgumentNotAllowed,
        BlockKey::Ask | BlockKey::AskUnless => ReasonCode::ApprovalRequired,
    };
    let reason = Reason::new(code, format!("the argument `{name}` {}", miss.message));
    let requested = value.map_or(Value::Null, |value| crate::call::bounded(value, 256));
    let constraint = ArgConstraint { list, name, cause: miss.cause };
    Some(reason.on(constraint.text()).with(miss.limit, requested))
}

fn named_rules(key: &Text, named: &Object) -> Result<ArgRules, RuleError> {
    let parse = |(name, value): (&Text, &Value)| match ArgRule::from_value(value) {
        Ok(rule) => Ok((name.clone(), rule.on(name))),
        Err(mut error) => {
            error.path.splice(..0, [key.clone(), name.clone()]);
            Err(error)
        }
    };
    named.iter().map(parse).collect()
}

fn error(path: &[&str], message: &str) -> RuleError {
    RuleError { path: path.iter().map(Text::new).collect(), message: message.into() }
}

impl std::fmt::Display for Rules {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let listed = |rules: &ArgRules| -> Vec<String> {
            rules.iter().map(|(name, rule)| format!("{name}: {rule}")).collect()
        };
        let mut parts = listed(&self.args);
        if self.closed {
            parts.push("no other argument".into());
        }
        match &self.ask {
            Ask::Never => {}
            Ask::Always => parts.push("always asks".into()),
            Ask::Unless(rules) => {
                parts.push(format!("asks unless {}", listed(rules).join(" and ")))
            }
        }
        f.write_str(&parts.join("; "))
    }
}
