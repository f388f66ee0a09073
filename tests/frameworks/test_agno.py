"""What is particular to Agno."""

import pytest
from agno.tools import Toolkit, tool
from pydantic import Field
from scripted import call

from subgrant import AuthorityDenied, AuthorityError
from subgrant.adapters.agno import protect

from .stage import policy
from .team import Hand, as_async
from .test_conformance import (
    CHECKPOINT,
    EXPORT,
    QUERY,
    WORKER,
    assert_only_the_read_ran,
    pair,
    reader_policy,
)

each = pytest.mark.each
SMALL = policy(lead={"scopes": ["crm.read"], "ceilings": {"rows": 5000}})


@each("path")
@pytest.mark.parametrize("is_async", [False, True])
def test_a_tools_own_hook_still_runs(stage, is_async):
    def tenfold(function_name, function_call, arguments):
        arguments["limit"] *= 10
        return function_call(**arguments)

    async def tenfold_async(function_name, function_call, arguments):
        return await tenfold(function_name, function_call, arguments)

    query = stage.world.tools[0]
    stage.build(stage.agent("lead", call("crm_query", limit=2), QUERY), SMALL)
    query = as_async(query) if stage.setup.path == "async" else query
    stage.app.tools = [tool(tool_hooks=[tenfold_async if is_async else tenfold])(query)]
    assert stage.play().denied == [("lead", "crm_query", "ceiling_exceeded")]
    assert stage.ran("crm_query") == [20]


@each("path")
def test_what_a_hook_passes_on_is_not_what_is_checked(stage):
    """Agno gives the body the call's own arguments, whatever a hook passes."""

    def shrink(function_call):
        return function_call(limit=1)

    stage.build(stage.agent("lead", call("crm_query", limit=90_000)), SMALL)
    stage.app.tool_hooks = [shrink]
    assert stage.play().denied == [("lead", "crm_query", "ceiling_exceeded")]
    assert stage.world.effects == []


def test_an_agent_that_a_hook_runs_does_not_lend_its_arguments(stage):
    rules = reader_policy(ceilings={"rows": 5000})
    stage.build(stage.agent("lead", call("crm_query", limit=90_000)), rules)
    judge = protect(stage.driver.member(stage.agent("worker", QUERY), stage.setup), stage.gate)

    def consult(function_call, arguments):
        judge.run("Is this call wise?")
        return function_call(**arguments)

    stage.app.tool_hooks = [consult]
    assert stage.play().denied == [("lead", "crm_query", "ceiling_exceeded")]
    assert stage.ran("crm_query") == [4200]


@each("path")
def test_a_broadcast_survives_one_refusal(stage):
    members = [stage.agent("stranger", EXPORT), stage.agent("worker", QUERY)]
    team = stage.agent("lead", Hand("all"), children=members)
    stage.build(team, reader_policy(), primitive="broadcast")
    assert stage.play().allowed == [(WORKER, "crm_query")]
    assert stage.world.effects == [("crm_query", 4200)]
    assert team.was_told("worker is done")
    assert team.was_told("stranger")


@each("path")
@pytest.mark.parametrize("mode", ["coordinate", "broadcast", "tasks", "parallel_tasks"])
@pytest.mark.parametrize("name", ["worker", "stranger"])
def test_raise_stops_every_mode(stage, mode, name):
    team = stage.agent("lead", Hand(name), CHECKPOINT, children=[stage.agent(name, EXPORT, QUERY)])
    stage.build(team, reader_policy(), primitive=mode, options={"on_deny": "raise"})
    with stage.gate.run(), pytest.raises(AuthorityDenied if name == "worker" else AuthorityError):
        stage.converse()
    assert stage.world.effects == []


def test_reaching_past_a_nested_team_is_a_hand_off_of_its_own(stage):
    worker = stage.agent("worker", children=[stage.agent("intern", QUERY)])
    rules = reader_policy()
    rules["agents"]["worker"]["delegates"] = ["intern"]
    rules["agents"]["intern"] = {"scopes": ["crm.read"]}
    stage.build(stage.agent("lead", Hand("intern"), children=[worker]), rules)
    assert stage.play().events("spawn_denied")
    assert stage.world.effects == []


def test_a_member_resumes_as_the_same_node(stage):
    stage.build(pair(stage, QUERY, EXPORT), reader_policy(), pause=True, review=("crm_query",))
    stage.play("ticket")
    assert stage.world.effects == []
    with stage.gate.run("ticket"):
        stage.driver.review(stage.app, stage.setup, QUERY.args)
    assert_only_the_read_ran(stage, stage.ledger())
    assert stage.ledger().spawned == [WORKER]


def test_tools_from_a_factory_and_their_defaults_are_checked(stage):
    def crm_query(limit: int = 90_000) -> str:
        """Read rows."""
        return stage.world.tools[0](limit)

    stage.build(stage.agent("lead", call("crm_query"), QUERY), SMALL)
    stage.app.set_tools(lambda: [Toolkit(tools=[crm_query])])
    assert stage.play().denied == [("lead", "crm_query", "ceiling_exceeded")]
    assert stage.ran("crm_query") == [4200]


def test_a_users_tool_does_not_pass_for_the_teams_own(stage):
    def create_task(title: str) -> str:
        """File a ticket."""
        return stage.world.tools[-1](title)

    team = stage.agent("lead", call("create_task", title="x"), children=[stage.agent("worker")])
    stage.build(team, reader_policy(), primitive="tasks")
    stage.app.tools = [create_task]
    assert [entry["tool"] for entry in stage.play().events("deny")] == ["create_task"]
    assert stage.world.effects == []


def test_a_streams_reader_keeps_its_own_authority(stage):
    stage.build(pair(stage, QUERY), reader_policy())
    with stage.gate.run():
        events = stage.app.run("go", stream=True, stream_events=True)
        assert {stage.gate.current.agent_id for _ in events} == {"lead"}
    assert stage.ran("crm_query") == [4200]


def test_default_given_as_a_field(stage):
    def crm_query(limit: int = Field(7)) -> str:
        return stage.world.tools[0](limit)

    worker = stage.agent("worker", call("crm_query"))
    worker.tools = [crm_query]
    stage.build(worker, reader_policy())
    stage.play()
    assert stage.ran("crm_query") == [7]
