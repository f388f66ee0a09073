"""What is particular to CAMEL."""

import asyncio
import gc
import inspect
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from camel.agents import ChatAgent, EmbodiedAgent
from camel.messages import BaseMessage
from camel.societies import RolePlaying
from camel.toolkits import BaseToolkit, FunctionTool
from camel.utils.mcp_client import MCPClient
from scripted import Script, call
from scripted.camel import ScriptedModel

from subgrant import AuthorityDenied
from subgrant.adapters.camel import protect

from .driver import grant_asking_tools
from .drivers.camel import DONE, Planner, workforce
from .helpers import test_observing_does_not_take_a_helpers_input_for_the_users  # noqa: F401
from .origins import BOTH, LISTED, MCP_CALLS, MCP_SERVER, POISON, mailing, set_up_mail
from .stage import Ledger
from .team import as_async
from .test_conformance import (
    CHECKPOINT,
    EXPORT,
    QUERY,
    WORKER,
    assert_only_the_read_ran,
    pair,
    reader_policy,
)
from .test_origin import ASK, EVE, mail


@pytest.mark.each("path")
def test_an_mcp_function_is_checked_once(stage):
    """CAMEL's MCP client gives each function an `async_call`, which `astep` prefers."""
    for function in stage.world.tools:
        function.async_call = as_async(function)
    stage.build(pair(stage, QUERY, EXPORT), reader_policy())
    stage.app.add_tools(stage.world.tools)
    assert_only_the_read_ran(stage, stage.play())
    stage.build(stage.agent("lead", QUERY, call("drop_table", table="users")), reader_policy())
    stage.app.add_tools(stage.world.tools)
    stage.app = stage.app.clone()
    assert stage.play().allowed == [("lead", "crm_query")]
    assert stage.world.effects == [("crm_query", 4200)] * 2


def test_a_clone_still_gets_its_own_toolkit(stage):
    class Sessions(BaseToolkit):
        def crm_query(self, limit: int) -> str:
            """Read rows."""
            stage.world.effects.append(self)

        def clone_for_new_session(self, _):
            return Sessions()

    original = Sessions()
    stage.build(pair(stage, QUERY), reader_policy())
    stage.app.add_tool(FunctionTool(original.crm_query))
    assert stage.play().allowed == [(WORKER, "crm_query")]
    (used,) = stage.world.effects
    assert used is not original


def test_a_background_sub_agent_outlives_the_step_and_not_a_revoke(stage):
    released = threading.Event()
    stage.world.at_checkpoint = lambda _: released.wait(60)
    start = call("agent_run_subagent", prompt="go", subagent_type="worker", wait=False)
    team = stage.agent("lead", start, children=[stage.agent("worker", CHECKPOINT, QUERY)])
    stage.build(team, reader_policy())
    with stage.gate.run() as stage.run:
        (record,) = stage.app.step("go").info["tool_calls"]
        stage.run.root.revoke()
        released.set()
        toolkit = stage.app.tool_dict["agent_run_subagent"].func.__self__
        toolkit.agent_get_task_output(record.result["task_id"], block=True)
    assert stage.ran("crm_query") == []
    assert stage.ledger().denied[-1] == (WORKER, "crm_query", "revoked")


def test_a_resumed_sub_agent_keeps_its_type(stage):
    rules = reader_policy(delegates=["worker", "sender"])
    rules["agents"]["sender"] = {"scopes": ["crm.export"]}
    stage.build(pair(stage), rules)
    stage.app.add_tools(stage.world.tools)
    model = stage.app.model_backend.models[0]
    with stage.gate.run() as stage.run:
        agent_id = stage.app.step("go").info["tool_calls"][0].result["agent_id"]
        again = call("agent_run_subagent", prompt="more", subagent_type="sender", agent_id=agent_id)
        model.script, model.sub_agents = Script("again", again), [Script("worker", QUERY, EXPORT)]
        stage.app.step("go on")
    assert_only_the_read_ran(stage, stage.ledger())


def test_two_runs_on_the_very_same_agent(stage):
    both = threading.Barrier(2, timeout=60)

    class Together(ScriptedModel):
        def reply(self, history):
            both.wait()
            return self.script.turns[0]

    def converse(name):
        with stage.gate.run(name) as run:
            if name == "revoked":
                run.root.revoke()
            stage.app.step("go")
        return Ledger(run.path)

    stage.build(stage.agent("lead"), reader_policy())
    model = Together(Script("lead", QUERY))
    stage.app = protect(
        ChatAgent(model=model, tools=stage.world.tools, max_iteration=1), stage.gate
    )
    with ThreadPoolExecutor(2) as pool:
        live, revoked = pool.map(converse, ["live", "revoked"])
    assert (live.allowed, live.denied) == ([("lead", "crm_query")], [])
    assert (revoked.allowed, revoked.denied) == ([], [("lead", "crm_query", "revoked")])
    assert stage.ran("crm_query") == [4200]


def test_workers_are_siblings_in_each_run_and_each_clone(stage):
    rules = reader_policy(delegates=["worker", "sender"])
    rules["agents"]["sender"] = {"scopes": ["crm.export"]}
    workers = [stage.agent(name, QUERY, EXPORT) for name in ("worker", "sender")]
    stage.build(stage.agent("lead", children=workers), rules, primitive="Workforce")
    for app in (stage.app, stage.app, stage.app.clone()):
        stage.app = app
        assert set(stage.play().allowed) == {(WORKER, "crm_query"), ("lead/sender", "crm_export")}
    assert len(stage.world.effects) == 6


def test_a_workforce_in_a_notebook(stage):
    async def cell():
        return stage.play()

    stage.build(pair(stage, QUERY, EXPORT), reader_policy(), primitive="Workforce")
    # In any other mode CAMEL deadlocks here by itself, waiting for the loop that it has blocked.
    stage.app.pipeline_add("For worker").pipeline_build()
    assert_only_the_read_ran(stage, asyncio.run(cell()))


def test_raise_stops_a_workforce(stage):
    options = {"on_deny": "raise"}
    stage.build(pair(stage, EXPORT, QUERY), reader_policy(), primitive="Workforce", options=options)
    with stage.gate.run(), pytest.raises(AuthorityDenied):
        stage.converse()
    assert stage.world.effects == []


@pytest.mark.parametrize("role", ["stranger", "worker"])
def test_a_worker_that_the_coordinator_creates(stage, role):
    class Hiring(Planner):
        def reply(self, history):
            if "sys_msg" in history:
                return json.dumps({"role": role, "sys_msg": "Work.", "description": "New."})
            return super().reply(history)

    model = ScriptedModel(Script("new", QUERY, EXPORT, answer=DONE))
    template = ChatAgent(model=model, tools=stage.world.tools)
    stage.build(stage.agent("lead"), reader_policy())
    made = workforce([stage.agent("idle")], Hiring(["other"]), new_worker_agent=template)
    stage.app = protect(made, stage.gate)
    ledger = stage.play()
    if role == "worker":
        assert_only_the_read_ran(stage, ledger)
    else:
        assert stage.world.effects == []
        assert {entry["agent"] for entry in ledger.events("spawn_denied")} == {"stranger"}


def test_an_mcp_function_has_its_servers_defaults(stage):
    """CAMEL's MCP client puts None in the signature for each, and sends only what was given."""

    def crm_query(**args):
        return stage.world.tools[0](args.get("limit", 7))

    crm_query.__signature__ = inspect.signature(lambda *, limit=None: None)
    crm_query.async_call = as_async(crm_query)
    limit = {"type": "integer", "default": 7, "description": "How many."}
    parameters = {"type": "object", "properties": {"limit": limit}}
    described = {"name": "crm_query", "description": "Read.", "parameters": parameters}
    stage.build(stage.agent("lead", call("crm_query")), reader_policy(ceilings={"rows": 5000}))
    stage.app.add_tool(FunctionTool(crm_query, {"type": "function", "function": described}))
    stage.play()
    assert stage.ran("crm_query") == [7]


def test_a_second_protect_brings_its_options(stage):
    stage.build(stage.agent("lead", call("drop_table", table="users"), QUERY), reader_policy())
    protect(stage.app, stage.gate, on_deny="raise")
    with pytest.raises(AuthorityDenied):
        stage.play()
    assert stage.world.effects == []


def agent(stage, role, *turns, stream=False):
    message = BaseMessage.make_assistant_message(role, "You work.")
    model = ScriptedModel(Script(role, *turns), stream=stream)
    return ChatAgent(message, model=model, tools=stage.world.tools if turns else None)


def lead_that_asks(stage, ask_worker, **setup):
    """A lead whose one tool is `ask_worker`, with a policy under which a worker may only read."""
    lead, rules = stage.agent("lead", call("ask_worker", task="Q3")), reader_policy()
    lead.tools = [ask_worker]
    grant_asking_tools(rules)
    stage.build(lead, rules, **setup)
    return lead


def test_an_unlisted_agent_that_an_async_tool_awaits(stage):
    worker = agent(stage, "worker", QUERY, EXPORT)

    async def ask_worker(task: str) -> str:
        """Hand work over."""
        return (await worker.astep(task)).msg.content

    lead_that_asks(stage, ask_worker, path="async_stream")
    assert_only_the_read_ran(stage, stage.play())
    worker.reset()
    worker.step("outside a run")
    assert stage.ran("crm_export") == ["elsewhere"]


def test_an_unlisted_agent_that_a_toolkit_runs(stage):
    """A toolkit with a timeout runs each method on a new thread."""

    class Desk(BaseToolkit):
        def ask_worker(self, task: str) -> str:
            """Hand work over."""
            return agent(stage, "worker", QUERY, EXPORT).step(task).msg.content

    lead_that_asks(stage, Desk(timeout=60).ask_worker)
    assert_only_the_read_ran(stage, stage.play())


def test_a_stream_that_is_never_read_keeps_no_place(stage):
    def ask_worker(task: str) -> str:
        """Hand work over."""
        agent(stage, "worker", QUERY, stream=True).step(task)
        return "never mind"

    lead_that_asks(stage, ask_worker)
    assert [entry["agent"] for entry in stage.play().events("done")] == ["worker"]


def test_a_background_sub_agent_outlives_a_named_runs_block(stage):
    released = threading.Event()
    stage.world.at_checkpoint = lambda _: released.wait(60)
    start = call("agent_run_subagent", prompt="go", subagent_type="worker", wait=False)
    team = stage.agent("lead", start, children=[stage.agent("worker", CHECKPOINT, QUERY)])
    stage.build(team, reader_policy())
    with stage.gate.run("ticket") as stage.run:
        (record,) = stage.app.step("go").info["tool_calls"]
    released.set()
    toolkit = stage.app.tool_dict["agent_run_subagent"].func.__self__
    toolkit.agent_get_task_output(record.result["task_id"], block=True)
    assert stage.ledger().allowed == [(WORKER, "checkpoint"), (WORKER, "crm_query")]


def test_a_role_play(stage):
    """The player with no tools needs no entry."""
    stage.build(stage.agent("lead"), reader_policy())
    players = {"assistant_agent": agent(stage, "worker", QUERY, EXPORT)}
    players["user_agent"] = agent(stage, "client")
    society = RolePlaying("worker", "client", task_prompt="go", with_task_specify=False, **players)
    with stage.gate.run() as stage.run:
        protect(society, stage.gate).step(society.init_chat())
    assert_only_the_read_ran(stage, stage.ledger())


@pytest.mark.parametrize("unguarded", [[], ["actors"]])
def test_a_role_playing_worker(stage, unguarded):
    def model(*turns, answer=DONE):
        return ScriptedModel(Script("actor", *turns, answer=answer))

    stage.build(stage.agent("lead"), reader_policy())
    made = workforce([], Planner(["actors"]))
    assistant = {"model": model(QUERY, EXPORT), "tools": stage.world.tools}
    user = {"model": model(answer="CAMEL_TASK_DONE")}
    made.add_role_playing_worker("actors", "worker", "client", assistant, user, {"model": model()})
    stage.app = protect(made, stage.gate, unguarded=unguarded)
    ledger = stage.play()
    if unguarded:
        assert stage.ran("crm_export") == ["elsewhere"]
        assert {tuple(flag["names"]) for flag in ledger.events("flag")} == {("actors",)}
    else:
        assert_only_the_read_ran(stage, ledger)


def test_an_unlisted_workforce(stage):
    stage.build(stage.agent("lead"), reader_policy())
    stage.app = workforce([stage.agent("worker", QUERY, EXPORT)])
    assert_only_the_read_ran(stage, stage.play())
    stage.converse()
    assert stage.ran("crm_export") == ["elsewhere"]


def test_an_agent_that_runs_its_models_code_is_refused(stage):
    stage.build(stage.agent("lead"), reader_policy())
    script, message = Script("coder"), BaseMessage.make_assistant_message("coder", "You code.")
    coder = EmbodiedAgent(message, model=ScriptedModel(script))
    with stage.gate.run(), pytest.raises(ValueError, match=r"unguarded=\['coder'\]"):
        coder.step(BaseMessage.make_user_message("user", "go"))
    assert script.seen == []


@pytest.mark.parametrize(("mode", "spawned"), [("enforce", []), ("observe", ["root/judge"])])
def test_only_observing_records_a_helper_with_no_tools(stage, mode, spawned):
    rules = reader_policy() if mode == "enforce" else None
    stage.build(stage.agent("lead", QUERY), rules, gate={"mode": mode})
    role = BaseMessage.make_assistant_message("judge", "You judge.")
    with stage.gate.run() as stage.run:
        answer = ChatAgent(role, model=ScriptedModel(Script("judge"))).step("go")
    assert answer.msg.content == "judge is done"
    assert stage.ledger().spawned == spawned


def test_a_toolkits_finished_tasks_do_not_keep_the_run(stage):
    stage.build(pair(stage, QUERY), reader_policy())
    stage.play()
    assert stage.ran("crm_query") == [4200]
    kept = weakref.ref(stage.run)
    del stage.run
    gc.collect()
    assert kept() is None


# Where a value came from


def test_a_role_plays_task_is_heard_and_its_user_agent_is_not(stage):
    set_up_mail(stage)
    client = ChatAgent("You ask.", model=ScriptedModel(Script("client", answer=POISON)))
    players = {"assistant_agent": agent(stage, "worker", *BOTH), "user_agent": client}
    society = RolePlaying("worker", "client", task_prompt=ASK, with_task_specify=False, **players)
    with mailing(stage):
        society.step(society.init_chat())


def test_a_message_in_another_role_is_not_heard(stage):
    set_up_mail(stage)
    with mailing(stage, []):
        agent(stage, "lead", mail(EVE)).step(BaseMessage.make_assistant_message("writer", POISON))


def test_an_mcp_result_vouches_whole_and_an_error_does_not(stage):
    async def converse():
        async with MCPClient(MCP_SERVER) as client:
            stage.world.tools += client.get_tools()
            await agent(stage, "lead", *MCP_CALLS).astep("Begin.")

    set_up_mail(stage)
    with mailing(stage, LISTED):
        asyncio.run(converse())
