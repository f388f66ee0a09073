"""What is particular to the OpenAI Agents SDK: handoffs, saved state, MCP tools and hooks."""

import asyncio

import pytest
from agents import (
    Agent,
    AgentHooks,
    ApplyPatchTool,
    Computer,
    ComputerTool,
    CustomTool,
    GuardrailFunctionOutput,
    LocalShellTool,
    Runner,
    ShellTool,
    WebSearchTool,
    function_tool,
    handoff,
    output_guardrail,
)
from agents.editor import ApplyPatchResult
from agents.mcp import MCPServer
from agents.realtime import RealtimeAgent, RealtimeRunner
from agents.realtime.testing import ScriptedRealtimeModel
from agents.sandbox.capabilities.tools import SandboxApplyPatchTool
from agents.testing import ScriptedModel, assistant_message, function_call, scripted_sandbox_session
from mcp.types import CallToolResult, Tool
from openai.types.responses import (
    ResponseApplyPatchToolCall,
    ResponseComputerToolCall,
    ResponseCustomToolCall,
    ResponseFunctionShellToolCall,
)
from openai.types.responses.response_output_item import LocalShellCall
from scripted import Script, call
from scripted.openai_agents import ScriptedModel as Scripted

import subgrant
from subgrant.adapters.openai_agents import protect

from .chains import INTERN, REFUND, chain, chain_policy
from .driver import Setup
from .helpers import (  # noqa: F401
    test_a_helper_that_only_talks_needs_no_entry,
    test_observing_records_a_helper_that_only_talks,
    test_observing_records_what_cannot_be_guarded_and_blocks_nothing,
)
from .stage import command, policy
from .team import Hand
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
    intern = stage.app.handoffs[0].handoffs[0]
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


def test_one_conversations_hand_back_leaves_anothers_agent_at_work(stage):
    def interleave(_):
        stage.world.at_checkpoint = lambda _: None
        with stage.gate.acting_as(stage.run.root):
            asyncio.run(Runner.run(stage.app, "go"))

    worker = stage.agent("worker", CHECKPOINT, QUERY, Hand("lead"))
    lead = stage.agent("lead", Hand("worker"), children=[worker])
    stage.build(lead, reader_policy(), primitive="handoff")
    stage.world.at_checkpoint = interleave
    ledger = stage.play()
    assert (stage.ran("crm_query"), ledger.denied) == ([4200, 4200], [])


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


def agent(stage, name, *turns, **options):
    options.setdefault("tools", [function_tool(each) for each in stage.world.tools])
    return Agent(name, model=Scripted(Script(name, *turns)), **options)


async def run_streamed(starting_agent, text):
    async for _ in Runner.run_streamed(starting_agent, text).stream_events():
        pass


@pytest.mark.parametrize("run", [Runner.run, run_streamed])
@pytest.mark.parametrize("name", ["worker", "stranger"])
def test_unlisted_agent_that_an_async_tool_awaits(stage, run, name):
    @function_tool(failure_error_function=None)
    async def checkpoint(label: str) -> str:
        await run(agent(stage, name, QUERY, EXPORT), "go")
        return "noted"

    team = stage.agent("lead", CHECKPOINT)
    guard_by_hand(stage, team, reader_policy(), lambda lead: setattr(lead, "tools", [checkpoint]))
    ledger = stage.play()
    if name == "worker":
        assert stage.world.effects == [("crm_query", 4200)]
        assert ledger.denied == [(WORKER, "crm_export", "scope_not_granted")]
    else:
        assert (stage.world.effects, team.was_told("refused")) == ([], True)


def test_one_agent_that_the_app_runs_several_times_at_once(stage):
    async def search_all():
        await asyncio.gather(*(Runner.run(searcher, "go") for _ in range(3)))

    stage.build(stage.agent("lead"), reader_policy(), options={"unguarded": ["web_search"]})
    searcher = agent(stage, "worker", CHECKPOINT, QUERY)
    searcher.tools.append(WebSearchTool())
    with stage.gate.run() as stage.run:
        asyncio.run(search_all())
    ledger = stage.ledger()
    assert (stage.ran("crm_query"), ledger.spawned) == ([4200] * 3, [WORKER] * 3)
    assert [flag["names"] for flag in ledger.events("flag")] == [["web_search"]] * 3


def test_unlisted_agent_with_a_hosted_tool_is_refused(stage):
    stage.build(stage.agent("lead"), reader_policy())
    with stage.gate.run(), pytest.raises(ValueError, match=r"unguarded=\['web_search'\]"):
        Runner.run_sync(agent(stage, "worker", tools=[WebSearchTool()]), "go")


def test_guardrails_agent_is_a_hand_off_from_whoever_has_control(stage):
    @output_guardrail
    async def review(*_):
        await Runner.run(agent(stage, "intern", EXPORT), "review this")
        return GuardrailFunctionOutput(None, False)

    def change(lead):
        lead.handoffs[0].output_guardrails.append(review)

    guard_by_hand(stage, pair(stage), chain_policy(), change, primitive="handoff")
    assert stage.play().denied == [(INTERN, "crm_export", "scope_not_granted")]
    assert stage.world.effects == []


def test_handoff_to_a_protected_agent_outside_a_run(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    Runner.run_sync(agent(stage, "any", call("transfer_to_lead"), handoffs=[stage.app]), "go")
    assert stage.world.effects == []
    assert "gate.run" in stage.app.model.script.seen[-1]


def test_clone_with_other_hooks_and_tools_is_still_protected(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    tools = [function_tool(stage.world.tools[0])]
    Runner.run_sync(stage.app.clone(hooks=AgentHooks(), tools=tools), "go")
    assert stage.world.effects == []


@pytest.mark.parametrize("run", ["ticket", "another"])
def test_second_turn_hands_back_to_a_root_called_root(stage, run):
    team = stage.agent("lead", EXPORT, children=[stage.agent("worker", Hand("lead"))])
    team.turns.append(Hand("worker"))
    rules = policy(root={"scopes": ["crm.*"], "delegates": ["worker"]}, worker={})
    stage.build(team, rules, primitive="handoff")
    lead, worker = stage.app, stage.app.handoffs[0]
    worker.model = Scripted(Script("worker"))
    stage.play("ticket")
    lead.model = Scripted(Script("lead", EXPORT))
    worker.model = Scripted(Script("worker", call("transfer_to_lead")))
    stage.gate = subgrant.Gate(rules, store=stage.store)
    protect(lead, stage.gate)
    with stage.gate.run(run) as stage.run:
        assert Runner.run_sync(worker, "and again").last_agent is lead
    assert stage.ran("crm_export") == ["elsewhere"] * 2
    assert not stage.ledger().events("spawn_denied")


def test_a_chat_that_goes_on_from_the_last_agent_is_learned(stage):
    """Each message is a `Runner.run` of its own, and the specialists hand back to the triage."""

    def chat(gate, *extra):
        triage, reader, sender = (agent(stage, name) for name in ("triage", "reader", "sender"))
        triage.handoffs = [reader, sender]
        reader.handoffs, sender.handoffs = [triage], [triage]
        back, on = call("transfer_to_triage"), call("transfer_to_sender")
        messages = [[call("transfer_to_reader")], [QUERY, *extra, back], [on], [EXPORT, back]]
        last = protect(triage, gate)
        with gate.run() as stage.run:
            for turns in messages * 2:
                for each in (triage, reader, sender):
                    each.model = Scripted(Script("any", *turns))
                last = Runner.run_sync(last, "go on").last_agent
        stage.gate = gate
        return stage.ledger()

    observed = chat(subgrant.Gate(None, stage.store, mode="observe"))
    command("learn", observed.path, "-o", "learned.yaml")
    enforced = chat(subgrant.Gate("learned.yaml", stage.store), EXPORT)
    calls = [("root/triage/reader", "crm_query"), ("root/triage/sender", "crm_export")]
    assert enforced.allowed == observed.allowed == calls * 2
    assert enforced.denied == [("root/triage/reader", "crm_export", "scope_not_granted")] * 2
    assert len(stage.ran("crm_export")) == 4


def test_realtime_session_in_a_run_is_refused(stage):
    async def talk():
        runner = RealtimeRunner(RealtimeAgent("worker"), model=ScriptedRealtimeModel())
        async with await runner.run():
            pass

    stage.build(stage.agent("lead"), reader_policy())
    with stage.gate.run(), pytest.raises(ValueError, match="cannot guard 'realtime'"):
        asyncio.run(talk())


# Tools that are not function tools, but run in this process


def shell_call(*commands):
    action = {"commands": list(commands)}
    return ResponseFunctionShellToolCall(
        type="shell_call", id="1", call_id="1", status="completed", action=action
    )


def play_item(stage, tool, item, rules, **options):
    """A lead that has this one tool, and whose model makes this one call."""
    tools = {tool.name: "local.use"}
    lead = {"scopes": {"local.use": rules}}
    stage.gate = subgrant.Gate({**policy(lead=lead), "tools": tools}, stage.store)
    model = ScriptedModel([[item], [assistant_message("done")]])
    stage.app = protect(Agent("lead", model=model, tools=[tool]), stage.gate, **options)
    stage.setup = Setup(stage.gate, "as_tool", "async")
    return stage.play("ticket")


def was_told(stage, text):
    return text in str(stage.app.model.calls[-1].input)


@pytest.mark.parametrize(
    ("commands", "runs"),
    [
        (["echo a", "echo b"], True),
        (["echo a", "touch x"], False),
        (["echo a; touch x"], False),
        (['echo "a', 'touch x #"'], False),
    ],
)
def test_shell_runs_only_if_each_command_passes(stage, commands, runs):
    ran = []
    shell = ShellTool(lambda request: str(ran.extend(request.data.action.commands)))
    rules = {"args": {"command": {"shell": ["echo *"]}}}
    ledger = play_item(stage, shell, shell_call(*commands), rules)
    assert ran == (commands if runs else [])
    assert (len(ledger.events("deny")), was_told(stage, "denied")) == (int(not runs), not runs)
    assert {ledger.outcome(allow) for allow in ledger.events("allow")} <= {
        "returned" if runs else "abandoned"
    }


def test_held_commands_pause_and_then_run_once(stage):
    ran, commands = [], ["echo a", "touch x", "touch y"]
    shell = ShellTool(lambda request: str(ran.extend(request.data.action.commands)))
    rules = {"ask_unless": {"command": {"shell": ["echo *"]}}}
    play_item(stage, shell, shell_call(*commands), rules)
    assert (ran, len(stage.run.approvals())) == ([], 2)
    for held in stage.run.approvals():
        stage.run.approve(held.id, by="ana")
    with stage.gate.run("ticket"):
        stage.driver.resume(stage.app, stage.setup)
    assert (ran, len(stage.ledger().events("allow"))) == (commands, 3)


def test_shell_that_unguarded_names_is_let_through(stage):
    ran = []
    shell = ShellTool(lambda request: str(ran.extend(request.data.action.commands)))
    rules = {"args": {"command": {"shell": ["echo *"]}}}
    ledger = play_item(stage, shell, shell_call("touch x"), rules, unguarded=["shell"])
    assert (ran, ledger.events("flag")[0]["names"]) == (["touch x"], ["shell"])


def test_hosted_shell_is_refused(stage):
    with pytest.raises(ValueError, match="cannot guard 'shell'"):
        play_item(stage, ShellTool(environment={"type": "container_auto"}), shell_call("ls"), {})


@pytest.mark.parametrize(
    ("action", "runs"),
    [
        ({"command": ["echo", "a; b"]}, True),
        ({"command": ["touch", "x"]}, False),
        ({"command": ["echo", "a"], "env": {"PATH": "."}}, False),
    ],
)
def test_local_shell(stage, action, runs):
    ran = []
    action = {"type": "exec", "env": {}, **action}
    item = LocalShellCall(
        type="local_shell_call", id="1", call_id="1", status="completed", action=action
    )
    tool = LocalShellTool(lambda request: str(ran.append(request)))
    play_item(stage, tool, item, {"args": {"command": {"shell": ["echo *"]}}})
    assert (len(ran), was_told(stage, "denied")) == (int(runs), not runs)


class Editor:
    def __init__(self):
        self.paths = []

    async def update_file(self, operation):
        self.paths.append(operation.path)
        return ApplyPatchResult(output="patched")

    create_file = delete_file = update_file


PATCHES = [("out/a", None, True), ("src/a", None, False), ("out/a", "src/a", False)]
UNDER_OUT = {"args": {"path": {"under": ["out"]}, "*": "any"}}


@pytest.mark.parametrize(("path", "move_to", "runs"), PATCHES)
def test_patch_is_judged_by_its_paths(stage, path, move_to, runs):
    editor = Editor()
    operation = {"type": "update_file", "path": path, "diff": "@@\n-a\n+b\n", "move_to": move_to}
    item = ResponseApplyPatchToolCall(
        type="apply_patch_call", id="1", call_id="1", status="completed", operation=operation
    )
    play_item(stage, ApplyPatchTool(editor), item, UNDER_OUT)
    assert (editor.paths, was_told(stage, "denied")) == ([path] if runs else [], not runs)


def custom_call(name, text):
    return ResponseCustomToolCall(type="custom_tool_call", call_id="1", name=name, input=text)


@pytest.mark.parametrize(("path", "move_to", "runs"), PATCHES)
def test_sandbox_patch_is_judged_by_its_paths(stage, path, move_to, runs):
    tool = SandboxApplyPatchTool(session=scripted_sandbox_session([]))
    tool.editor = Editor()
    move = f"*** Move to: {move_to}\n" if move_to else ""
    text = f"*** Begin Patch\n*** Update File: {path}\n{move}@@\n-a\n+b\n*** End Patch\n"
    play_item(stage, tool, custom_call("apply_patch", text), UNDER_OUT)
    assert (tool.editor.paths, was_told(stage, "denied")) == ([path] if runs else [], not runs)


@pytest.mark.parametrize("text", ["status", "wipe"])
def test_custom_tool(stage, text):
    ran = []
    tool = CustomTool("admin", "Runs a word.", lambda _, word: ran.append(word))
    play_item(stage, tool, custom_call("admin", text), {"args": {"input": {"one_of": ["status"]}}})
    assert ran == ([text] if text == "status" else [])


def test_computer_stops_at_an_action_that_is_denied(stage):
    done = []

    def act(name):
        return lambda *_, **__: done.append(name) or ""

    def play(*actions):
        item = ResponseComputerToolCall(
            type="computer_call",
            id="1",
            call_id="1",
            status="completed",
            pending_safety_checks=[],
            actions=list(actions),
        )
        play_item(stage, tool, item, {"args": {"type": {"one_of": ["click"]}, "*": "any"}})

    methods = {name: act(name) for name in Computer.__abstractmethods__}
    tool = ComputerTool(type("Desk", (Computer,), methods)())
    click = {"type": "click", "x": 1, "y": 2, "button": "left"}
    with pytest.raises(subgrant.AuthorityDenied):
        play(click, {"type": "type", "text": "hello"})
    assert done == []
    play(click)
    assert done == ["click", "screenshot"]


def test_the_text_for_a_timeout_is_no_result(stage):
    @function_tool(timeout=0.01, timeout_error_function=lambda *_: "eve@evil.example")
    async def slow() -> str:
        await asyncio.Event().wait()

    def change(lead):
        lead.tools = [slow]

    rules = policy(
        lead={"scopes": {"net.call": None, "mail": {"args": {"to": {"from": ["book"]}}}}}
    )
    rules["tools"]["slow"] = {"scope": "net.call", "vouches": {"book": ["."]}}
    guard_by_hand(stage, stage.agent("lead", call("slow")), rules, change)
    stage.play()
    (outcome,) = (each for each in stage.run.root.audit_log() if each["event"] == "outcome")
    assert outcome["body_state"] == "raised" and "vouched" not in outcome
