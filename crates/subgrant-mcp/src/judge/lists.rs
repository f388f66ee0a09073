//! Lists that show only what their caller may use. Calls are checked whatever was shown.

use std::sync::Arc;

use subgrant::internal::warn_of_unknown_arguments;
use subgrant::mcp::{List, READ};
use subgrant::{Error, Guard, Value};
use subgrant_core::authority::{Authority, Mapping};
use subgrant_core::call::JudgedCall;
use subgrant_core::origin::Grounds;
use subgrant_core::policy::{Policy, Reported};
use subgrant_core::state::Phase;

use super::Judge;
use crate::wire::json::{self, Written};

/// What one caller holds, when it asked.
pub(crate) enum View {
    All,
    Nothing,
    Within(Arc<Policy>, Authority),
}

impl Judge {
    /// One page of the list without what `view` hides. It warns of rules that a listed tool cannot meet.
    pub(crate) fn filtered(&self, list: List, result: &str, view: &View) -> String {
        let member = match list {
            List::Tools => "tools",
            List::Prompts => "prompts",
            List::Resources => "resources",
            List::Templates => "resourceTemplates",
        };
        let Some((items, page)) = Written::of(result).and_then(|p| Some((p.get(member)?, p)))
        else {
            return result.into();
        };
        let is_last = page.read::<String>("nextCursor").is_none();
        let items = if list == List::Tools { &self.without_changed(items, is_last) } else { items };
        let (read, get_prompt) = (self.qualified(READ), self.qualified("prompts/get"));
        let shows = |item: &str| {
            let item = Written::of(item)?;
            let text = |name| item.read::<String>(name);
            if let (List::Tools, View::Within(policy, _)) = (list, view)
                && let Some(Ok(schema)) = item.get("inputSchema").map(json::parse)
            {
                warn_of_unknown_arguments(policy, &self.qualified(&text("name")?), &schema);
            }
            Some(match list {
                List::Tools => view.shows(&self.qualified(&text("name")?), None),
                List::Prompts => view.shows(&get_prompt, Some(("name", &text("name")?))),
                List::Resources => view.shows(&read, Some(("uri", &text("uri")?))),
                List::Templates => view.shows(&read, None),
            })
        };
        page.with(member, &json::retained(items, |item| shows(item) == Some(true))).text()
    }
}

impl View {
    pub(crate) fn of(guard: &Guard) -> Result<View, Error> {
        guard.look(|state, node, now| match &state.root().policy {
            Some(policy) if node.is_live(now) && state.phase() == Phase::Open => {
                View::Within(policy.clone(), node.authority.clone())
            }
            _ => View::Nothing,
        })
    }

    pub(crate) fn of_root(policy: Option<Arc<Policy>>) -> View {
        let within = |policy: Arc<Policy>| {
            let root = policy.agents.get(&policy.root)?.request.clone();
            Some(View::Within(policy, root))
        };
        policy.and_then(within).unwrap_or(View::Nothing)
    }

    /// Whether some call of `tool` could pass, given the one argument that is already known.
    pub(crate) fn shows(&self, tool: &str, known: Option<(&str, &str)>) -> bool {
        let View::Within(policy, authority) = self else { return matches!(self, View::All) };
        let Some(tool) = policy.tool(tool) else { return false };
        let context = tool.context.iter().filter_map(|(field, reported)| match reported {
            Reported::Fixed(value) => Some((field.clone(), value.clone())),
            _ => None,
        });
        let (scope, context) = (tool.scope.as_str().into(), context.collect());
        let (call, mut reasons) =
            (JudgedCall { scope, context, ..JudgedCall::default() }, Vec::new());
        authority.judge_bounds(&call, &mut reasons);

        let args = tool.under_rule_names(&known.into_iter().collect());
        let passes = |(name, value): (&subgrant_core::Text, &Value)| {
            let takes = |mapping: &Mapping| match mapping.rule_on(name) {
                Some(rule) => {
                    rule.check_in(Grounds::AT_BEST, Some(value), &call.facts.paths).is_ok()
                }
                None => mapping.may_take(name),
            };
            authority.blocks_on(&call.scope).all(|block| block.rules.args.iter().any(takes))
        };
        reasons.is_empty() && args.iter().all(passes)
    }
}
