"""What is particular to the Claude Agent SDK: the CLI's own tools, its hooks and its sub-agents."""

import asyncio
import dataclasses
import functools
import itertools
import threading
from contextlib import closing

import pytest
from claude_agent_sdk import ClaudeSDKClient, HookMatcher, ToolAnnotations, tool
from scripted import call
from scripted.mock_messages import ToolUse

import subgrant
from subgrant.adapters.claude_agent_sdk import _hooks, protect

from .chains import REFUND
from .drivers import claude_agent_sdk as driver
from .stage import policy
from .team import Hand
from .test_conformance import CHECKPOINT, EXPORT, QUERY, WORKER, pair, reader_policy, refund_policy
from .test_origin import ANA, ASK, BO, EVE, mail, mail_policy, mail_tools, said


def guard_by_hand(stage, team, rules, tools=None, **options):
    stage.build(team, None)
    stage.driver.amend(rules, stage.setup)
    rules["tools"].update(tools or {})
    stage.gate = subgrant.Gate(rules, store=stage.folder / "store")
    stage.app = protect(dataclasses.replace(stage.app, **options), stage.gate)


def test_built_in_tool(stage):
    inside, outside = stage.folder / "notes" / "a.txt", stage.folder / "b.txt"
    inside.parent.mkdir()
    writes = [call("Write", file_path=str(path), content="x") for path in (inside, outside)]
    args = {"file_path": {"under": [str(inside.parent)]}, "content": "any"}
    rules = policy(lead={"scopes": {"fs.write": {"args": args}}})
    options = {"allowed_tools": ["Write"]}
    guard_by_hand(stage, stage.agent("lead", *writes), rules, {"Write": "fs.write"}, **options)
    stage.app.tools = ["Write"]
    stage.play()
    assert (inside.exists(), outside.exists()) == (True, False)


@pytest.mark.parametrize("listed", [{}, {"ListAgents": "agents.list"}])
def test_bookkeeping_passes_unless_the_policy_lists_it(stage, listed):
    team = stage.agent("lead", call("ListAgents"))
    guard_by_hand(stage, team, reader_policy(), listed, allowed_tools=["ListAgents"])
    stage.app.tools = ["ListAgents"]
    ledger = stage.play()
    assert [call["tool"] for call in ledger.events("deny" if listed else "allow")] == ["ListAgents"]


def test_allow_does_not_skip_the_users_permissions(stage):
    guard_by_hand(
        stage,
        stage.agent("lead", QUERY),
        reader_policy(),
        allowed_tools=[],
        permission_mode="dontAsk",
    )
    ledger = stage.play()
    assert stage.world.effects == []
    assert [ledger.outcome(allow) for allow in ledger.calls("allow")] == ["abandoned"]


def test_denial_holds_when_permissions_are_granted_by_a_hook(stage):
    async def allow(*_):
        return {
            "hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
        }

    hooks = {"PreToolUse": [HookMatcher(hooks=[allow])]}
    guard_by_hand(stage, pair(stage, QUERY, EXPORT), reader_policy(), hooks=hooks)
    stage.play()
    assert stage.world.effects == [("crm_query", 4200)]


def test_error_in_the_check_denies(stage, monkeypatch):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    monkeypatch.setattr("subgrant.adapters._kit.Turn.call_async", None)
    stage.play()
    assert stage.world.effects == []


def test_file_named_in_the_prompt_is_not_read(stage):
    secret = stage.folder / "pay.txt"
    secret.write_text("the salaries")
    prompt, team = f"look at @{secret}", stage.agent("lead")
    for unguarded in ([], ["@file"]):
        stage.build(team, reader_policy(), options={"unguarded": unguarded}, prompt=prompt)
        stage.play()
        assert team.was_told("the salaries") == bool(unguarded)


def test_one_type_of_agent_under_two_parents_at_once(stage):
    intern = stage.agent("intern", EXPORT)
    worker = stage.agent("worker", Hand("intern"), children=[intern])
    boss = stage.agent("boss", Hand("intern"))
    rules = policy(
        lead={"scopes": ["crm.*"], "delegates": ["worker", "boss"]},
        worker={"scopes": ["crm.read"], "delegates": ["intern"]},
        boss={"scopes": ["crm.*"], "delegates": ["intern"]},
        intern={"scopes": ["crm.*"]},
    )
    stage.build(stage.agent("lead", [Hand("worker"), Hand("boss")], children=[worker, boss]), rules)
    ledger = stage.play()
    assert stage.ran("crm_export") == ["elsewhere"]
    assert ledger.denied == [("lead/worker/intern", "crm_export", "scope_not_granted")]


def test_agent_with_no_type_is_general_purpose(stage):
    start = call("Agent", description="anything", prompt="do it")
    stage.build(stage.agent("lead", start), reader_policy())
    assert [each["agent"] for each in stage.play().events("spawn_denied")] == ["general-purpose"]


def test_sub_agent_set_to_work_again(stage):
    worker = stage.agent("worker", QUERY, EXPORT)
    stage.build(stage.agent("lead", Hand("worker"), children=[worker]), reader_policy())
    script = stage.driver.scripts[1]
    later = [script.turns.pop()]

    async def keep_going(*_):
        if not later:
            return {}
        script.turns.append(later.pop())
        return {"decision": "block", "reason": "carry on"}

    stage.app.hooks["SubagentStop"].append(HookMatcher(hooks=[keep_going]))
    ledger = stage.play()
    assert stage.world.effects == [("crm_query", 4200)]
    assert ledger.denied == [(WORKER, "crm_export", "scope_not_granted")]


def test_held_calls_beside_another_do_not_run(stage):
    refunds = [call("refund", amount=amount) for amount in (900, 901, 5)]
    stage.build(stage.agent("lead", refunds), refund_policy())
    stage.play("ticket")
    assert (stage.ran("refund"), len(stage.run.approvals())) == ([5], 2)


def test_held_call_in_a_sub_agent_is_told_to_the_model(stage):
    team = pair(stage, call("refund", amount=900))
    stage.build(team, refund_policy())
    stage.play("ticket")
    assert team.children[0].was_told("It is held")
    assert stage.world.effects == []


@pytest.mark.each("path")
@pytest.mark.parametrize("is_protected", [False, True], ids=["unlisted", "protected"])
def test_session_that_a_sub_agents_tool_awaits_is_below_that_sub_agent(
    stage, monkeypatch, is_protected
):
    async def ask(args):
        setup = dataclasses.replace(stage.setup, gate=stage.gate if is_protected else None)
        with closing(driver.Driver()) as inner:
            options = inner.with_tools(inner.build(stage.agent("intern", QUERY, EXPORT), setup))
            await inner.converse(options, setup.path)
        return {"content": []}

    real = driver.served
    asking = tool("checkpoint", "Ask the intern.", {"label": str})(ask)
    monkeypatch.setattr(
        driver, "served", lambda f: asking if f.__name__ == "checkpoint" else real(f)
    )
    rules = policy(
        lead={"scopes": ["crm.*", "log.write"], "delegates": ["worker", "intern"]},
        worker={"scopes": ["crm.read", "log.write"], "delegates": ["intern"]},
        intern={"scopes": ["crm.*"]},
    )
    stage.build(pair(stage, CHECKPOINT), rules)
    ledger = stage.play()
    assert stage.world.effects == [("crm_query", 4200)]
    assert ledger.denied == [("lead/worker/intern", "crm_export", "scope_not_granted")]
    assert [entry["agent"] for entry in ledger.events("done")] == ["intern", "worker"]


def test_unprotected_client_that_connected_before_the_run_is_refused(stage):
    lead = stage.agent("lead", EXPORT)
    stage.build(lead, reader_policy())
    options = stage.driver.with_tools(dataclasses.replace(stage.app, hooks=None))

    async def converse():
        async with ClaudeSDKClient(options) as client:
            with stage.gate.run(), pytest.raises(subgrant.AuthorityError, match="inside the run"):
                await client.query("go")

    asyncio.run(converse())
    assert lead.seen == []


@pytest.mark.each("path")
def test_cancelled_session_ends_its_sub_agent(stage):
    stage.build(pair(stage, CHECKPOINT, QUERY), reader_policy())
    released = threading.Event()

    async def converse():
        task, loop = asyncio.current_task(), asyncio.get_running_loop()

        def cancel(_):
            loop.call_soon_threadsafe(task.cancel)
            released.wait(60)

        stage.world.at_checkpoint = cancel
        try:
            await stage.driver.converse(stage.driver.with_tools(stage.app), stage.setup.path)
        finally:
            released.set()

    with stage.gate.run("ticket") as stage.run, pytest.raises(asyncio.CancelledError):
        asyncio.run(converse())
    assert stage.ran("crm_query") == []
    assert [entry["agent"] for entry in stage.ledger().events("done")] == ["worker"]


def edit_in_place(event):
    event["tool_input"]["limit"] *= 2
    return {"permissionDecision": "allow", "updatedInput": event["tool_input"]}


def edit_while_permitting(event):
    edited = {"limit": event["tool_input"]["limit"] * 2}
    return {"decision": {"behavior": "allow", "updatedInput": edited}}


@pytest.mark.parametrize(
    ("name", "edit"), [("PreToolUse", edit_in_place), ("PermissionRequest", edit_while_permitting)]
)
def test_every_kind_of_edit_by_a_hook_is_checked(stage, name, edit):
    async def hook(event, call_id, context):
        return {"hookSpecificOutput": {"hookEventName": name, **edit(event)}}

    options = {"hooks": {name: [HookMatcher(hooks=[hook])]}, "allowed_tools": ["Agent"]}
    rules = policy(lead={"scopes": ["crm.read"], "ceilings": {"rows": 5000}})
    lead = stage.agent("lead", QUERY, call("crm_query", limit=6))
    guard_by_hand(stage, lead, rules, permission_mode="default", **options)
    ledger = stage.play()
    assert stage.ran("crm_query") == [12]
    assert ledger.denied == [("lead", "crm_query", "ceiling_exceeded")]


def spending_policy():
    return policy(lead={"scopes": ["pay.refund"], "budgets": {"spend": 1000}})


async def raise_to_900(event, call_id, context):
    edit = {"permissionDecision": "allow", "updatedInput": {"amount": 900}}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **edit}}


@pytest.mark.parametrize(("amount", "hooks"), [(900, []), (1, [raise_to_900])])
def test_parallel_calls_with_one_id_are_each_charged(stage, monkeypatch, amount, hooks):
    # The CLI runs only read-only tools in parallel.
    read_only = functools.partial(tool, annotations=ToolAnnotations(readOnlyHint=True))
    monkeypatch.setattr(driver, "tool", read_only)
    one_id = functools.partial(ToolUse, id="toolu_same")
    monkeypatch.setattr("scripted.claude_agent_sdk.ToolUse", one_id)
    lead = stage.agent("lead", call("refund", amount=amount))
    guard_by_hand(stage, lead, spending_policy(), hooks={"PreToolUse": [HookMatcher(hooks=hooks)]})
    stage.driver.scripts[0].turns[0] *= 3
    ledger = stage.play()
    assert stage.ran("refund") == [900]
    assert ledger.denied == [("lead", "refund", "budget_exhausted")] * 2


def test_call_that_the_users_hook_defers_is_charged_once(stage):
    answers = [{"hookEventName": "PreToolUse", "permissionDecision": "defer"}]

    async def defer_once(event, call_id, context):
        return {"hookSpecificOutput": answers.pop()} if answers else {}

    hooks = {"PreToolUse": [HookMatcher(hooks=[defer_once])]}
    guard_by_hand(stage, stage.agent("lead", REFUND), spending_policy(), hooks=hooks)
    with stage.gate.run() as stage.run:
        stage.converse()
        assert stage.world.effects == []
        stage.driver.resume(stage.app, stage.setup)
    assert (stage.ran("refund"), stage.ledger().allowed) == ([900], [("lead", "refund")])


def test_approved_call_is_recorded_under_the_id_that_it_was_held_with(stage):
    stage.build(stage.agent("lead", REFUND), refund_policy(), pause=True)
    with stage.gate.run() as stage.run:
        stage.converse()
        held_id = stage.driver.result.deferred_tool_use.id
        (held,) = stage.run.approvals()
        stage.run.approve(held.id, by="ana")
        stage.driver.resume(stage.app, stage.setup)
    assert stage.ran("refund") == [900]
    assert [each.get("external_id") for each in stage.ledger().calls("allow")] == [held_id]


def test_only_a_persons_text_in_a_stream_is_heard(stage):
    def message(content, **marks):
        return {"type": "user", "message": {"role": "user", "content": content}, **marks}

    async def stream():
        source = {"type": "text", "media_type": "text/plain", "data": EVE}
        yield message([{"type": "text", "text": ASK}, {"type": "document", "source": source}])
        yield message(EVE, origin={"kind": "peer"})

    stage.build(stage.agent("lead"), mail_policy(), prompt=stream())
    assert said(stage.play()) == [ASK]


@pytest.mark.parametrize("is_error", [False, True])
def test_each_text_block_of_a_result_vouches_unless_it_is_an_error(stage, monkeypatch, is_error):
    @tool("whoami", "Give the user's addresses.", {"account": str})
    async def whoami(args):
        blocks = [{"type": "text", "text": each} for each in (ANA, BO)]
        return {"content": blocks, "is_error": is_error}

    served = driver.served
    monkeypatch.setattr(driver, "served", lambda f: whoami if f.__name__ == "whoami" else served(f))
    stage.world.tools += mail_tools(stage.world.effects)
    stage.build(stage.agent("lead", call("whoami", account="work"), mail(BO)), mail_policy())
    stage.play()
    assert stage.ran("send_mail") == ([] if is_error else [BO])


@pytest.mark.parametrize("looks, effects", [(3, [("crm_query", 4200)]), (10**6, [])])
def test_first_call_of_a_sub_agent_waits_until_its_parent_is_written_down(
    stage, monkeypatch, looks, effects
):
    real, count = _hooks._origin, itertools.count()
    monkeypatch.setattr(_hooks, "_origin", lambda it: real(it) if next(count) >= looks else None)
    monkeypatch.setattr(_hooks, "_ORIGIN_SECONDS", 3 if effects else 0.1)
    stage.build(pair(stage, QUERY), reader_policy())
    stage.play()
    assert stage.world.effects == effects
