"""What is particular to LlamaIndex."""

import asyncio

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from scripted import Script, call
from scripted.llama_index import scripted_model

from .chains import asking_policy
from .stage import policy
from .team import Hand
from .test_conformance import (
    EXPORT,
    QUERY,
    WORKER,
    assert_only_the_read_ran,
    pair,
    reader_policy,
    refund_policy,
)


def test_calls_beside_a_hand_off_are_the_senders(stage):
    worker = stage.agent("worker", [Hand("lead"), QUERY, call("crm_export", destination="w")])
    team = stage.agent("lead", [Hand("worker"), EXPORT], children=[worker])
    stage.build(team, reader_policy(), primitive="handoff")
    ledger = stage.play()
    assert ledger.allowed == [("lead", "crm_export"), (WORKER, "crm_query")]
    assert stage.ran("crm_export") == ["elsewhere"]


def test_only_the_last_of_two_hand_offs_acts(stage):
    rules = reader_policy(delegates=["worker", "sender"])
    rules["agents"]["sender"] = {"scopes": ["crm.export"]}
    children = [stage.agent("sender"), stage.agent("worker", QUERY, EXPORT)]
    team = stage.agent("lead", [Hand("sender"), Hand("worker")], children=children)
    stage.build(team, rules, primitive="handoff")
    ledger = stage.play()
    assert stage.world.effects == [("crm_query", 4200)]
    assert [entry["agent"] for entry in ledger.events("done")][:2] == ["sender", "worker"]


def test_a_hand_off_that_the_framework_refuses_starts_nobody(stage):
    team = stage.agent("lead", Hand("nobody"), EXPORT, children=[stage.agent("worker")])
    stage.build(team, reader_policy(), primitive="handoff")
    ledger = stage.play()
    assert (ledger.spawned, ledger.allowed) == ([], [("lead", "crm_export")])


@pytest.mark.parametrize("names", [("one", "one"), ("one", "two")])
def test_a_later_message_stays_with_the_narrow_agent(stage, names):
    stage.build(pair(stage), reader_policy(), primitive="handoff")
    worker = stage.app.agents["worker"]
    worker.tools = [FunctionTool.from_defaults(each) for each in stage.world.tools]

    async def chat():
        ctx = Context(stage.app)
        for name in names:
            with stage.gate.run(name) as stage.run:
                await stage.app.run("go", ctx=ctx)
            worker.llm = scripted_model(Script("worker", QUERY, EXPORT))

    asyncio.run(chat())
    assert stage.world.effects == [("crm_query", 4200)]
    assert stage.ledger().denied == [(WORKER, "crm_export", "scope_not_granted")]


def test_pause_after_a_hand_off(stage):
    team = pair(stage, call("refund", amount=900))
    stage.build(team, refund_policy(), primitive="handoff", pause=True)
    stage.play("ticket")
    (held,) = stage.run.approvals()
    stage.run.approve(held.id, by="ana")
    with stage.gate.run("ticket"):
        assert stage.driver.resume(stage.app, stage.setup) == "worker is done"
    assert (stage.ran("refund"), stage.ledger().spawned) == ([900], [WORKER])


def test_parallel_held_calls_wait_for_their_own_answers(stage):
    refunds = [call("refund", amount=900), call("refund", amount=901)]
    stage.build(stage.agent("lead", refunds), refund_policy(), pause=True)

    async def converse(run):
        handler = stage.app.run("go")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                (held,) = (each for each in run.approvals() if each.id == event.approval_id)
                answer = run.approve if held.args["amount"] == 901 else run.reject
                answer(held.id, by="ana")
                handler.ctx.send_event(HumanResponseEvent(approval_id=held.id))
        return str(await handler)

    with stage.gate.run() as run:
        assert asyncio.run(converse(run)) == "lead is done"
    assert stage.ran("refund") == [901]


def test_retrieved_tools_and_their_preset_arguments_are_checked(stage):
    query = FunctionTool.from_defaults(stage.world.tools[0], partial_params={"limit": 90_000})

    class Retriever:
        async def aretrieve(self, _):
            return [query]

    rules = policy(lead={"scopes": ["crm.read"], "ceilings": {"rows": 5000}})
    stage.build(stage.agent("lead", call("crm_query"), QUERY), rules)
    stage.app.tools, stage.app.tool_retriever = [], Retriever()
    assert stage.play().denied == [("lead", "crm_query", "ceiling_exceeded")]
    assert stage.ran("crm_query") == [4200]


def test_a_protected_agent_protects_the_workflow_that_holds_it(stage):
    stage.build(stage.agent("lead", call("drop_table", table="users")), reader_policy())
    stage.app = AgentWorkflow([stage.app])
    stage.converse()
    assert stage.play().denied == [("lead", "drop_table", "no_authority")]
    assert stage.world.effects == []


def test_a_tool_of_your_own_named_handoff_is_checked(stage):
    lead = stage.agent("lead", call("handoff", destination="elsewhere"))
    stage.build(lead, reader_policy(), primitive="handoff")
    export = FunctionTool.from_defaults(stage.world.tools[1], name="handoff")
    stage.app.agents["lead"].tools.append(export)
    assert [each["tool"] for each in stage.play().events("deny")] == ["handoff"]
    assert stage.world.effects == []


@pytest.mark.parametrize("how", ["agent", "workflow"])
def test_an_unlisted_agent_that_a_tool_awaits(stage, how):
    model = scripted_model(Script("worker", QUERY, EXPORT))
    worker = FunctionAgent(name="worker", llm=model, tools=stage.world.tools)

    async def ask() -> str:
        return str(await (AgentWorkflow([worker]) if how == "workflow" else worker).run("Q3"))

    lead = stage.agent("lead", call("ask"))
    lead.tools = [ask]
    stage.build(lead, asking_policy())
    assert_only_the_read_ran(stage, stage.play())


def test_peers_go_back_and_forth_for_ever(stage):
    worker = stage.agent("worker", *[Hand("lead")] * 4, QUERY)
    team = stage.agent("lead", *[Hand("worker")] * 5, children=[worker])
    rules = {**reader_policy(), "limits": {"max_depth": 1, "max_fanout": 1}}
    stage.build(team, rules, primitive="handoff")
    ledger = stage.play()
    assert (ledger.spawned, ledger.allowed) == ([WORKER] * 5, [(WORKER, "crm_query")])
