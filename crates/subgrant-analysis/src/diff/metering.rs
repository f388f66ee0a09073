//! What one agent's calls of one tool report to its ceilings and budgets, and how that differs.

use subgrant::Value;
use subgrant_core::Text;
use subgrant_core::authority::{Authority, Ceiling, EGRESS_ORDER};
use subgrant_core::policy::{Limits, Reported, Tool};
use subgrant_core::tool::reads_text;

pub(super) struct Metering<'a> {
    pub(super) tool: &'a Tool,
    pub(super) authority: &'a Authority,
    pub(super) limits: &'a Limits,
}

impl Metering<'_> {
    fn ceilings(&self) -> impl Iterator<Item = &Ceiling> {
        self.authority.parts().ceilings.iter()
    }

    /// The fields that strict metering demands and the tool does not declare.
    fn unreported(&self) -> Vec<&Text> {
        if !self.limits.strict_metering || self.tool.unmetered {
            return Vec::new();
        }
        let fields = self.ceilings().filter(|ceiling| ceiling.is_metered()).map(|c| &c.field);
        fields.filter(|field| !self.tool.context.contains_key(*field)).collect()
    }
}

/// Each way in which `loose` may let through what `tight` does not, as a clause that follows a call.
pub(super) fn slack(tight: &Metering<'_>, loose: &Metering<'_>) -> Vec<String> {
    let mut found = Vec::new();
    for field in tight.tool.context.keys() {
        if !counts_as_much(field, tight, loose) {
            found.push(format!("and have its {field} counted differently"));
        }
    }
    let still_unreported = loose.unreported();
    if tight.unreported().iter().any(|field| !still_unreported.contains(field)) {
        found.push("where strict metering refused it".into());
    }
    found
}

fn counts_as_much(field: &Text, tight: &Metering<'_>, loose: &Metering<'_>) -> bool {
    match (tight.tool.context.get(field), loose.tool.context.get(field)) {
        (Some(Reported::Computed), Some(Reported::Computed)) => true,
        // The same `{arg: amount}` reads another argument once the tool's `args` change.
        (Some(Reported::Arg(was)), Some(Reported::Arg(now))) => {
            let now_reads_digits_as_number =
                reads_text(tight.authority, field) && !reads_text(loose.authority, field);
            tight.tool.own_field(was) == loose.tool.own_field(now)
                && !(now_reads_digits_as_number && lists_a_number(field, loose))
        }
        (Some(Reported::Fixed(was)), Some(Reported::Fixed(now))) => {
            let mut ceilings = tight.ceilings().filter(|ceiling| ceiling.field == *field);
            is_no_less(now, was) && ceilings.all(|c| c.passes(was) || !c.passes(now))
        }
        _ => false,
    }
}

fn lists_a_number(field: &Text, metering: &Metering<'_>) -> bool {
    let mut limits = metering.ceilings().filter(|c| c.field == *field).map(Ceiling::limit);
    let is_number = |value: &Value| value.as_number().is_some();
    limits.any(|limit| limit.as_array().unwrap_or_default().iter().any(is_number))
}

/// Whether `now` is the same as `was`, a larger amount or a wider egress.
fn is_no_less(now: &Value, was: &Value) -> bool {
    let level = |value: &Value| EGRESS_ORDER.iter().position(|name| value.as_str() == Some(name));
    now == was
        || now.as_number().zip(was.as_number()).is_some_and(|(now, was)| now >= was)
        || level(now).zip(level(was)).is_some_and(|(now, was)| now >= was)
}
