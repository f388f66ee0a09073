//! From one approved call to a version of the policy that lets it through.

use subgrant::{Text, Value};
use subgrant_core::authority::{ArgConstraint, Ask, Binds, BlockKey, Rules};
use subgrant_core::reason::quoted;
use subgrant_core::rule::Cause;

use super::answers::HeldCall;
use super::version::{Case, OwnedBlock, Version, at, items_of, with};
use super::widen::Widener;
use super::{Attempt, new_tool};
use crate::learn::folders::Site;
use crate::learn::guess::{Effect, effect_of};
use crate::learn::seen::SeenTool;

/// The most edits that are made for one call.
const MOST_EDITS: usize = 256;

pub(super) struct Proposer<'a> {
    pub(super) original: &'a Version,
    pub(super) rejected: &'a [HeldCall],
    pub(super) site: &'a Site,
}

impl Proposer<'_> {
    /// `current`, edited so that `held` passes unasked. A call gets all its edits or none.
    pub(super) fn let_through(&self, held: &HeldCall, current: &Version) -> Attempt<Version> {
        let original = self.original.case(held)?;
        original.is_known()?;
        let mut version = current.clone();
        if new_tool::is_held_as_new(self.original, &original) && !is_granted(current, held) {
            version = new_tool::add(current, &original, self.original, self.site)?;
            self.spares_rejected_targets(&version, held)?;
        }
        for _ in 0..MOST_EDITS {
            let case = version.case(held)?;
            let Some(reason) = case.asks() else {
                self.spares_rejected_calls(current, &version, &case)?;
                return Ok(version);
            };
            version = self.lift_one(&version, &case)?.ok_or_else(|| {
                format!("an `after` or an upper policy holds it, and stays: {}", reason.message)
            })?;
        }
        Err(format!("it needs more than {MOST_EDITS} edits"))
    }

    /// Edits the first `ask_unless` of this file that holds the call. None if there is none.
    fn lift_one(&self, version: &Version, case: &Case<'_>) -> Attempt<Option<Version>> {
        for owned in &case.blocks {
            let own = Rules { ask: owned.block.rules.ask.clone(), ..Rules::default() };
            let Some(reason) = own.asks(case.held.grounds(), &case.authority, &case.call) else {
                continue;
            };
            if own.ask == Ask::Always {
                let (agent, scope) = (quoted(&owned.agent), quoted(owned.block.scope.as_str()));
                return Err(format!("{agent} has `ask: true` on {scope}, which is left to you"));
            }
            let no_edit = || format!("no small edit lets it through: {}", reason.message);
            let ArgConstraint { name, cause, .. } =
                ArgConstraint::of(&reason).ok_or_else(no_edit)?;
            let block = place_of(&version.value, owned).ok_or_else(no_edit)?;
            let effect = effect_on(version, case, owned, &block);
            let widener = Widener { version, case, site: self.site, effect };
            let unless = [block, vec![BlockKey::AskUnless.as_str().into()]].concat();
            let place = |field: &str| [unless.as_slice(), &[field.into()]].concat();

            let mut value = version.value.clone();
            if cause == Cause::Unnamed {
                self.spares_rejected_values(&widener, owned, name, |rejected| {
                    rejected.values_of(name) == case.values_of(name)
                })?;
                for (field, rule) in widener.rules_for_new(name) {
                    if at(&value, &place(&field)).is_none() {
                        value = with(&value, &place(&field), rule);
                    }
                }
            } else {
                let old = at(&value, &place(name)).ok_or_else(no_edit)?;
                let new = widener.widen(name, old)?;
                self.spares_rejected_values(&widener, owned, name, |rejected| {
                    widener.admits_more_of(rejected, name, old, &new)
                })?;
                value = with(&value, &place(name), new);
            }
            if value == version.value {
                return Err(no_edit());
            }
            return version.edited(&value).map(Some);
        }
        Ok(None)
    }

    /// Refuses an edit of `field` that `helps` a rejected call which the same block binds.
    fn spares_rejected_values(
        &self,
        Widener { version, case, .. }: &Widener<'_>,
        owned: &OwnedBlock,
        field: &str,
        helps: impl Fn(&Case<'_>) -> bool,
    ) -> Attempt<()> {
        let is_same = |it: &OwnedBlock| {
            (&it.agent, &it.block.scope, it.block.binds)
                == (&owned.agent, &owned.block.scope, owned.block.binds)
        };
        let near = self
            .rejected
            .iter()
            .filter(|it| it.name() == case.held.name() || owned.block.applies_to(&it.judged.scope));
        let mut cases = near.filter_map(|rejected| version.case(rejected).ok());
        match cases.find(|it| it.blocks.iter().any(is_same) && helps(it)) {
            Some(rejected) => Err(also_rejected(field, rejected.held)),
            None => Ok(()),
        }
    }

    /// Refuses a new tool whose grant would list a target of one of its rejected calls.
    fn spares_rejected_targets(&self, version: &Version, held: &HeldCall) -> Attempt<()> {
        let case = version.case(held)?;
        let rules = || case.blocks.iter().flat_map(|it| it.block.rules.all());
        let targets =
            || rules().filter(|(_, rule)| rule.on_links().is_none() && !rule.sources().is_empty());
        let same_tool = self.rejected.iter().filter(|it| it.name() == held.name());
        for rejected in same_tool.filter_map(|it| version.case(it).ok()) {
            for (field, _) in targets() {
                let (ours, theirs) = (case.values_of(field), rejected.values_of(field));
                let is_ours = |item| ours.iter().flat_map(items_of).any(|own| own == item);
                if theirs.iter().flat_map(items_of).any(is_ours) {
                    return Err(also_rejected(field, rejected.held));
                }
            }
        }
        Ok(())
    }

    fn spares_rejected_calls(&self, old: &Version, new: &Version, case: &Case<'_>) -> Attempt<()> {
        let mut near = self.rejected.iter().filter(|it| {
            it.name() == case.held.name() || it.judged.scope == case.held.judged.scope
        });
        // A value that the ledger has in part counts as passing here, since the whole of it may.
        let passes =
            |version: &Version, call| version.case(call).is_ok_and(|it| it.asks().is_none());
        match near.find(|call| passes(new, *call) && !passes(old, *call)) {
            Some(HeldCall { run, seq, .. }) => Err(format!(
                "the edit would also let through a call that was rejected: {run} entry {seq}"
            )),
            None => Ok(()),
        }
    }
}

fn also_rejected(field: &str, HeldCall { run, seq, .. }: &HeldCall) -> String {
    let field = quoted(field);
    format!("the edit would also pass the {field} of a call that was rejected: {run} entry {seq}")
}

/// Whether an earlier edit has named the tool of `held`, and granted it to its agent.
fn is_granted(version: &Version, held: &HeldCall) -> bool {
    version.policy.compiled().tools.contains_key(held.name()) && version.case(held).is_ok()
}

/// The way to a block in the file. Scopes are a mapping, or a list that holds mappings.
fn place_of(policy: &Value, OwnedBlock { agent, block }: &OwnedBlock) -> Option<Vec<Text>> {
    let list = if block.binds == Binds::Descendants { "hands_down" } else { "scopes" };
    let mut path: Vec<Text> = vec!["agents".into(), agent.clone(), list.into()];
    let scope = block.scope.as_str();
    if let Value::Array(items) = at(policy, &path)? {
        let has_rules = |item: &Value| item.get(scope).is_some_and(|rules| !rules.is_missing());
        path.push(items.iter().position(has_rules)?.to_string().into());
    }
    path.push(scope.into());
    Some(path)
}

/// The most that a call under this block may do.
///
/// An enforced run records no descriptions. Where one showed that a tool cannot be undone, all that
/// is left of that is the comment that `learn` put beside the scope.
fn effect_on(version: &Version, case: &Case<'_>, owned: &OwnedBlock, place: &[Text]) -> Effect {
    let tools = version.policy.compiled().tools.iter();
    let sharers = tools.filter(|(_, tool)| owned.block.applies_to(tool.scope.as_str()));
    let names = sharers.map(|(name, _)| name).chain([case.held.name()]);
    let is_named_so =
        names.into_iter().any(|name| effect_of(name, &SeenTool::default(), &[]).0 == Effect::Final);
    let comment = comment_at(version, place).unwrap_or_default();
    let is_noted = ["to be final", "be undone"].iter().any(|words| comment.contains(words));
    if is_named_so || is_noted { Effect::Final } else { Effect::Acts }
}

/// The comment on the line of the key at `place`.
fn comment_at<'a>(version: &'a Version, place: &[Text]) -> Option<&'a str> {
    let (key, above) = place.split_last()?;
    let node = above.iter().try_fold(&version.source.document.top, |node, step| {
        node.get(step).or_else(|| node.items().get(step.parse::<usize>().ok()?))
    })?;
    let line = (node.member(key)?.at.line as usize).checked_sub(1)?;
    Some(version.text.lines().nth(line)?.split_once(" #")?.1)
}
