//! `Guard` and `Permit`.

use subgrant::internal::Options;
use subgrant::{
    BodyState, Call, Completion, Decision, Disposition, Error, Guard, Object, Permit, StrikeMode,
    ToolCall, Value,
};
use subgrant_core::call::Adapter;

use crate::gate::{configure, run};
use crate::message::{Given, Handle, Operation, Outcome, Reply, answer, invalid, made};

pub(crate) const OPERATIONS: &[(&str, Operation)] = &[
    ("issue", issue),
    ("open", open),
    ("check", |given| decide(given, Guard::check)),
    ("wouldAllow", |given| decide(given, Guard::would_allow)),
    ("admit", admit),
    ("refuse", |it| permit(Permit::without_identity(it.text("tool")?, it.text("why")?))),
    ("finish", finish),
    ("pause", |it| it.permit(0)?.pause().map(|()| Reply::none())),
    ("heldAs", |it| answer(it.permit(0)?.approval().map(|held| held.to_value()))),
    ("answerHeld", answer_held),
    ("delegate", |it| {
        guard(it.guard(0)?.delegate(it.text("agent")?, it.authority(1)?, task(&it)?)?)
    }),
    ("handoff", |it| hand(&it, Guard::handoff)),
    ("transfer", |it| hand(&it, Guard::transfer)),
    ("wouldDelegate", |it| answer(decision(&it.guard(0)?.would_delegate(it.text("agent")?)))),
    ("at", |it| guard(it.guard(0)?.at(it.text("nodeId")?)?)),
    ("revoke", |it| answer(it.guard(0)?.revoke_node(it.text("nodeId")?)?)),
    ("revokeAgent", |it| answer(it.guard(0)?.revoke_agent(it.text("agent")?)?)),
    ("complete", |it| answer(!matches!(it.guard(0)?.complete()?, Completion::Pending(_)))),
    ("remaining", |it| answer(it.guard(0)?.remaining(it.text("field")?)?)),
    ("isRevoked", |it| answer(it.guard(0)?.is_revoked()?)),
    ("isExpired", |it| answer(it.guard(0)?.is_expired()?)),
    ("isComplete", |it| answer(it.guard(0)?.is_complete()?)),
    ("graph", |it| answer(it.guard(0)?.graph()?)),
    ("ledgerText", |it| answer(it.guard(0)?.ledger_text()?)),
    ("lineage", |it| answer(it.guard(0)?.lineage()?)),
    ("handedOff", |it| answer(it.guard(0)?.handed_off(it.text("agent")?, it.text("callId")?)?)),
    ("flag", flag),
];

pub(crate) fn facts(guard: &Guard) -> Object {
    Object::from([
        ("nodeId", Value::from(guard.node_id())),
        ("agentId", guard.agent_id().into()),
        ("chainId", guard.chain_id().into()),
        ("remote", guard.is_remote().into()),
    ])
}

pub(crate) fn guard(guard: Guard) -> Outcome {
    let facts = facts(&guard);
    made(Handle::Guard(guard), facts)
}

fn task(given: &Given) -> Result<&str, Error> {
    Ok(given.optional("task")?.unwrap_or_default())
}

fn issue(given: Given) -> Outcome {
    let mut issue = Guard::issue(given.text("agent")?, given.authority(0)?);
    configure(&mut issue.options, &given, 1)?;
    type Issue = subgrant::Issue;
    issue = given.optional("task")?.into_iter().fold(issue, Issue::task);
    issue = given.optional("chainId")?.into_iter().fold(issue, Issue::chain_id);
    issue = given.optional("auditPath")?.into_iter().fold(issue, Issue::audit_path);
    issue = given.count("maxDepth")?.into_iter().fold(issue, Issue::max_depth);
    issue = given.count("maxFanout")?.into_iter().fold(issue, Issue::max_fanout);
    issue = given.count("maxAgents")?.into_iter().fold(issue, Issue::max_agents);
    if let Some(strikes) = given.count("strikes")? {
        issue =
            issue.strikes(strikes, given.parsed("strikeMode")?.unwrap_or(StrikeMode::SameScope));
    }
    if given.flag("strictMetering")? {
        issue = issue.strict_metering();
    }
    run(issue.start()?.run())
}

fn open(given: Given) -> Outcome {
    let mut options = Options::default();
    configure(&mut options, &given, 0)?;
    run(Guard::open_with(given.text("path")?.as_ref(), options)?.run())
}

#[inline]
pub(crate) fn call(given: &mut Given) -> Result<Call, Error> {
    let mut call = Call::new(given.text("scope")?);
    let judged = &mut call.request.call;
    judged.context = given.members("context");
    if given.fields.len() > 1 {
        judged.tool = given.optional("tool")?.map(Into::into);
        judged.metered = given.flag("metered")?;
        call.args = given.fields.remove("args");
    }
    Ok(call)
}

#[inline]
fn decide(mut given: Given, decide: fn(&Guard, Call) -> Decision) -> Outcome {
    let call = call(&mut given)?;
    let decided = decide(given.guard(0)?, call);
    if !decided.is_allowed() {
        return answer(decision(&decided));
    }
    // The commonest answer spares both sides the JSON: `+` and the call's id, if it has one.
    let mut json = String::with_capacity(48);
    json.push('+');
    if let Some(id) = decided.call_id() {
        std::fmt::Write::write_fmt(&mut json, format_args!("{id}")).map_err(invalid)?;
    }
    Ok(Reply { kind: None, json, handle: None })
}

pub(crate) fn decision(decision: &Decision) -> Object {
    Object::from([
        ("allowed", decision.is_allowed().into()),
        ("reasons", Value::of(&decision.reasons())),
        ("message", decision.to_string().into()),
        ("callId", decision.call_id().map(|id| id.to_string()).into()),
        ("disposition", decision.disposition().map(Disposition::as_str).into()),
        ("approvalId", decision.approval_id().into()),
    ])
}

fn admit(mut given: Given) -> Outcome {
    let (args, defaults) = (given.fields.remove("args"), given.members("defaults"));
    let mut call = ToolCall::new(given.text("tool")?, args).defaults(defaults);
    call = given.optional("callId")?.into_iter().fold(call, ToolCall::id);
    call = given.parsed("capture")?.into_iter().fold(call, ToolCall::capture);
    if let Some(hook) = given.optional("hook")? {
        let (module, version) = (given.text("module")?.into(), env!("CARGO_PKG_VERSION").into());
        call = call.adapter(Some(Adapter { hook_path: hook.into(), module, version }.into()));
    }
    if let Some(failure) = given.optional("contextError")? {
        call = call.computed(Err(failure.into()));
    } else if let Some(Value::Object(context)) = given.fields.remove("context") {
        call = call.computed(Ok(context));
    }
    permit(given.guard(0)?.admit(call))
}

fn permit(permit: Permit) -> Outcome {
    let facts = Object::from([
        ("decision", Value::from(decision(permit.decision()))),
        ("message", permit.message().into()),
    ]);
    made(Handle::Permit(permit), facts)
}

fn finish(given: Given) -> Outcome {
    let state = given.parsed("state")?.unwrap_or(BodyState::Returned);
    match given.permit(0)?.end(state, given.optional("error")?) {
        Ok(()) | Err(Error::DuplicateOutcome) => Ok(Reply::none()),
        Err(error) => Err(error),
    }
}

fn answer_held(given: Given) -> Outcome {
    given.permit(0)?.answer(given.flag("approved")?, given.text("by")?);
    Ok(Reply::none())
}

type Hand = fn(&Guard, &str, &str, Option<&str>) -> Result<Guard, Error>;

fn hand(given: &Given, hand: Hand) -> Outcome {
    guard(hand(given.guard(0)?, given.text("agent")?, task(given)?, given.optional("callId")?)?)
}

fn flag(given: Given) -> Outcome {
    given.guard(0)?.flag(given.text("kind")?.parse()?, given.names("names")?)?;
    Ok(Reply::none())
}
