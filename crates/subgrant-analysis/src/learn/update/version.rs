//! One version of the policy, and what it makes of a held call.

use std::path::Path;
use std::rc::Rc;

use subgrant::internal::real_paths;
use subgrant::internal::source::Document;
use subgrant::{Object, Policy, Reason, Text, Value};
use subgrant_core::authority::{Authority, Binds, Block};
use subgrant_core::call::JudgedCall;
use subgrant_core::field::{FieldPath, Search};
use subgrant_core::policy::Policy as Compiled;
use subgrant_core::reason::quoted;
use subgrant_core::rule::PathFact;

use super::answers::HeldCall;
use super::{Attempt, patch};
use crate::PolicySource;
use crate::error::{Error, Result};

/// How the ledger starts each mark for a value that was masked, cut short or not plain.
const LOSS_MARK: &str = "…[";

#[derive(Clone)]
pub(super) struct Version {
    pub(super) text: String,
    /// What the text says, with its aliases expanded.
    pub(super) value: Value,
    pub(super) source: PolicySource,
    /// With a stand-in for each variable.
    pub(super) policy: Policy,
    anchored: Rc<Compiled>,
}

/// A held call, as one version sees it.
pub(super) struct Case<'a> {
    pub(super) held: &'a HeldCall,
    pub(super) call: JudgedCall,
    /// All its arguments, by the rules' names.
    pub(super) args: Object,
    pub(super) authority: Authority,
    /// The blocks of this file that bind it.
    pub(super) blocks: Vec<OwnedBlock>,
}

/// A block, and the agent in whose entry it is written.
pub(super) struct OwnedBlock {
    pub(super) agent: Text,
    pub(super) block: Block,
}

impl Version {
    /// Loads `text` with the place, the variables and the upper policy of `like`.
    pub(super) fn load(like: &PolicySource, text: String) -> Result<Version> {
        let mut source = like.clone();
        source.document = Document::parse(like.document.name.clone(), &text)?;
        let (policy, anchored) = compile(&source)?;
        Ok(Version { text, value: source.document.top.to_value(), source, policy, anchored })
    }

    /// This version, with its text edited to say `intended` and nothing else.
    pub(super) fn edited(&self, intended: &Value) -> Attempt<Version> {
        let (was, now) = (self.value.to_string(), intended.to_string());
        let gains = |mark: &str| now.matches(mark).count() > was.matches(mark).count();
        if gains("${") {
            return Err("a value in it would be read as a variable".into());
        } else if gains(LOSS_MARK) {
            return Err("a value in it is masked or cut short in the ledger".into());
        }
        let text = patch::apply(&self.text, &self.value, intended)?;
        let edited = Version::load(&self.source, text).map_err(|error| {
            let fault = error.to_string();
            let fault = fault.lines().next().unwrap_or_default();
            format!("the edited policy would not load: {fault}")
        })?;
        if edited.value != *intended {
            return Err(patch::UNWRITABLE.into());
        }
        Ok(edited)
    }

    pub(super) fn lets_through(&self, held: &HeldCall) -> bool {
        self.case(held).is_ok_and(|case| case.is_known().is_ok() && case.asks().is_none())
    }

    /// How this version sees `held`, unless it denies the call.
    pub(super) fn case<'a>(&self, held: &'a HeldCall) -> Attempt<Case<'a>> {
        let policy = self.with_vars_of(held)?;
        let authority = authority_of(&policy, &held.chain)?;
        let mut call = JudgedCall { args: Object::new(), supplied: vec![], ..held.judged.clone() };
        let mut args = held.given.clone();
        if let Some(name) = &held.judged.tool {
            let tool = policy.tool(name).ok_or("the policy does not list this tool")?;
            let named = tool.rule_arguments(&held.given, &held.defaults);
            args = named.map_err(|why| why.to_string())?.given.into_owned();
            call.scope = tool.scope.as_str().into();
        }
        if !authority.parts().scopes.covers(&call.scope) {
            return Err(format!("the policy does not grant this agent {}", quoted(&call.scope)));
        }
        call.take_args(&authority, &args, &held.defaults);
        let args = held.defaults.clone().into_iter().chain(args).collect();
        let blocks = blocks_on(&policy, &held.chain, &call.scope);
        let mut case = Case { held, call, args, authority, blocks };
        case.find_paths();

        // A call is held only once it has passed `args`, so its masked values did.
        let mut reasons = Vec::new();
        case.call.facts.masked = true;
        case.authority.judge_args(held.grounds(), &case.call, &mut reasons);
        case.call.facts.masked = false;
        match reasons.first() {
            Some(reason) => Err(format!("`args` is never loosened, and {}", reason.message)),
            None => Ok(case),
        }
    }

    fn with_vars_of(&self, held: &HeldCall) -> Attempt<Rc<Compiled>> {
        if held.vars.is_empty() || self.value.get("vars").is_none() {
            return Ok(self.anchored.clone());
        }
        let vars = held.vars.clone().into_iter().chain(self.source.vars.clone()).collect();
        let compiled = compile(&self.source.clone().with_vars(vars));
        compiled.map(|(_, anchored)| anchored).map_err(|error| error.to_string())
    }
}

fn compile(source: &PolicySource) -> Result<(Policy, Rc<Compiled>)> {
    let policy = source.compile_at(source.home.as_deref())?;
    let anchored = policy.compiled().anchored(&|folder| policy.resolve(folder));
    let anchored = anchored.map_err(|invalid| Error::Folder(invalid.0))?;
    Ok((policy, Rc::new(anchored)))
}

fn authority_of(policy: &Compiled, chain: &[Text]) -> Attempt<Authority> {
    let request = |name: &Text| {
        let agent = policy.agents.get(name);
        agent.map(|it| &it.request).ok_or(format!("the policy has no agent {}", quoted(name)))
    };
    if chain.first() != Some(&policy.root) {
        return Err("its run has another root than this policy".into());
    }
    let mut authority = request(&policy.root)?.clone();
    for [parent, child] in chain.array_windows() {
        if !policy.delegates(parent, child) {
            return Err(format!("the policy refuses the hand-off to {}", quoted(child)));
        }
        authority = authority.meet(request(child)?);
    }
    Ok(authority)
}

fn blocks_on(policy: &Compiled, chain: &[Text], scope: &str) -> Vec<OwnedBlock> {
    let mut found = Vec::new();
    for (depth, name) in chain.iter().enumerate() {
        // Within another policy, an agent's request also has the blocks of that file.
        let own = policy.within.as_ref().and_then(|within| within.asked.get(name));
        let Some(request) = own.or(policy.agents.get(name).map(|it| &it.request)) else { continue };
        let is_handed_down = depth + 1 < chain.len() && request.parts().hands_down.covers(scope);
        let binds = if is_handed_down { Binds::Descendants } else { Binds::Holder };
        let blocks = request.parts().blocks.iter();
        for block in blocks.filter(|block| block.binds == binds && block.applies_to(scope)) {
            found.push(OwnedBlock { agent: name.clone(), block: block.clone() });
        }
    }
    found
}

impl Case<'_> {
    /// Why it would be held.
    pub(super) fn asks(&self) -> Option<Reason> {
        self.authority.asks(self.held.grounds(), &self.call)
    }

    /// Refuses a call that was held for a value which the ledger has only in part. That part may
    /// pass a rule which the whole fails.
    pub(super) fn is_known(&self) -> Attempt<()> {
        match &self.held.held_for {
            Some(field) if self.is_ruled(field) => self.is_whole(field),
            _ => Ok(()),
        }
    }

    fn is_ruled(&self, field: &str) -> bool {
        let mut rules = self.blocks.iter().flat_map(|it| it.block.rules.all());
        rules.any(|(name, rule)| name.as_str() == field && !rule.is_any())
    }

    pub(super) fn is_whole(&self, field: &str) -> Attempt<()> {
        if self.values_of(field).iter().any(|value| value.to_string().contains(LOSS_MARK)) {
            return Err(format!("{} is masked or cut short in the ledger", quoted(field)));
        }
        Ok(())
    }

    /// Each value of an argument or field. Null stands for one that is missing.
    pub(super) fn values_of(&self, field: &str) -> Vec<Value> {
        let (path, none) = (FieldPath::new(field), Object::new());
        if !path.is_nested() {
            return vec![self.args.get(field).cloned().unwrap_or_default()];
        }
        let Ok(found) = path.find(&self.args, &none, Search::default()) else { return Vec::new() };
        found.values().map(|value| value.cloned().unwrap_or_default()).collect()
    }

    /// Looks up the absolute paths that the run's own policy had no reason to look up. An enforced
    /// run does not record where a relative one started.
    fn find_paths(&mut self) {
        let rules = self.blocks.iter().flat_map(|it| it.block.rules.all());
        let fields = rules.filter(|(_, rule)| rule.reads_path());
        let values: Vec<Value> = fields.flat_map(|(field, _)| self.values_of(field)).collect();
        for path in values.iter().flat_map(items_of).filter_map(Value::as_str) {
            if let Some(real) = real_paths(None, path).filter(|_| Path::new(path).is_absolute()) {
                let fact = || PathFact { real, ..PathFact::default() };
                self.call.facts.paths.get_or_look(path, fact);
            }
        }
    }
}

/// The items of a list. Null has none, and anything else is a list of one.
pub(super) fn items_of(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}

/// What stands at `path`, each step of which is a key or a list's index.
pub(super) fn at<'a>(value: &'a Value, path: &[Text]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    })
}

/// `value`, with `new` at `path`.
pub(super) fn with(value: &Value, path: &[Text], new: Value) -> Value {
    let Some((step, rest)) = path.split_first() else { return new };
    if let Value::Array(items) = value {
        let mut items = items.clone();
        if let Some(item) = step.parse().ok().and_then(|index: usize| items.get_mut(index)) {
            *item = with(item, rest, new);
        }
        return Value::Array(items);
    }
    let mut members = value.as_object().cloned().unwrap_or_default();
    members.insert(step.clone(), with(value.get(step).unwrap_or(&Value::Null), rest, new));
    members.into()
}

/// `value`, with `item` at the end of the list at `path`, unless it is there already.
pub(super) fn with_item(value: &Value, path: &[Text], item: Value) -> Value {
    let items = at(value, path).map_or(&[][..], items_of);
    if items.contains(&item) {
        return value.clone();
    }
    with(value, path, items.iter().cloned().chain([item]).collect())
}
