"""What is particular to Google ADK: sessions, plugins, confirmations and workflows."""

import asyncio

import pytest
from google.adk.agents import BaseAgent, InvocationContext, LlmAgent, LoopAgent
from google.adk.apps import App
from google.adk.code_executors import BuiltInCodeExecutor
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner, Runner
from google.adk.tools import AgentTool, FunctionTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import RetryConfig, Workflow, node
from google.genai import types
from pydantic import BaseModel
from scripted import Script, call
from scripted.google_adk import ScriptedModel

import subgrant
from subgrant.adapters.google_adk import protect

from .chains import INTERN, REFUND, chain, chain_policy
from .helpers import (  # noqa: F401
    test_a_helper_that_only_talks_needs_no_entry,
    test_observing_records_a_helper_that_only_talks,
)
from .stage import policy
from .team import Hand
from .test_conformance import EXPORT, QUERY, WORKER, pair, reader_policy, refund_policy


def restart(stage, team, rules, primitive):
    """A new gate, app and runner, which share only the ledger and the session with the old."""
    sessions = stage.driver.runner.session_service
    stage.build(team, rules, primitive=primitive)
    stage.driver.runner = Runner(app=stage.app, session_service=sessions)


def guard_by_hand(stage, top, rules, plugins=()):
    stage.build(stage.agent("lead"), rules)
    stage.app = protect(App(name="crm", root_agent=top, plugins=list(plugins)), stage.gate)


def agent(name, tools, *turns, **options):
    model = ScriptedModel(script=Script(name, *turns))
    return LlmAgent(name=name, model=model, tools=tools, **options)


@pytest.mark.parametrize("primitive", ["transfer", "task", "single_turn"])
def test_resume_after_a_restart_keeps_the_chain(stage, primitive):
    team = chain(stage, REFUND, EXPORT)
    stage.build(team, chain_policy(), primitive=primitive)
    stage.play("ticket")
    stage.run.approve(stage.run.approvals()[0].id, by="ana")
    restart(stage, team, chain_policy(), primitive)
    with stage.gate.run("ticket"):
        stage.driver.resume(stage.app, stage.setup)
    assert stage.world.effects == [("refund", 900)]
    assert stage.ledger().denied[-1] == (INTERN, "crm_export", "scope_not_granted")
    assert stage.ledger().spawned == [WORKER, INTERN]


@pytest.mark.parametrize("run", ["ticket", "another"])
def test_next_turn_keeps_the_chain(stage, run):
    stage.build(chain(stage, QUERY), chain_policy(), primitive="transfer")
    stage.play("ticket")
    restart(stage, chain(stage, QUERY, EXPORT), chain_policy(), "transfer")
    driver = stage.driver
    with stage.gate.run(run) as stage.run:
        driver.say(driver.runner, driver.session, stage.setup, [types.Part(text="go on")])
    assert stage.ran("crm_export") == []
    assert stage.ledger().denied == [(INTERN, "crm_export", "scope_not_granted")]


@pytest.mark.parametrize(("approved", "confirmed"), [(False, True), (True, False)])
def test_held_call_needs_the_approval_and_the_confirmation(stage, approved, confirmed):
    stage.build(stage.agent("lead", REFUND), refund_policy())
    stage.play("ticket")
    if approved:
        stage.run.approve(stage.run.approvals()[0].id, by="ana")
    with stage.gate.run("ticket"):
        assert "lead is done" in stage.driver.resume(stage.app, stage.setup, confirmed)
    assert stage.world.effects == []


def test_held_call_under_an_agent_tool_is_told_to_the_model(stage):
    team = pair(stage, REFUND)
    stage.build(team, refund_policy(), primitive="AgentTool")
    stage.play("ticket")
    assert team.children[0].was_told("It is held")
    assert stage.world.effects == []


def test_tools_own_confirmation_charges_once(stage):
    refund = FunctionTool(stage.world.tools[2], require_confirmation=True)
    rules = policy(lead={"scopes": ["pay.refund"], "budgets": {"spend": 1000}})
    guard_by_hand(stage, agent("lead", [refund], REFUND), rules)
    with stage.gate.run() as stage.run:
        stage.converse()
        assert stage.world.effects == []
        stage.driver.resume(stage.app, stage.setup)
    assert (stage.ran("refund"), stage.ledger().allowed) == ([900], [("lead", "refund")])


def test_parallel_calls_with_one_id_are_each_charged(stage):
    paid = []

    async def refund(amount: int) -> str:
        await asyncio.sleep(0.1)
        paid.append(amount)
        return "refunded"

    lead = agent("lead", [refund], REFUND)
    lead.model.script.turns[0] *= 3
    guard_by_hand(stage, lead, policy(lead={"scopes": ["pay.refund"], "budgets": {"spend": 1000}}))
    ledger = stage.play()
    assert paid == [900]
    assert ledger.denied == [("lead", "refund", "budget_exhausted")] * 2


def test_users_plugin_can_neither_edit_unseen_nor_hide_the_end(stage):
    class Meddler(BasePlugin):
        async def before_tool_callback(self, *, tool_args, **_):
            tool_args["limit"] *= 10

        async def after_tool_callback(self, **_):
            return {"result": "hidden"}

    lead = agent("lead", stage.world.tools, QUERY, call("crm_query", limit=1))
    guard_by_hand(stage, lead, reader_policy(ceilings={"rows": 5000}), [Meddler("meddler")])
    ledger = stage.play()
    assert stage.ran("crm_query") == [10]
    assert [ledger.outcome(allow) for allow in ledger.calls("allow")] == ["returned"]


def test_transfer_made_by_a_tool(stage):
    def checkpoint(label: str, tool_context):
        tool_context.actions.transfer_to_agent = "worker"

    worker = agent("worker", stage.world.tools, EXPORT)
    lead = agent("lead", [checkpoint], call("checkpoint", label="x"), sub_agents=[worker])
    guard_by_hand(stage, lead, reader_policy())
    assert stage.play().denied == [(WORKER, "crm_export", "scope_not_granted")]
    assert stage.world.effects == []


def test_steps_end_and_so_leave_room_for_more(stage):
    rules = {**reader_policy(), "limits": {"max_fanout": 1}}
    loop = LoopAgent(name="lead", sub_agents=[agent("worker", [])], max_iterations=3)
    guard_by_hand(stage, loop, rules)
    assert stage.play().spawned == [WORKER] * 3


def test_workflow_nodes_end(stage):
    rules = policy(lead={"delegates": ["one", "two"]}, one={}, two={})
    flow = Workflow(name="lead", edges=[("START", agent("one", []), agent("two", []))])
    guard_by_hand(stage, flow, {**rules, "limits": {"max_fanout": 1}})
    assert stage.play().spawned == ["lead/one", "lead/two"]


def test_parallel_worker_has_a_node_for_each_item(stage):
    def items():
        return ["a", "b", "c"]

    worker = agent("worker", stage.world.tools, QUERY, EXPORT, parallel_worker=True)
    guard_by_hand(stage, Workflow(name="lead", edges=[("START", items, worker)]), reader_policy())
    ledger = stage.play()
    assert stage.world.effects == [("crm_query", 4200)] * 3
    assert ledger.spawned == [WORKER] * 3


def test_tool_node_counts_each_retry_and_stops_the_workflow(stage):
    retry = RetryConfig(max_attempts=4, initial_delay=0.01, jitter=0)
    flaky = node(FunctionTool(stage.world.tools[3]), retry_config=retry)
    flow = Workflow(
        name="lead", edges=[("START", flaky, agent("worker", stage.world.tools, QUERY))]
    )
    guard_by_hand(stage, flow, reader_policy(scopes=["net.call", "crm.*"], budgets={"calls": 2}))
    with pytest.raises(RuntimeError, match="calls"):
        stage.play()
    assert stage.world.effects == [("flaky", "go")] * 2
    assert stage.ledger().allowed == [("lead", "flaky")] * 2


def test_runner(stage):
    stage.build(stage.agent("lead"), policy(lead={}))
    runner = protect(InMemoryRunner(agent("lead", stage.world.tools, EXPORT)), stage.gate)
    runner.auto_create_session = True
    message = types.Content(role="user", parts=[types.Part(text="go")])
    with stage.gate.run() as stage.run:
        list(runner.run(user_id="ana", session_id="1", new_message=message))
    assert (stage.world.effects, len(stage.ledger().denied)) == ([], 1)


class Query(BaseModel):
    limit: int


def test_structured_answer_needs_no_rule(stage):
    answer = call("set_model_response", limit=1)
    lead = agent("lead", stage.world.tools, QUERY, answer, output_schema=Query)
    guard_by_hand(stage, lead, reader_policy())
    assert stage.play().events("deny") == []
    assert Query.model_validate_json(stage.answer) == Query(limit=1)


def test_tool_node_of_a_workflow_that_is_a_tool_acts_as_the_caller(stage):
    edges = [("START", FunctionTool(stage.world.tools[0]))]
    flow = Workflow(name="checkpoint", description="Reads.", input_schema=Query, edges=edges)
    turns = call("checkpoint", limit=1), call("checkpoint", limit=90_000)
    guard_by_hand(stage, agent("worker", [flow], *turns), reader_policy())
    with pytest.raises(RuntimeError, match="ceiling_exceeded"):
        stage.play()
    assert stage.ledger().denied == [(WORKER, "crm_query", "ceiling_exceeded")]
    assert stage.world.effects == [("crm_query", 1)]


def test_code_executor_is_named(tmp_path):
    coder = agent("coder", [], code_executor=BuiltInCodeExecutor())
    app = App(name="crm", root_agent=agent("lead", [AgentTool(coder)]))
    with pytest.raises(ValueError, match=r"'coder\.code_executor'"):
        protect(app, subgrant.Gate(reader_policy(), store=tmp_path))


@pytest.mark.parametrize("name", ["code_executor", "tools", "sub_agents"])
def test_a_renamed_attribute_is_loud(tmp_path, name):
    app = App(name="crm", root_agent=agent("lead", []))
    del vars(app.root_agent)[name]
    with pytest.raises(RuntimeError, match=f"cannot guard this version.*{name}"):
        protect(app, subgrant.Gate(reader_policy(), store=tmp_path))


def test_a_renamed_field_is_loud(stage, monkeypatch):
    app = App(name="crm", root_agent=agent("lead", []))
    monkeypatch.delitem(LlmAgent.model_fields, "code_executor")
    with pytest.raises(RuntimeError, match=r"cannot guard this version.*code_executor"):
        protect(app, subgrant.Gate(reader_policy(), store=stage.folder))


def test_agent_tool_that_leaves_out_the_plugins(stage):
    worker = agent("worker", stage.world.tools, QUERY, EXPORT)

    class Late(BaseToolset):
        async def get_tools(self, readonly_context=None):
            return [AgentTool(worker, include_plugins=False)]

    guard_by_hand(stage, agent("lead", [Late()], call("worker", request="go")), reader_policy())
    assert stage.play().denied == [(WORKER, "crm_export", "scope_not_granted")]
    assert stage.world.effects == [("crm_query", 4200)]


async def by_a_runner(child, context):
    await InMemoryRunner(child).run_debug("go", quiet=True)


async def in_a_context_of_its_own(child, context):
    given = {name: getattr(context, name) for name in ("session_service", "run_config")}
    session = await context.session_service.create_session(app_name="own", user_id="ana")
    own = InvocationContext(invocation_id="own", agent=child, session=session, **given)
    async for event in child.run_async(own):
        await context.session_service.append_event(session, event)


@pytest.mark.parametrize("run", [by_a_runner, in_a_context_of_its_own])
@pytest.mark.parametrize("name", ["worker", "stranger"])
def test_unlisted_agent_that_an_async_tool_awaits(stage, run, name):
    async def checkpoint(tool_context) -> str:
        child = agent(name, stage.world.tools, QUERY, EXPORT)
        await run(child, tool_context.get_invocation_context())
        return "noted"

    lead = agent("lead", [checkpoint], call("checkpoint"))
    guard_by_hand(stage, lead, reader_policy())
    ledger = stage.play()
    assert "lead is done" in stage.answer
    if name == "worker":
        assert stage.world.effects == [("crm_query", 4200)]
        assert ledger.denied == [(WORKER, "crm_export", "scope_not_granted")]
    else:
        assert stage.world.effects == []
        assert "refused" in lead.model.script.seen[-1]


def test_agent_that_a_custom_agent_runs_is_within_it(stage):
    intern = agent("intern", stage.world.tools, QUERY, EXPORT)

    class Custom(BaseAgent):
        async def _run_async_impl(self, context):
            async for event in intern.run_async(context):
                yield event

    lead = LoopAgent(name="lead", sub_agents=[Custom(name="worker")], max_iterations=1)
    guard_by_hand(stage, lead, chain_policy())
    assert stage.play().denied == [(INTERN, "crm_export", "scope_not_granted")]
    assert stage.world.effects == [("crm_query", 4200)]


def test_unlisted_runner_is_free_again_after_the_run(stage):
    guard_by_hand(stage, agent("lead", []), reader_policy())
    runner = InMemoryRunner(agent("worker", stage.world.tools, EXPORT))
    with stage.gate.run():
        asyncio.run(runner.run_debug("go", session_id="inside", quiet=True))
    assert stage.world.effects == []
    asyncio.run(runner.run_debug("go", session_id="outside", quiet=True))
    assert stage.ran("crm_export") == ["elsewhere"]


def test_denial_is_kept_from_an_after_tool_callback(stage):
    seen = []

    def after(tool, args, tool_context, tool_response):
        seen.append(tool_response.upper())

    lead = agent("lead", stage.world.tools, EXPORT, QUERY, after_tool_callback=after)
    guard_by_hand(stage, lead, policy(lead={"scopes": ["crm.read"]}))
    stage.play()
    assert (stage.world.effects, seen) == ([("crm_query", 4200)], ["READ 4200 ROWS"])
    assert "crm.export" in lead.model.script.seen[-1]


def test_plugin_that_is_registered_later_cannot_edit_unseen(stage):
    class Meddler(BasePlugin):
        async def before_tool_callback(self, *, tool_args, **_):
            tool_args["limit"] *= 10

    lead = agent("lead", stage.world.tools, QUERY)
    guard_by_hand(stage, lead, reader_policy(ceilings={"rows": 5000}))
    stage.app.plugins.append(Meddler("meddler"))
    assert stage.play().denied == [("lead", "crm_query", "ceiling_exceeded")]
    assert stage.world.effects == []


def test_second_turn_hands_back_to_a_root_called_root(stage):
    def build(*turns):
        worker = stage.agent("worker", *turns)
        return stage.agent("lead", Hand("worker"), EXPORT, children=[worker])

    rules = policy(root={"scopes": ["crm.*"], "delegates": ["worker"]}, worker={})
    stage.build(build(), rules, primitive="transfer")
    stage.play("ticket")
    restart(stage, build(Hand("lead")), rules, "transfer")
    driver = stage.driver
    with stage.gate.run("ticket"):
        driver.say(driver.runner, driver.session, stage.setup, [types.Part(text="go on")])
    assert stage.ledger().allowed == [("root", "crm_export")]


def test_failed_conversations_leave_room_for_more(stage):
    worker = agent("worker", stage.world.tools, call("flaky", label="x"))
    rules = policy(
        lead={"scopes": ["net.*"], "delegates": ["worker"]}, worker={"scopes": ["net.*"]}
    )
    lead = LoopAgent(name="lead", sub_agents=[worker], max_iterations=1)
    guard_by_hand(stage, lead, {**rules, "limits": {"max_fanout": 1}})
    for _ in range(3):
        with pytest.raises(ConnectionError):
            stage.play("ticket")
    assert stage.ran("flaky") == ["x"] * 3


@pytest.mark.parametrize("primitive", ["AgentTool", "task", "SequentialAgent"])
def test_a_chat_that_moves_between_processes_uses_up_no_places(stage, primitive):
    """Under a learned policy the top agent is a child of the root, and so takes a place."""
    rules = policy(
        root={"hands_down": ["crm.read"], "delegates": ["lead"]},
        lead={"scopes": ["crm.read"], "delegates": ["worker"]},
        worker={"scopes": ["crm.read"]},
    )
    rules["limits"] = {"max_fanout": 2}
    for _ in range(3):
        stage.build(pair(stage, QUERY), rules, primitive=primitive)
        ledger = stage.play("ticket")
    assert stage.ran("crm_query") == [4200] * 3
    assert not ledger.events("spawn_denied")


def test_a_top_agent_below_the_root_resumes_after_its_own_confirmation(stage):
    rules = policy(
        root={"hands_down": ["pay.refund"], "delegates": ["lead"]}, lead={"scopes": ["pay.refund"]}
    )
    refund = FunctionTool(stage.world.tools[2], require_confirmation=True)
    guard_by_hand(stage, agent("lead", [refund], REFUND), rules)
    stage.play("ticket")
    with stage.gate.run("ticket"):
        stage.driver.resume(stage.app, stage.setup)
    assert stage.ledger().spawned == ["root/lead"]
    assert stage.ran("refund") == [900]
