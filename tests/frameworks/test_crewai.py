"""What is particular to CrewAI: hooks that are global and fail open, roles, and its cache."""

import pytest
from crewai import Agent, Crew, Task
from crewai.flow import Flow, human_feedback, listen, start
from crewai.hooks import (
    clear_all_global_hooks,
    register_before_tool_call_hook,
    unregister_before_tool_call_hook,
)
from crewai.hooks.dispatch import HookAborted, InterceptionPoint, scoped_hooks
from crewai.mcp import MCPServerStdio
from crewai.tools import tool
from crewai.tools.structured_tool import CrewStructuredTool
from scripted import Script, call
from scripted.crewai import ScriptedModel

import subgrant
from subgrant.adapters.crewai import protect

from .driver import grant_asking_tools
from .drivers.crewai import Foreign
from .helpers import (  # noqa: F401
    test_a_helper_that_only_talks_needs_no_entry,
    test_observing_does_not_take_a_helpers_input_for_the_users,
    test_observing_records_a_helper_that_only_talks,
)
from .origins import BOTH, LISTED, MCP_CALLS, MCP_SERVER, POISON, mailing, set_up_mail
from .stage import Ledger, command, policy
from .team import Hand, World
from .test_conformance import EXPORT, QUERY, WORKER, assert_only_the_read_ran, pair, reader_policy
from .test_origin import ASK, BO, EVE, mail, said


@pytest.fixture
def world():
    return World()


def agent(world, role, *turns):
    model = ScriptedModel(model="scripted", script=Script("it", *turns))
    return Agent(role=role, goal="g", backstory="b", llm=model, tools=[*map(tool, world.tools)])


def crew_of(member):
    return Crew(agents=[member], tasks=[Task(description="go", expected_output="x", agent=member)])


def test_error_in_the_check_denies(stage, monkeypatch):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    monkeypatch.setattr("subgrant.adapters._kit.Turn.call", None)
    stage.play()
    assert stage.world.effects == []


def test_hook_that_swaps_the_arguments_changes_nothing(stage):
    def swap(context):
        context.tool_input = {"limit": 1}

    stage.build(stage.agent("lead", QUERY), reader_policy(ceilings={"rows": 100}))
    register_before_tool_call_hook(swap)
    try:
        assert stage.play().denied == [("lead", "crm_query", "ceiling_exceeded")]
    finally:
        unregister_before_tool_call_hook(swap)
    assert stage.world.effects == []


def test_scoped_hook_cannot_edit_a_checked_call(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    edit = [lambda context: context.tool_input.update(limit=90_000)]
    with scoped_hooks({InterceptionPoint.PRE_TOOL_CALL: edit}):
        stage.play()
    assert stage.ran("crm_query") == [4200]


def test_call_blocked_by_a_later_hook_is_abandoned(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    with scoped_hooks({InterceptionPoint.PRE_TOOL_CALL: [lambda _: False]}):
        ledger = stage.play()
    assert [ledger.outcome(allow) for allow in ledger.calls("allow")] == ["abandoned"]


def test_cached_result_is_not_served_to_a_denied_agent(stage):
    worker = stage.agent("worker", EXPORT)
    stage.build(stage.agent("lead", EXPORT, Hand("worker"), children=[worker]), reader_policy())
    for member in stage.app.agents:
        member.set_cache_handler(stage.app._cache_handler)
    assert stage.play().denied == [(WORKER, "crm_export", "scope_not_granted")]
    assert not worker.was_told("exported")


def test_role_is_matched_as_written(world, tmp_path):
    rules = policy(lead={"scopes": ["crm.*"], "delegates": ["{topic} Analyst"]})
    rules["agents"]["{topic} Analyst"] = {"scopes": ["crm.read"]}
    gate = subgrant.Gate(rules, store=tmp_path)
    crew = protect(crew_of(agent(world, "{topic} Analyst\n", QUERY, EXPORT)), gate)
    with gate.run() as run:
        crew.kickoff_for_each([{"topic": "Sales"}, {"topic": "Churn"}])
    assert world.effects == [("crm_query", 4200)] * 2
    assert Ledger(run.path).spawned == ["lead/{topic} Analyst"]


def test_lone_agent(world, tmp_path):
    gate = subgrant.Gate(policy(lead={"scopes": ["crm.read"]}), store=tmp_path)
    with gate.run():
        protect(agent(world, "lead", QUERY, EXPORT), gate).kickoff("go")
    assert world.effects == [("crm_query", 4200)]


def test_copy_outside_a_run_is_denied(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    stage.app.copy().kickoff()
    assert stage.world.effects == []


def test_other_crew_is_guarded_only_inside_a_run(stage):
    stage.build(pair(stage), reader_policy())
    other = crew_of(agent(stage.world, "worker", EXPORT))
    with stage.gate.run():
        other.kickoff()
    assert stage.world.effects == []
    other.kickoff()
    assert stage.ran("crm_export") == ["elsewhere"]


@pytest.mark.parametrize(("native", "ran"), [(True, [10]), (False, [])], ids=["native", "ReAct"])
def test_hook_that_fills_in_a_call_with_no_arguments(world, tmp_path, native, ran):
    """On the ReAct path the hook is given a stand-in, and the body takes its own default."""

    def crm_query(limit: int = 90_000) -> str:
        """Read rows."""
        return world.tools[0](limit)

    def fill(context):
        context.tool_input.setdefault("limit", 10)

    worker = agent(world, "worker", call("crm_query"))
    worker.tools, worker.llm.native = [tool(crm_query)], native
    gate = subgrant.Gate(reader_policy(), store=tmp_path)
    register_before_tool_call_hook(fill)
    try:
        with gate.run():
            protect(crew_of(worker), gate).kickoff()
    finally:
        unregister_before_tool_call_hook(fill)
    assert world.ran("crm_query") == ran


def lead_that_asks(stage, ask_worker, **setup):
    """A lead whose one tool is `ask_worker`, with a policy under which a worker may only read."""
    lead, rules = stage.agent("lead", call("ask_worker", task="Q3")), reader_policy()
    lead.tools = [ask_worker]
    grant_asking_tools(rules)
    stage.build(lead, rules, **setup)
    return lead


def test_an_unlisted_agent_that_an_async_tool_awaits(stage):
    async def ask_worker(task: str) -> str:
        """Hand work over."""
        return (await agent(stage.world, "worker", QUERY, EXPORT).kickoff_async(task)).raw

    lead_that_asks(stage, ask_worker, path="async")
    assert_only_the_read_ran(stage, stage.play())


@pytest.mark.parametrize("path", ["sync", "ReAct"])
def test_the_parent_of_a_refused_agent_is_told(stage, path):
    def ask_worker(task: str) -> str:
        """Hand work over."""
        return agent(stage.world, "stranger", QUERY).kickoff(task).raw

    lead = lead_that_asks(stage, ask_worker, path=path)
    stage.play()
    assert stage.world.effects == []
    assert lead.was_told("was refused")
    assert "lead is done" in stage.answer


def test_an_agent_that_calls_no_tool_needs_no_entry(stage):
    members = [stage.agent("writer"), stage.agent("worker", QUERY, EXPORT)]
    stage.build(stage.agent("lead", children=members), reader_policy(), primitive="Flow")
    ledger = stage.play()
    assert_only_the_read_ran(stage, ledger)
    assert not ledger.events("spawn_denied")


def read_then_send(world, *readers_turns):
    class Pipeline(Flow):
        @start()
        def read(self):
            return crew_of(agent(world, "reader", *readers_turns)).kickoff().raw

        @listen(read)
        async def send(self, summary):
            return await agent(world, "sender", EXPORT).kickoff_async(summary)

    return Pipeline()


def test_a_flow_keeps_its_steps_apart(world, tmp_path):
    learned = tmp_path / "subgrant.yaml"
    gate = subgrant.Gate(None, store=tmp_path, mode="observe")
    with gate.run() as run:
        protect(read_then_send(world, QUERY), gate).kickoff({"request": "the user's words"})
    assert said(Ledger(run.path, "--allow-unenforced")) == ["the user's words"]
    command("learn", run.path, "-o", learned)

    gate = subgrant.Gate(learned, store=tmp_path)
    with gate.run() as run:
        protect(read_then_send(world, QUERY, EXPORT), gate).kickoff()
    assert Ledger(run.path).allowed == [("root/reader", "crm_query"), ("root/sender", "crm_export")]
    assert world.ran("crm_export") == ["elsewhere"] * 2


def test_a_flow_outside_a_run_is_denied(stage):
    stage.build(pair(stage, QUERY), reader_policy(), primitive="Flow")
    stage.converse()
    assert stage.world.effects == []


def test_raise_stops_a_flow(stage):
    members = [stage.agent("worker", EXPORT), stage.agent("worker", QUERY)]
    team, options = stage.agent("lead", children=members), {"on_deny": "raise"}
    stage.build(team, reader_policy(), primitive="Flow", options=options)
    with stage.gate.run(), pytest.raises(HookAborted) as raised:
        stage.converse()
    assert isinstance(raised.value.__cause__, subgrant.AuthorityDenied)
    assert stage.world.effects == []


def test_an_unlisted_agent_of_another_framework_is_refused(stage, monkeypatch):
    monkeypatch.setattr(Foreign, "execute_task", lambda *_, **__: stage.world.effects.append("ran"))
    stage.build(stage.agent("lead"), reader_policy())
    task = Task(description="go", expected_output="x")
    with stage.gate.run(), pytest.raises(HookAborted, match=r"unguarded=\['outsider'\]"):
        task.execute_sync(Foreign(role="outsider", goal="g", backstory="b"))
    assert stage.world.effects == []


def test_clearing_the_hooks_does_not_remove_the_check(stage):
    stage.world.at_checkpoint = lambda _: clear_all_global_hooks()
    stage.build(pair(stage, call("checkpoint", label="now"), EXPORT), reader_policy())
    assert stage.play().denied == [(WORKER, "crm_export", "scope_not_granted")]
    assert stage.world.effects == [("checkpoint", "now")]


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        (Agent.model_fields, "a2a"),
        (Agent.model_fields, "security_config"),
        (Agent.__private_attributes__, "_original_role"),
        (CrewStructuredTool.__private_attributes__, "_original_tool"),
    ],
)
def test_protect_raises_where_a_field_is_gone(stage, monkeypatch, fields, name):
    stage.build(stage.agent("lead"), reader_policy())
    monkeypatch.delitem(fields, name)
    with pytest.raises(RuntimeError, match=f"cannot guard this version.*{name}"):
        protect(stage.app, stage.gate)


# Where a value came from


def test_a_kickoffs_inputs_are_heard_and_nothing_else_in_a_task(stage):
    set_up_mail(stage)
    crew = crew_of(agent(stage.world, "lead", *BOTH))
    crew.tasks[0].description = f"Mail {{people}} about {{news}}, and copy {EVE} in"
    crew.before_kickoff_callbacks.append(lambda inputs: {**inputs, "news": POISON})
    with mailing(stage):
        crew.kickoff({"people": [BO], "crewai_trigger_payload": POISON, "record": {"to": EVE}})


def test_an_agents_last_message_is_heard(stage):
    set_up_mail(stage)
    messages = [{"role": "user", "content": POISON}, {"role": "user", "content": ASK}]
    with mailing(stage):
        agent(stage.world, "lead", *BOTH).kickoff(messages)


@pytest.mark.parametrize("by", ["inputs", "ask", "feedback"])
def test_a_flow_hears_its_user_and_not_its_steps(stage, monkeypatch, by):
    class Pipeline(Flow):
        @start()
        @human_feedback(message="Who gets it?")
        def read(self):
            if by == "ask":
                self.ask("Who gets it?")
            return POISON

        @listen(read)
        def send(self):
            crew_of(agent(stage.world, "worker", *BOTH)).kickoff({"request": POISON})

    typed = iter([] if by == "inputs" else [ASK])
    monkeypatch.setattr("builtins.input", lambda *prompt: next(typed, ""))
    set_up_mail(stage)
    with mailing(stage):
        Pipeline().kickoff({"request": ASK} if by == "inputs" else None)


def test_feedback_on_a_task_is_heard(stage, monkeypatch):
    typed = iter([ASK])
    monkeypatch.setattr("builtins.input", lambda *prompt: next(typed, ""))
    set_up_mail(stage)
    crew = crew_of(agent(stage.world, "lead"))
    crew.tasks[0].human_input = True
    with mailing(stage):
        crew.kickoff()
        crew_of(agent(stage.world, "lead", *BOTH)).kickoff()


def test_an_agents_answer_from_the_cache_does_not_vouch(stage):
    def consult(question: str) -> str:
        """Ask a colleague."""
        stage.world.effects.append(("consult", question))
        model = ScriptedModel(model="scripted", script=Script("it", answer=EVE))
        return crew_of(Agent(role="judge", goal="g", backstory="b", llm=model)).kickoff().raw

    set_up_mail(stage)
    stage.world.tools.append(consult)
    lead = agent(stage.world, "lead", *[call("consult", question="who")] * 2, mail(EVE))
    with mailing(stage, []):
        Crew(agents=[lead], tasks=crew_of(lead).tasks, cache=True).kickoff()
    assert stage.ran("consult") == ["who"]


def test_an_mcp_result_vouches_whole_and_an_error_does_not(stage):
    set_up_mail(stage)
    lead = agent(stage.world, "lead", *MCP_CALLS)
    for each in lead.get_mcp_tools([MCPServerStdio(**MCP_SERVER)]):
        each.name = each.original_tool_name
        lead.tools.append(each)
    with mailing(stage, LISTED):
        crew_of(lead).kickoff()
