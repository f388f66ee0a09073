"""What is particular to the OpenAI Agents SDK: handoffs, saved state, MCP tools and hooks."""

import asyncio

import pytest
from agents import AgentHooks, Runner, WebSearchTool, function_tool, handoff
from agents.mcp import MCPServer
from agents.testing import ScriptedModel, assistant_message, function_call
from mcp.types import CallToolResult, Tool
from scripted import call

import subgrant
from subgrant.adapters.openai_agents import protect

from .chains import INTERN, REFUND, chain, chain_policy
from .stage import policy
from .test_conformance import (
    CHECKPOINT,
    EXPORT,
    QUERY,
    WORKER,
    pair,
    reader_policy,
    refund_policy,
)


def guard_by_hand(stage, team, rules, change, **setup):
    stage.build(team, None, **setup)
    change(stage.app)
    stage.gate = subgrant.Gate(rules, store=stage.folder)
    protect(stage.app, stage.gate)


@pytest.mark.parametrize("primitive", ["handoff", "as_tool"])
def test_resume_after_a_restart_keeps_the_chain(stage, primitive):
    team = chain(stage, REFUND, EXPORT)
    stage.build(team, chain_policy(), primitive=primitive)
    stage.play("ticket")
    stage.run.approve(stage.run.approvals()[0].id, by="ana")
    stage.build(team, chain_policy(), primitive=primitive)
    with stage.gate.run("ticket"):
        stage.driver.resume(stage.app, stage.setup)
    assert stage.world.effects == [("refund", 900)]
    assert stage.ledger().denied[-1] == (INTERN, "crm_export", "scope_not_granted")
    assert stage.ledger().spawned == [WORKER, INTERN]


def test_approving_the_state_alone_approves_nothing(stage):
    team = stage.agent("lead", REFUND)
    stage.build(team, refund_policy())
    with stage.gate.run("ticket"):
        stage.converse()
        stage.driver.resume(stage.app, stage.setup)
    assert stage.world.effects == []
    assert team.was_told("held")


def test_next_turn_with_the_last_agent_keeps_the_chain(stage):
    stage.build(chain(stage, EXPORT), chain_policy(), primitive="handoff")
    with stage.gate.run() as stage.run:
        stage.converse()
        Runner.run_sync(stage.driver.result.last_agent, "and again")
    assert stage.world.effects == []
    assert stage.ledger().denied == [(INTERN, "crm_export", "scope_not_granted")] * 2


def test_conversations_in_one_run_keep_their_own_chains(stage):
    """While the worker's intern is in mid-call, the lead hands another conversation to it."""
    stage.build(chain(stage, CHECKPOINT, EXPORT), chain_policy(), primitive="handoff")
    intern = stage.app.handoffs[0]._agent_ref().handoffs[0]._agent_ref()
    direct = ScriptedModel([[function_call("transfer_to_intern", {}, call_id="direct")]])
    other = stage.app.clone(model=direct, handoffs=[intern])

    def interleave(_):
        stage.world.at_checkpoint = lambda _: None
        with stage.gate.acting_as(stage.run.root):
            asyncio.run(Runner.run(other, "go"))

    stage.world.at_checkpoint = interleave
    ledger = stage.play()
    assert ("lead/intern", "crm_export") in ledger.allowed
    assert ledger.denied == [(INTERN, "crm_export", "scope_not_granted")]
    assert stage.ran("crm_export") == ["elsewhere"]


def test_refused_handoff_does_not_call_on_handoff(stage):
    called = []

    def change(lead):
        lead.handoffs = [handoff(lead.handoffs[0], on_handoff=called.append)]

    rules = reader_policy(delegates=[])
    guard_by_hand(stage, pair(stage, QUERY), rules, change, primitive="handoff")
    assert stage.play().events("spawn_denied")
    assert (called, stage.world.effects) == ([], [])


def test_handoff_added_later(stage):
    stage.build(pair(stage, EXPORT), reader_policy(), primitive="handoff", late_children=True)
    assert stage.play().denied == [(WORKER, "crm_export", "scope_not_granted")]
    assert stage.world.effects == []


def test_clone_under_another_name(stage):
    stage.build(stage.agent("lead", EXPORT), reader_policy())
    stage.app = stage.app.clone(name="worker")
    assert stage.play().denied == [(WORKER, "crm_export", "scope_not_granted")]
    assert stage.world.effects == []


def test_hosted_tool_added_later_stops_the_run(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    stage.app = stage.app.clone(tools=[WebSearchTool()])
    with pytest.raises(ValueError, match="cannot guard 'web_search'"):
        stage.play()


def test_mcp_tools(stage):
    class Server(MCPServer):
        name = "crm"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *_):
            names = ("crm_query", "crm_export")
            return [Tool(name=name, input_schema={"type": "object"}) for name in names]

        async def call_tool(self, name, arguments, *_, **__):
            stage.world.effects.append(name)
            return CallToolResult(content=[])

    def change(lead):
        lead.tools, lead.mcp_servers = [], [Server()]

    team = stage.agent("lead", QUERY, EXPORT)
    guard_by_hand(stage, team, policy(lead={"scopes": ["crm.read"]}), change)
    assert stage.play().denied == [("lead", "crm_export", "scope_not_granted")]
    assert stage.world.effects == ["crm_query"]


def test_users_hooks_and_error_function_still_run(stage):
    seen = []

    class Hooks(AgentHooks):
        async def on_start(self, *_):
            seen.append("start")

        async def on_tool_end(self, context, agent, tool, result):
            seen.append(result)

    def change(lead):
        flaky = function_tool(stage.world.tools[3], failure_error_function=lambda _, e: str(e))
        lead.hooks, lead.tools = Hooks(), [flaky]

    team = stage.agent("lead", call("flaky", label="x"))
    guard_by_hand(stage, team, policy(lead={"scopes": ["net.call"]}), change)
    stage.play()
    assert seen == ["start", "the service is down"]


def test_call_that_might_be_held_is_decided_once(stage):
    rules = refund_policy()
    rules["agents"]["lead"]["budgets"] = {"spend": 100}
    stage.build(stage.agent("lead", call("refund", amount=60), call("refund", amount=61)), rules)
    ledger = stage.play()
    assert stage.ran("refund") == [60]
    assert ledger.allowed == [("lead", "refund")]
    assert ledger.denied == [("lead", "refund", "budget_exhausted")]


def test_tools_own_approval_is_kept(stage):
    async def always(*_):
        return True

    def change(lead):
        lead.tools[0].needs_approval = always

    guard_by_hand(stage, stage.agent("lead", call("refund", amount=5)), refund_policy(), change)
    stage.play()
    assert (len(stage.driver.result.interruptions), stage.world.effects) == (1, [])


@pytest.mark.parametrize("arguments", ['{"limit": 1', "[1]", '{"limit": 1, "limit": 9000}'])
def test_malformed_arguments(stage, arguments):
    stage.build(stage.agent("lead", QUERY), reader_policy(ceilings={"rows": 5000}))
    steps = [[function_call("crm_query", arguments, call_id="1")], [assistant_message("done")]]
    stage.app.model = ScriptedModel(steps)
    assert len(stage.play().denied) == 1
    assert stage.world.effects == []


def test_denial_of_a_tool_with_an_output_schema(stage):
    def change(lead):
        lead.tools[0].output_json_schema = {"type": "object", "properties": {}}

    team = stage.agent("lead", EXPORT)
    guard_by_hand(stage, team, policy(lead={"scopes": ["crm.read"]}), change)
    stage.play()
    assert (stage.world.effects, team.was_told("crm.export")) == ([], True)


def test_a_missing_private_name_is_loud(stage, monkeypatch):
    monkeypatch.delattr("agents.tool._DEFAULT_FAILURE_HANDLED_ATTR")
    with pytest.raises(RuntimeError, match="_DEFAULT_FAILURE_HANDLED_ATTR"):
        stage.build(stage.agent("lead"), reader_policy())
