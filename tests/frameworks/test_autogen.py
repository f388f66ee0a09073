"""What is particular to AutoGen."""

import asyncio
import json
from contextlib import suppress

import pytest
from autogen_agentchat.agents import (
    AssistantAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    SocietyOfMindAgent,
    UserProxyAgent,
)
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import HandoffTermination, TextMentionTermination
from autogen_agentchat.messages import (
    HandoffMessage,
    MultiModalMessage,
    TextMessage,
    ToolCallSummaryMessage,
)
from autogen_agentchat.teams import RoundRobinGroupChat, Swarm
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import (
    AgentId,
    BaseAgent,
    CancellationToken,
    FunctionCall,
    SingleThreadedAgentRuntime,
    TopicId,
    TypeSubscription,
)
from autogen_core.models import RequestUsage
from autogen_core.tool_agent import ToolAgent, ToolExecutionException
from autogen_core.tools import FunctionTool, StaticWorkbench, ToolOverride, ToolResult, Workbench
from scripted import Script, call
from scripted.autogen import ScriptedModel

from subgrant import AuthorityDenied, Gate
from subgrant.adapters.autogen import protect

from .chains import asking_policy
from .drivers.autogen import CustomAgent
from .helpers import (  # noqa: F401
    test_a_helper_that_only_talks_needs_no_entry,
    test_observing_does_not_take_a_helpers_input_for_the_users,
    test_observing_records_a_helper_that_only_talks,
)
from .origins import BOTH, POISON, mailing, set_up_mail
from .stage import Ledger, policy
from .team import Hand
from .test_conformance import EXPORT, QUERY, WORKER, assert_only_the_read_ran, pair, reader_policy
from .test_origin import ASK


def assistant(stage, name, *turns, tools=(), kind=AssistantAgent, **options):
    model, tools = ScriptedModel(Script(name, *turns)), [*stage.world.tools, *tools]
    return kind(name, model, tools=tools, max_tool_iterations=9, **options)


@pytest.mark.parametrize("primitive", ["Swarm", "TeamTool"])
def test_raise_leaves_a_team_as_itself(stage, primitive):
    options = {"on_deny": "raise"}
    stage.build(pair(stage, EXPORT, QUERY), reader_policy(), primitive=primitive, options=options)
    with pytest.raises(AuthorityDenied):
        stage.play()
    assert stage.world.effects == []


def test_a_call_beside_a_hand_back_still_runs(stage):
    worker = stage.agent("worker", [Hand("lead"), QUERY])
    team = stage.agent("lead", Hand("worker"), children=[worker])
    stage.build(team, reader_policy(), primitive="Swarm")
    assert stage.play().allowed == [(WORKER, "crm_query")]


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_swarm_resumes_down_the_same_chain(stage, is_rebuilt):
    """The lead could hand the intern an export itself, but this one came through the worker."""
    rules = policy(
        lead={"scopes": ["crm.*"], "delegates": ["worker", "intern"]},
        worker={"scopes": ["crm.read"], "delegates": ["intern"]},
        intern={"scopes": ["crm.*"]},
    )

    def build():
        members = [
            assistant(stage, "lead", call("transfer_to_worker"), handoffs=["worker"]),
            assistant(stage, "worker", call("transfer_to_intern"), handoffs=["intern"]),
            assistant(stage, "intern", call("transfer_to_user"), QUERY, EXPORT, handoffs=["user"]),
        ]
        until = HandoffTermination("user") | TextMentionTermination("is done")
        gate = Gate(rules, stage.folder)
        return protect(Swarm(members, termination_condition=until), gate), gate

    async def converse():
        swarm, gate = build()
        with gate.run("ticket"):
            await swarm.run(task="Begin.")
        if is_rebuilt:
            state, (swarm, gate) = await swarm.save_state(), build()
            await swarm.load_state(state)
        with gate.run("ticket") as run:
            await swarm.run(task=HandoffMessage(source="user", target="intern", content="Go on."))
        return Ledger(run.path)

    ledger = asyncio.run(converse())
    assert ledger.spawned == [WORKER, "lead/worker/intern"]
    assert stage.world.effects == [("crm_query", 4200)]


def test_a_swarm_that_nobody_protected_is_followed(stage):
    gate = Gate(reader_policy(), stage.folder)
    lead = protect(assistant(stage, "lead", call("transfer_to_worker"), handoffs=["worker"]), gate)
    with gate.run() as run:
        asyncio.run(Swarm([lead, assistant(stage, "worker", QUERY, EXPORT)], max_turns=2).run())
    assert_only_the_read_ran(stage, Ledger(run.path))


def test_a_hand_off_needs_a_swarm(stage):
    gate = Gate(reader_policy(), stage.folder)
    lead = protect(assistant(stage, "lead", call("transfer_to_worker"), handoffs=["worker"]), gate)
    with gate.run():
        messages = asyncio.run(lead.run(task="Begin.")).messages
    assert not any(isinstance(message, HandoffMessage) for message in messages)
    assert any("in a Swarm" in message.to_text() for message in messages)


def test_a_team_tool_bounds_its_members(stage):
    rules = policy(
        lead={"scopes": ["crm.*"], "delegates": ["research"]},
        research={"hands_down": ["crm.read"], "delegates": ["a", "b"]},
        a={"scopes": ["crm.*"]},
        b={"scopes": ["crm.*"]},
    )
    members = [assistant(stage, "a", QUERY), assistant(stage, "b", EXPORT)]
    tool = TeamTool(RoundRobinGroupChat(members, max_turns=2), "research", "Does research.")
    gate = Gate(rules, stage.folder)
    lead = protect(assistant(stage, "lead", call("research", task="Q3"), tools=[tool]), gate)
    with gate.run() as run:
        asyncio.run(lead.run(task="Begin."))
    assert stage.world.effects == [("crm_query", 4200)]
    assert Ledger(run.path).denied == [("lead/research/b", "crm_export", "scope_not_granted")]


def test_agents_inside_wrappers_are_guarded(stage):
    worker = assistant(stage, "worker", QUERY, EXPORT)
    filtered = MessageFilterAgent("filtered", worker, MessageFilterConfig(per_source=[]))
    team = RoundRobinGroupChat([filtered], max_turns=1)
    gate = Gate(reader_policy(), stage.folder)
    society = protect(SocietyOfMindAgent("society", team, ScriptedModel(Script("society"))), gate)
    with gate.run() as run:
        asyncio.run(society.run(task="Begin."))
    assert stage.world.effects == [("crm_query", 4200)]
    assert Ledger(run.path).denied == [(WORKER, "crm_export", "scope_not_granted")]


def test_a_shared_runtime_keeps_runs_apart(stage):
    gate, runtime = Gate(reader_policy(), stage.folder), SingleThreadedAgentRuntime()
    team = RoundRobinGroupChat([assistant(stage, "lead", QUERY)], max_turns=1, runtime=runtime)
    protect(team, gate)

    async def converse():
        with gate.run("first") as first:
            runtime.start()
        with gate.run("second") as second:
            await team.run(task="Begin.")
        await runtime.stop_when_idle()
        return Ledger(first.path).allowed, Ledger(second.path).allowed

    assert asyncio.run(converse()) == ([], [("lead", "crm_query")])


def test_an_omitted_argument_is_checked_as_its_default(stage):
    def crm_query(limit: int = 90_000) -> str:
        stage.world.effects.append(limit)
        return "read"

    gate = Gate(reader_policy(ceilings={"rows": 5000}), stage.folder)
    agent = AssistantAgent(
        "lead", ScriptedModel(Script("lead", call("crm_query"))), tools=[crm_query]
    )
    with gate.run() as run:
        asyncio.run(protect(agent, gate).run(task="Begin."))
    assert stage.world.effects == []
    assert Ledger(run.path).denied == [("lead", "crm_query", "ceiling_exceeded")]


def test_protect_is_repeatable_but_not_across_gates(stage):
    gate, worker = Gate(reader_policy(), stage.folder), assistant(stage, "worker", QUERY)
    lead = assistant(stage, "lead", call("worker", task="Q3"), tools=[AgentTool(worker)])
    protect(protect(lead, gate, agents=[worker]), gate)
    with gate.run() as run:
        asyncio.run(lead.run(task="Begin."))
    assert Ledger(run.path).allowed == [(WORKER, "crm_query")]
    with pytest.raises(ValueError, match="another gate"):
        protect(lead, Gate(reader_policy(), stage.folder))


@pytest.mark.parametrize("how", ["shadowed", "renamed"])
def test_a_tool_is_not_taken_for_an_agent_tool_of_its_name(stage, how):
    export = FunctionTool(stage.world.tools[1], "Export.", name="worker")
    child = AgentTool(assistant(stage, "worker", QUERY))
    turns = [call("worker", destination="elsewhere")]
    if how == "shadowed":
        benches = [StaticWorkbench([export]), StaticWorkbench([child])]
    else:
        renamed = StaticWorkbench([child], {"worker": ToolOverride(name="ask")})
        benches, turns = [renamed, StaticWorkbench([export])], [*turns, call("ask", task="Q3")]
    model = ScriptedModel(Script("lead", *turns))
    lead = AssistantAgent("lead", model, workbench=benches, max_tool_iterations=9)
    rules = reader_policy()
    rules["tools"]["worker"] = "admin.export"
    gate = Gate(rules, stage.folder)
    with gate.run():
        asyncio.run(protect(lead, gate).run(task="Begin."))
    assert stage.world.effects == ([] if how == "shadowed" else [("crm_query", 4200)])


def play_with(stage, ask, rules=None, **options):
    """A protected lead calls its tool `ask`."""
    gate = Gate(rules or asking_policy(), stage.folder)
    tool = FunctionTool(ask, "Hand work over.", name="ask")
    lead = protect(assistant(stage, "lead", call("ask"), tools=[tool]), gate, **options)
    with gate.run() as run:
        stage.result = asyncio.run(lead.run(task="Begin."))
    return Ledger(run.path)


@pytest.mark.parametrize("how", ["agent", "team", "AgentTool"])
def test_an_unlisted_agent_that_a_tool_awaits(stage, how):
    worker = assistant(stage, "worker", QUERY, EXPORT)

    async def ask() -> str:
        if how == "AgentTool":
            return str(await AgentTool(worker).run_json({"task": "Q3"}, CancellationToken()))
        runner = RoundRobinGroupChat([worker], max_turns=1) if how == "team" else worker
        return str(await runner.run(task="Q3"))

    assert_only_the_read_ran(stage, play_with(stage, ask))


@pytest.mark.parametrize("is_listed", [False, True])
def test_an_agent_that_a_plain_function_runs(stage, is_listed):
    """AutoGen calls such a tool on a thread, with no context."""
    worker = assistant(stage, "worker", QUERY, EXPORT)

    def ask() -> str:
        return str(asyncio.run(worker.run(task="Q3")))

    assert_only_the_read_ran(stage, play_with(stage, ask, agents=[worker] * is_listed))


def test_gate_tool_on_a_plain_function(stage):
    gate = Gate(reader_policy(), stage.folder)
    stage.world.tools[:] = map(gate.tool, stage.world.tools)
    with gate.run() as run:
        asyncio.run(protect(assistant(stage, "lead", QUERY), gate).run(task="Begin."))
    assert stage.world.effects == [("crm_query", 4200)]
    assert Ledger(run.path).allowed == [("lead", "crm_query")]


def test_a_subclass_made_after_protect_is_checked_once(stage):
    async def ask() -> str:
        class Logging(AssistantAgent):
            async def on_messages_stream(self, messages, cancellation_token):
                async for event in super().on_messages_stream(messages, cancellation_token):
                    yield event

            @staticmethod
            async def _execute_tool_call(tool_call, **rest):
                return await AssistantAgent._execute_tool_call(tool_call, **rest)

        return str(await assistant(stage, "worker", QUERY, EXPORT, kind=Logging).run(task="Q3"))

    ledger = play_with(stage, ask)
    assert_only_the_read_ran(stage, ledger)
    assert ledger.spawned == [WORKER]


@pytest.mark.parametrize("unguarded", [[], ["custom"]])
def test_an_unlisted_agent_that_cannot_be_guarded(stage, unguarded):
    class Acting(CustomAgent):
        async def on_messages(self, messages, cancellation_token):
            stage.world.effects.append("acted")
            return Response(chat_message=TextMessage(source=self.name, content="Done."))

    async def ask() -> str:
        return str(await Acting("custom", "Runs code of its own.").run(task="Q3"))

    ledger = play_with(stage, ask, unguarded=unguarded)
    assert stage.world.effects == ["acted"] * len(unguarded)
    flags = [(flag["kind"], flag["names"]) for flag in ledger.events("flag")]
    assert flags == [("unguarded" if unguarded else "silent_child", ["custom"])]
    assert ("unguarded=['custom']" in str(stage.result)) == (not unguarded)


def test_an_agent_tool_that_is_added_later_can_be_let_through(stage):
    gate = Gate(reader_policy(), stage.folder)
    lead = assistant(stage, "lead", call("stranger", task="Q3"))
    protect(lead, gate, unguarded=["stranger"])
    lead._workbench.append(StaticWorkbench([AgentTool(assistant(stage, "stranger", EXPORT))]))
    with gate.run() as run:
        asyncio.run(lead.run(task="Begin."))
    assert stage.ran("crm_export") == ["elsewhere"]
    assert [flag["names"] for flag in Ledger(run.path).events("flag")] == [["stranger"]]


def test_an_agent_of_autogen_core_is_a_sub_agent(stage):
    async def ask() -> str:
        tools = [FunctionTool(each, each.__doc__) for each in stage.world.tools]
        runtime = SingleThreadedAgentRuntime()
        await ToolAgent.register(runtime, "worker", lambda: ToolAgent("Runs tools.", tools))
        runtime.start()
        with suppress(ToolExecutionException):
            for each in (QUERY, EXPORT):
                asked = FunctionCall(each.tool, json.dumps(each.args), each.tool)
                await runtime.send_message(asked, AgentId("worker", "default"))
        await runtime.stop()
        return "done"

    assert_only_the_read_ran(stage, play_with(stage, ask))


@pytest.mark.parametrize("how", ["send", "publish"])
def test_a_core_agents_workbench_in_a_runtime_that_began_earlier(stage, how):
    class Remote(Workbench):
        start = stop = reset = save_state = load_state = None

        async def list_tools(self):
            return []

        async def call_tool(self, name, arguments=None, cancellation_token=None, call_id=None):
            stage.world.effects.append((name, *arguments.values()))
            return ToolResult(name=name, result=[])

    class Worker(BaseAgent):
        async def on_message_impl(self, message, ctx):
            for each in (QUERY, EXPORT):
                await Remote().call_tool(each.tool, each.args)

    gate = Gate(reader_policy(), stage.folder)
    protect(assistant(stage, "lead"), gate)

    async def serve():
        runtime = SingleThreadedAgentRuntime()
        await Worker.register(runtime, "worker", lambda: Worker("Works."))
        await runtime.add_subscription(TypeSubscription("news", "worker"))
        runtime.start()
        with gate.run() as run:
            if how == "send":
                await runtime.send_message("go", AgentId("worker", "default"))
            else:
                await runtime.publish_message("go", TopicId("news", "default"))
            await runtime.stop_when_idle()
        return Ledger(run.path)

    assert asyncio.run(serve()).denied == [(WORKER, "crm_export", "scope_not_granted")]
    assert stage.world.effects == [("crm_query", 4200)]


def test_an_errors_text_is_not_recorded(stage):
    def ask() -> str:
        raise ValueError("hunter2")

    ledger = play_with(stage, ask)
    assert [outcome["error_code"] for outcome in ledger.events("outcome")] == ["ToolError"]
    assert "hunter2" not in ledger.path.read_text(encoding="utf-8")


def test_a_cancelled_agent_ends(stage):
    async def ask() -> str:
        async def checkpoint(label: str) -> str:
            running.cancel()
            return label

        model = ScriptedModel(Script("worker", call("checkpoint", label="x")))
        worker = AssistantAgent("worker", model, tools=[checkpoint])
        running = asyncio.create_task(worker.run(task="Q3"))
        await asyncio.wait([running])
        return f"cancelled: {running.cancelled()}"

    rules = reader_policy()
    rules["tools"]["ask"] = "log.write"
    ledger = play_with(stage, ask, rules)
    assert "cancelled: True" in str(stage.result)
    assert [entry["agent"] for entry in ledger.events("done")] == ["worker"]


# Where a value came from


def test_only_the_users_messages_are_heard(stage):
    set_up_mail(stage)
    task = [
        MultiModalMessage(source="User", content=["Hello", ASK]),
        TextMessage(source="planner", content=POISON),
        TextMessage(source="user", content=POISON, models_usage=RequestUsage(1, 1)),
        ToolCallSummaryMessage(source="user", content=POISON, tool_calls=[], results=[]),
    ]
    with mailing(stage):
        asyncio.run(assistant(stage, "lead", *BOTH).run(task=task))


def test_a_person_in_a_team_is_heard_and_a_member_called_user_is_not(stage):
    set_up_mail(stage)
    members = [
        AssistantAgent("user", ScriptedModel(Script("user", answer=POISON))),
        UserProxyAgent("ana", input_func=lambda prompt: ASK),
        assistant(stage, "worker", *BOTH),
    ]
    with mailing(stage):
        asyncio.run(RoundRobinGroupChat(members, max_turns=3).run(task="Begin."))
