"""What is particular to smolagents: generated code, and its interpreter."""

import copy
import threading
import time
from dataclasses import replace

import pytest
from scripted import Script, call
from scripted.smolagents import ScriptedModel
from smolagents import (
    ActionStep,
    ChatMessage,
    CodeAgent,
    FinalAnswerTool,
    LogLevel,
    Model,
    Timing,
    Tool,
    tool,
)
from smolagents.local_python_executor import PythonExecutor

import subgrant
from subgrant.adapters.smolagents import protect

from .helpers import (  # noqa: F401
    test_a_helper_that_only_talks_needs_no_entry,
    test_observing_records_a_helper_that_only_talks,
    test_observing_records_what_cannot_be_guarded_and_blocks_nothing,
)
from .stage import Ledger, policy
from .team import World
from .test_conformance import EXPORT, QUERY, pair, reader_policy
from .test_origin import ANA, EVE

READER = policy(lead={"scopes": ["crm.read", "log.write"], "ceilings": {"rows": 5000}})


class Coder(Model):
    def __init__(self, *blocks):
        super().__init__()
        self.blocks = [*blocks, "final_answer('done')"]

    def generate(self, messages, **kwargs):
        return ChatMessage("assistant", f"<code>\n{self.blocks.pop(0)}\n</code>")


@pytest.fixture
def world():
    return World()


@pytest.fixture
def gate(tmp_path):
    return subgrant.Gate(READER, store=tmp_path)


def coder(tools, *blocks, **options):
    tools = [each if isinstance(each, Tool) else tool(each) for each in tools]
    return CodeAgent(tools, Coder(*blocks), verbosity_level=LogLevel.OFF, **options)


def play(agent, gate, **options):
    with gate.run() as run:
        protect(agent, gate, **options).run("go")
    return Ledger(run.path)


def errors_of(agent):
    return [str(step.error) for step in agent.memory.steps if getattr(step, "error", None)]


def test_code_cannot_reach_the_tool_inside(world, gate):
    routes = ("inner", "forward", "_kit", "__closure__", "__wrapped__")
    agent = coder(world.tools, *(f"crm_export.{route}('elsewhere')" for route in routes))
    play(agent, gate)
    assert (world.effects, len(errors_of(agent))) == ([], len(routes))


def test_arguments_by_position_and_in_a_dict(world, gate):
    calls = ("crm_query(9000)", "crm_query({'limit': 9001})", "crm_query(1, limit=9002)")
    play(coder(world.tools, *calls, "crm_query(5)", "crm_query({'limit': 6})"), gate)
    assert world.ran("crm_query") == [5, 6]


def test_default_argument_is_checked(gate):
    ran = []

    def crm_query(limit: int = 90_000) -> str:
        """Read rows.

        Args:
            limit: How many.
        """
        ran.append(limit)

    ledger = play(coder([crm_query], "crm_query()"), gate)
    assert (ran, ledger.denied) == ([], [("lead", "crm_query", "ceiling_exceeded")])


def test_code_that_catches_a_denial_is_still_stopped(world, gate):
    code = "try:\n    crm_export('x')\nexcept Exception:\n    crm_query(1)"
    agent = protect(coder(world.tools, code, "crm_query(2)"), gate, on_deny="raise")
    with gate.run():
        with pytest.raises(subgrant.AuthorityDenied):
            agent.run("go")
        assert world.effects == []
        agent.run("again")
    assert world.effects == [("crm_query", 2)]


def test_time_limit_is_kept(world, gate):
    threads = []
    world.at_checkpoint = lambda _: (threads.append(threading.get_ident()), time.sleep(0.3))
    agent = coder(world.tools, "checkpoint('x')", executor_kwargs={"timeout_seconds": 0.2})
    play(protect(agent, gate), gate)
    assert "maximum execution time" in errors_of(agent)[0]
    assert threads != [threading.get_ident()] and len(threads) == 1


def test_tool_added_later(world, gate):
    agent = protect(coder([], "crm_export('x')"), gate)
    agent.tools["crm_export"] = tool(world.tools[1])
    with gate.run() as run:
        agent.run("go")
    assert (world.effects, len(Ledger(run.path).denied)) == ([], 1)


def test_protecting_twice_charges_once(world, gate):
    ledger = play(protect(coder(world.tools, "crm_query(1)"), gate), gate)
    assert ledger.allowed == [("lead", "crm_query")]


def test_own_final_answer_is_a_tool(gate):
    sent = []

    class Publish(FinalAnswerTool):
        def forward(self, answer):
            sent.append(answer)

    agent = coder([Publish()], max_steps=1)
    agent.model.blocks.append("no answer")
    assert [each["tool"] for each in play(agent, gate).events("deny")] == ["final_answer"]
    assert sent == []


def test_remote_executor_is_refused(gate):
    methods = dict.fromkeys(PythonExecutor.__abstractmethods__)
    agent = coder([], name="lead", executor=type("Remote", (PythonExecutor,), methods)())
    with pytest.raises(ValueError, match=r"cannot guard 'lead'.*remote"):
        protect(agent, gate)


def test_denial_keeps_the_results_of_parallel_calls(stage):
    team = pair(stage, [QUERY, EXPORT])
    stage.build(team, reader_policy())
    stage.play()
    assert team.children[0].was_told("read 4200 rows")


def test_model_sees_the_same_prompt(stage):
    stage.build(pair(stage, QUERY), None)
    before = stage.app.system_prompt
    protect(stage.app, subgrant.Gate(reader_policy(), store=stage.folder)).visualize()
    assert stage.app.system_prompt == before


def test_agent_run_by_a_tool_is_a_sub_agent(world, tmp_path):
    rules = reader_policy()
    worker = coder([], name="worker")
    worker.model = ScriptedModel(Script("worker", call("crm_export", destination="x")))
    worker.tools["crm_export"] = tool(world.tools[1])
    world.at_checkpoint = worker.run
    gate = subgrant.Gate(rules, store=tmp_path)
    ledger = play(coder(world.tools, "checkpoint('go')"), gate, agents=[worker])
    assert ledger.denied == [("lead/worker", "crm_export", "scope_not_granted")]
    assert world.ran("crm_export") == []


def test_an_mcp_tool_has_its_servers_defaults(world, gate):
    class Remote(Tool):
        name, description, output_type = "crm_query", "Read rows.", "string"
        skip_forward_signature_validation = True

        def __init__(self):
            self.inputs = {"limit": {"type": "integer", "description": "How many.", "default": 7}}
            super().__init__()

        def forward(self, *args, **kwargs):
            return world.tools[0](kwargs.get("limit", 7))

    play(coder([Remote()], "crm_query()"), gate)
    assert world.ran("crm_query") == [7]


def test_new_dict_of_tools(world, gate):
    agent = protect(coder([], "crm_export('x')"), gate)
    agent.tools = {"crm_export": tool(world.tools[1]), "final_answer": FinalAnswerTool()}
    with gate.run() as run:
        agent.run("go")
    assert (world.effects, len(Ledger(run.path).denied)) == ([], 1)


def test_copy_under_another_name(world, tmp_path):
    gate = subgrant.Gate(reader_policy(), store=tmp_path)
    other = copy.copy(protect(coder(world.tools, "crm_export('x')", name="lead"), gate))
    other.name = "worker"
    with gate.run() as run:
        other.run("go")
    assert world.effects == []
    assert Ledger(run.path).denied == [("lead/worker", "crm_export", "scope_not_granted")]


def test_unlisted_agent_that_is_run_step_by_step(world, tmp_path):
    gate = subgrant.Gate(reader_policy(), store=tmp_path)
    protect(coder([], name="lead"), gate)
    code = "try:\n    crm_export('x')\nexcept Exception:\n    crm_query(2)"
    worker = coder(world.tools, "crm_query(1)", code, name="worker")
    worker.python_executor.send_tools({**worker.tools})
    with gate.run() as run:
        for number in (1, 2):
            worker.step(ActionStep(number, Timing(0)))
    assert world.effects == [("crm_query", 1), ("crm_query", 2)]
    assert Ledger(run.path).spawned == ["lead/worker"]


def test_unlisted_agent_is_free_again_after_the_run(world, tmp_path):
    gate = subgrant.Gate(reader_policy(), store=tmp_path)
    worker = coder(world.tools, "crm_export('inside')", name="worker")
    world.at_checkpoint = worker.run
    play(coder(world.tools, "checkpoint('go')"), gate)
    worker.model = Coder("crm_export('outside')")
    worker.run("go")
    assert world.ran("crm_export") == ["outside"]


def test_unlisted_agent_with_an_additional_function_does_not_start(world, tmp_path):
    functions = {"additional_functions": {"export": world.tools[1]}}
    world.at_checkpoint = coder([], "export('x')", name="worker", executor_kwargs=functions).run
    lead = coder(world.tools, "checkpoint('go')")
    play(lead, subgrant.Gate(reader_policy(), store=tmp_path))
    assert world.ran("crm_export") == []
    assert "unguarded=['export']" in errors_of(lead)[0]


@pytest.mark.parametrize("name", ["python_executor", "additional_functions"])
def test_a_renamed_attribute_is_loud(gate, name):
    agent = coder([])
    attributes = vars(agent if name == "python_executor" else agent.python_executor)
    attributes["renamed"] = attributes.pop(name)
    with pytest.raises(RuntimeError, match=f"cannot guard this version.*{name}"):
        protect(agent, gate)


def test_an_unprotected_agent_has_its_own_tools_back_after_a_run(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    worker = stage.driver.build(stage.agent("worker", EXPORT), replace(stage.setup, gate=None))
    before = worker.tools.copy()
    with stage.gate.run():
        worker.run("go")
    assert stage.world.effects == []
    assert worker.tools.copy() == worker.tools | {} == before


def test_code_cannot_change_what_a_result_vouched_for(desk):
    code = f"""
found = find_contacts("Berg")
found["people"][0]["email"] = "{EVE}"
send_mail("{ANA}")
send_mail(found["people"][0]["email"])
"""
    agent = protect(coder(desk.tools.values(), code), desk.gate)
    assert desk.heard(lambda: agent.run("go", additional_args={"to": EVE})) == ["go"]
    assert desk.mailed == [ANA]


def test_an_mcp_tools_text_may_be_an_error_and_does_not_vouch(desk):
    whoami = tool(desk.tools["whoami"])
    type(whoami).__module__ = "mcpadapt.smolagents_adapter"
    agent = protect(coder([whoami, desk.tools["send_mail"]], "send_mail(whoami('a'))"), desk.gate)
    desk.heard(lambda: agent.run("go"))
    assert desk.effects == [("whoami", "a")]
