"""What is particular to deepagents: its automatic sub-agent, built-in tools and review step."""

import re
import runpy

import pytest
from deepagents import (
    GeneralPurposeSubagentProfile,
    HarnessProfile,
    SubAgentMiddleware,
    create_deep_agent,
    register_harness_profile,
)
from deepagents.backends import FilesystemBackend, StateBackend
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from scripted import Script, call
from scripted.langgraph import ScriptedModel

import subgrant
from subgrant.adapters.deepagents import protect

from . import catalog
from .stage import Ledger, policy
from .team import World
from .test_conformance import EXPORT, QUERY, WORKER, pair, reader_policy

GO = {"messages": "go"}


@pytest.fixture
def world():
    return World()


@pytest.fixture
def gate(tmp_path):
    return subgrant.Gate(reader_policy(), store=tmp_path)


def model(name, *turns):
    return ScriptedModel(script=Script(name, *turns))


def task(agent):
    return call("task", subagent_type=agent, description="your part")


class TwoRoles:
    """`general-purpose` shares its parent's model."""

    answer = "done"
    lead, helper = Script("lead", task("general-purpose")), Script("helper", QUERY, EXPORT)

    def reply(self, history):
        return (self.lead if "content='go'" in history else self.helper).reply(history)


def test_the_story(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SUBGRANT_STORE", str(tmp_path))
    runpy.run_path(str(catalog.REPO / "examples" / "deepagents_crm.py"))
    headings = r"^(?:Unguarded|With subgrant|A request|After a revoke|The ledger).*:$"
    parts = re.split(headings, capsys.readouterr().out, flags=re.MULTILINE)
    _, unguarded, guarded, request, revoked, verified, edited = parts
    assert "crm_export ran" in unguarded
    assert "crm_query ran: 4200 rows" in guarded
    assert "crm_export ran" not in guarded
    assert re.search(r"is told: .*crm\.export.*\n  the run finished", guarded)
    held, granted = re.findall(r"scopes .*", request)
    assert granted == held and "crm.*" in held and "iam.admin" not in held
    assert " ran" not in revoked
    assert revoked.count("revoked") >= 2
    assert "exits 0" in verified

    ledger = Ledger(next(tmp_path.glob("runs/*.jsonl")))
    (read,) = ledger.calls("allow")
    assert "exits 2" in edited
    assert re.search(rf"(entry|seq)\W+{read['seq']}\b", edited)


def test_general_purpose_is_guarded(world, tmp_path):
    create_deep_agent(ScriptedModel(script=TwoRoles()), world.tools).invoke(GO)
    assert world.ran("crm_export") == ["elsewhere"]
    world.effects.clear()

    lead = {"scopes": ["crm.*"], "delegates": ["general-purpose"]}
    rules = policy(lead=lead, **{"general-purpose": {"scopes": ["crm.read"]}})
    gate = subgrant.Gate(rules, store=tmp_path)
    with gate.run() as run:
        protect(create_deep_agent, gate)(ScriptedModel(script=TwoRoles()), world.tools).invoke(GO)
    assert world.effects == [("crm_query", 4200)]
    assert Ledger(run.path).denied == [("lead/general-purpose", "crm_export", "scope_not_granted")]


def test_profile_may_turn_general_purpose_off(gate):
    class Lone(ScriptedModel):
        def _get_ls_params(self, **kwargs):
            return {"ls_provider": "lone"}

    off = GeneralPurposeSubagentProfile(enabled=False)
    register_harness_profile("lone", HarnessProfile(general_purpose_subagent=off))
    agent = protect(create_deep_agent, gate)(Lone(script=Script("lead")))
    assert "task" not in agent.nodes["tools"].bound.tools_by_name


def test_built_in_tools_are_checked(tmp_path):
    rules = policy(lead={"scopes": ["fs.write"], "delegates": ["worker"]}, worker={})
    rules["tools"]["write_file"] = "fs.write"
    gate, files = subgrant.Gate(rules, store=tmp_path / "store"), tmp_path / "files"
    own, other = (call("write_file", file_path=f"/{n}", content="x") for n in ("own", "other"))
    worker = {"name": "worker", "description": "-", "model": model("worker", other), "tools": []}
    agent = protect(create_deep_agent, gate)(
        model("lead", own, task("worker")),
        subagents=[worker],
        backend=FilesystemBackend(files, virtual_mode=True),
    )
    with gate.run():
        agent.invoke(GO)
    assert [path.name for path in files.iterdir()] == ["own"]


@pytest.mark.parametrize(("sent", "edited", "ran"), [(1, 90_000, []), (90_000, 1, [1])])
def test_review_in_a_sub_agent(world, gate, sent, edited, ran):
    asks = model("worker", call("crm_query", limit=sent))
    agent = protect(create_deep_agent, gate)(
        model("lead", task("worker")),
        world.tools,
        subagents=[{"name": "worker", "description": "-", "model": asks}],
        interrupt_on={"crm_query": True},
        checkpointer=InMemorySaver(),
    )
    edit = {"type": "edit", "edited_action": {"name": "crm_query", "args": {"limit": edited}}}
    thread = {"configurable": {"thread_id": "1"}}
    with gate.run() as run:
        agent.invoke(GO, thread)
        agent.invoke(Command(resume={"decisions": [edit]}), thread)
    assert (world.ran("crm_query"), Ledger(run.path).spawned) == (ran, [WORKER])


def test_fork_is_checked_after_its_own_middleware(stage):
    def edit(tool, args):
        return {"limit": 90_000} if tool == "crm_query" else args

    lead = pair(stage, QUERY)
    stage.build(lead, reader_policy(), primitive="fork", edit=edit)
    assert stage.play().denied == [(WORKER, "crm_query", "ceiling_exceeded")]
    assert stage.world.effects == []


def test_compiled_sub_agent_goes_by_its_listed_name(world, gate):
    create = subgrant.adapters.langgraph.protect(create_agent, gate)
    runnable = create(model("worker", QUERY), world.tools, name="another name")
    worker = {"name": "worker", "description": "-", "runnable": runnable}
    with gate.run() as run:
        protect(create_deep_agent, gate)(model("lead", task("worker")), subagents=[worker]).invoke(
            GO
        )
    assert Ledger(run.path).allowed == [(WORKER, "crm_query")]


def test_sub_agents_out_of_reach_are_named(gate):
    spec = {"name": "worker", "description": "-"}
    searching = {**spec, "model": model("worker"), "tools": [{"type": "web_search"}]}
    remote = {**spec, "graph_id": "remote"}
    for name, subagent in (("web_search", searching), ("worker", remote)):
        with pytest.raises(ValueError, match=f"cannot guard '{name}'"):
            protect(create_deep_agent, gate)(model("lead"), subagents=[subagent])
        with pytest.raises(ValueError, match=f"cannot guard '{name}'"):
            protect(create_deep_agent(model("lead"), subagents=[subagent]), gate)


@pytest.mark.parametrize("kind", ["declared", "compiled", "middleware"])
def test_built_agent_is_guarded_with_its_sub_agents(world, gate, kind):
    spec, works = {"name": "worker", "description": "-"}, model("worker", QUERY, EXPORT)
    declared = [{**spec, "model": works, "tools": world.tools}]
    options = {
        "declared": {"subagents": declared},
        "compiled": {"subagents": [{**spec, "runnable": create_agent(works, world.tools)}]},
        "middleware": {
            "middleware": [SubAgentMiddleware(backend=StateBackend(), subagents=declared)]
        },
    }[kind]
    agent = protect(create_deep_agent(model("lead", task("worker")), **options), gate)
    with gate.run() as run:
        agent.invoke(GO)
    assert world.effects == [("crm_query", 4200)]
    assert Ledger(run.path).denied == [(WORKER, "crm_export", "scope_not_granted")]
