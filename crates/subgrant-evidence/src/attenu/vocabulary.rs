//! The events and members that attenu-guard's entries may have.

use subgrant_core::reason::{quoted, shown};

use super::{At, Found};
use crate::Value;

/// The first schema that has a member of this name.
pub(super) fn schema_of(name: &str) -> Option<u8> {
    match name {
        "v" | "c14n" | "seq" | "ts" | "event" | "chain_id" | "prev_hash" | "hash" | "node"
        | "agent" | "authority" | "parent" | "task" | "requested" | "granted" | "reason"
        | "detail" | "scope" | "tool" | "context" | "policy" | "reasons" | "disposition"
        | "target" | "revoked" | "strikes" | "mode" => Some(1),
        "params_salt"
        | "call_id"
        | "capture"
        | "adapter"
        | "authorized_params_hash"
        | "params_hash_reason"
        | "pending_at_kill"
        | "body_state"
        | "duration_ms"
        | "error_code"
        | "invoked_params_hash"
        | "receipt" => Some(2),
        _ => None,
    }
}

/// The members that an event must have, if it is one of attenu-guard's.
pub(super) fn required(event: &str) -> Option<&'static [&'static str]> {
    Some(match event {
        "root" => &["node", "agent", "authority"],
        "spawn" => &["parent", "node", "agent", "task", "requested", "granted"],
        "spawn_denied" => &["parent", "agent", "task", "reason", "detail"],
        "allow" => &["node", "scope", "tool", "context"],
        "deny" => &["node", "scope", "tool", "context", "reason", "reasons"],
        "kill" => &["target", "revoked"],
        "done" => &["node", "agent"],
        "outcome" => &["node"],
        _ => return None,
    })
}

pub(super) fn check(at: At<'_>, found: &mut Found) {
    let event = at.event();
    match required(event).map(|names| names.iter().find(|name| !at.has(name))) {
        None => at.report(
            &mut found.always,
            "unknown_ledger_event",
            format!("{} is no event", shown(at.get("event"))),
        ),
        Some(Some(name)) => {
            at.report(&mut found.overlooked, "missing_field", format!("it lacks `{name}`"))
        }
        Some(None) => {}
    }
    if let Some(name) = at.entry.keys().find(|name| schema_of(name).is_none()) {
        at.report(
            &mut found.always,
            "unknown_ledger_fields",
            format!("it has the member {}", quoted(name)),
        );
    }
    if !matches!(event, "root" | "spawn" | "allow")
        && !matches!(at.get("node"), Value::Null | Value::String(_))
    {
        at.report(&mut found.always, "invalid_node", "its `node` is not a string");
    }

    let is_v1 = *at.get("v") == Value::from(1);
    if is_v1 && event == "outcome" {
        at.report(&mut found.always, "unknown_ledger_event", "schema 1 has no outcomes");
    }
    if is_v1 && let Some(name) = at.entry.keys().find(|name| schema_of(name) == Some(2)) {
        at.report(&mut found.in_v1, "v2_field_on_v1", format!("schema 1 has no `{name}`"));
    }
    // In schema 2 the checks on allows and denies report these under their own names.
    let is_v2 = *at.get("v") == Value::from(2);
    match event {
        _ if !at.has("policy") => {}
        "allow" if is_v2 || at.text("policy") == Some("unlisted") => {}
        "allow" => {
            at.report(&mut found.always, "invalid_policy", "its `policy` is not \"unlisted\"")
        }
        "deny" if is_v2 => {}
        _ => {
            at.report(&mut found.always, "policy_on_non_allow", "only an allow can have a `policy`")
        }
    }
}
