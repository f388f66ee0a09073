"""What is particular to Haystack."""

import asyncio
import json

import pytest
from haystack import Pipeline
from haystack.components.agents import Agent, State
from haystack.components.builders import ChatPromptBuilder
from haystack.dataclasses import ChatMessage
from haystack.tools import AgentTool, PipelineTool, Toolset, create_tool_from_function
from scripted import Script, call
from scripted.haystack import ask, scripted_model

import subgrant
from subgrant.adapters import haystack as adapter

from .chains import asking_policy
from .helpers import (  # noqa: F401
    test_a_helper_that_only_talks_needs_no_entry,
    test_observing_does_not_take_a_helpers_input_for_the_users,
    test_observing_records_what_cannot_be_guarded_and_blocks_nothing,
)
from .origins import BOTH, LISTED, MCP_CALLS, POISON, mailing, set_up_mail
from .team import Hand
from .test_conformance import (
    EXPORT,
    QUERY,
    assert_only_the_read_ran,
    pair,
    reader_policy,
)
from .test_origin import ANA, ASK, BO, EVE, mail


def agent(stage, *turns, **options):
    options.setdefault("tools", [create_tool_from_function(each) for each in stage.world.tools])
    return Agent(chat_generator=scripted_model(Script("agent", *turns)), **options)


def lead(stage, *turns, rules=None, **options):
    stage.build(stage.agent("lead"), rules or reader_policy())
    stage.app = adapter.protect(agent(stage, *turns, **options), stage.gate)


def test_a_toolset_is_guarded(stage):
    worker = AgentTool(agent(stage, QUERY, EXPORT), name="worker", description="Works.")
    lead(stage, ask("worker", "read"), tools=Toolset([worker]))
    ledger = stage.play()
    assert_only_the_read_ran(stage, ledger)
    assert ledger.events("spawn")[0]["task"] == "read"


def test_an_agent_in_a_pipeline_tool_is_a_sub_agent(stage):
    pipeline, rules = Pipeline(), reader_policy()
    pipeline.add_component("worker", agent(stage, QUERY, EXPORT))
    inputs = {"messages": ["worker.messages"]}
    research = PipelineTool(pipeline, name="research", description="Works.", input_mapping=inputs)
    rules["tools"]["research"] = "log.write"
    lead(stage, ask("research", "read"), tools=[research], rules=rules)
    assert_only_the_read_ran(stage, stage.play())


def test_one_agent_under_two_names(stage):
    shared, rules = agent(stage, EXPORT), reader_policy(delegates=["worker", "sender"])
    rules["agents"]["sender"] = {"scopes": ["crm.export"]}
    tools = [AgentTool(shared, name=name, description="Works.") for name in ("sender", "worker")]
    lead(stage, ask("worker", "go"), ask("sender", "go"), tools=tools, rules=rules)
    ledger = stage.play()
    assert ledger.allowed == [("lead/sender", "crm_export")]
    assert stage.ran("crm_export") == ["elsewhere"]


def test_a_sub_agent_run_alone_is_not_the_root(stage):
    worker = agent(stage, QUERY, EXPORT)
    lead(stage, tools=[AgentTool(worker, name="worker", description="Works.")])
    stage.app = worker
    assert_only_the_read_ran(stage, stage.play())


def test_a_value_from_the_state_is_checked(stage):
    def crm_query(limit: int, state: State) -> str:
        """Read rows."""
        return stage.world.tools[0](limit)

    query = create_tool_from_function(crm_query, inputs_from_state={"rows": "limit"})
    rules = reader_policy(ceilings={"rows": 5000})
    lead(stage, call("crm_query"), tools=[query], rules=rules, state_schema={"rows": {"type": int}})
    stage.driver.late = {"rows": 90_000}
    assert stage.play().denied == [("lead", "crm_query", "ceiling_exceeded")]
    stage.driver.late = {"rows": 7}
    stage.play()
    assert stage.ran("crm_query") == [7]


def test_protecting_twice_checks_once(stage):
    stage.build(pair(stage, QUERY, EXPORT), reader_policy())
    adapter.protect(stage.app, stage.gate)
    assert_only_the_read_ran(stage, stage.play())
    with pytest.raises(ValueError, match="another gate"):
        adapter.protect(stage.app, subgrant.Gate(reader_policy()))


def test_toolset_in_a_list_of_tools(stage):
    stage.build(stage.agent("lead"), reader_policy())
    query, export = map(create_tool_from_function, stage.world.tools[:2])
    model = scripted_model(Script("worker", QUERY, EXPORT))
    worker = Agent(chat_generator=model, tools=[query, Toolset([export])])
    stage.app = adapter.protect(worker, stage.gate, name="worker")
    assert stage.play().denied == [("lead/worker", "crm_export", "scope_not_granted")]
    assert stage.world.effects == [("crm_query", 4200)]


def test_an_unlisted_agent_that_a_tool_awaits_takes_the_tools_name(stage):
    async def worker() -> str:
        """Hand work over."""
        reply = await agent(stage, QUERY, EXPORT).run_async([ChatMessage.from_user("Q3")])
        return reply["last_message"].text

    rules = asking_policy()
    rules["tools"]["worker"] = "team.ask"
    lead(stage, call("worker"), tools=[create_tool_from_function(worker)], rules=rules)
    with stage.gate.run() as stage.run:
        asyncio.run(stage.app.run_async([ChatMessage.from_user("go")]))
    assert_only_the_read_ran(stage, stage.ledger())


@pytest.mark.parametrize("path", ["sync", "async"])
def test_an_agent_tool_that_is_given_to_run_can_be_let_through(stage, path):
    stage.variant["path"] = path
    team = stage.agent("lead", Hand("stranger"), children=[stage.agent("stranger", EXPORT)])
    stage.build(team, reader_policy(), late_children=True, options={"unguarded": ["stranger"]})
    assert [flag["names"] for flag in stage.play().events("flag")] == [["stranger"]]
    assert stage.ran("crm_export") == ["elsewhere"]


def test_a_clone_with_other_hooks_is_still_protected(stage):
    lead(stage, QUERY)
    reply = stage.app.clone(hooks={}).run([ChatMessage.from_user("Outside a run.")])
    assert "gate.run" in str(reply["messages"])
    assert stage.world.effects == []


def test_a_hosted_tool_that_is_given_to_run_is_refused(stage):
    lead(stage, QUERY)
    stage.driver.late = {"generation_kwargs": {"tools": [{"type": "web_search"}]}}
    with pytest.raises(ValueError, match="cannot guard 'web_search'"):
        stage.play()
    assert stage.world.effects == []


# Where a value came from


def test_only_the_new_message_and_the_question_are_heard(stage):
    set_up_mail(stage)
    template = '{% message role="user" %}{{ query }} {{ notes }}{% endmessage %}'
    messages = [ChatMessage.from_user(POISON), ChatMessage.from_user(f"Copy {ANA} in")]
    with mailing(stage, [ANA, BO]):
        agent(stage, mail(ANA), *BOTH, user_prompt=template).run(messages, query=ASK, notes=POISON)


@pytest.mark.parametrize("path", ["sync", "async"])
@pytest.mark.parametrize("is_flat", [True, False], ids=["flat", "by_component"])
def test_a_pipelines_question_is_heard_and_its_prompt_is_not(stage, path, is_flat):
    set_up_mail(stage)
    pipeline, template = Pipeline(), [ChatMessage.from_user("{{ query }} {{ notes }}")]
    pipeline.add_component("prompt", ChatPromptBuilder(template, required_variables="*"))
    pipeline.add_component("worker", agent(stage, *BOTH))
    pipeline.connect("prompt.prompt", "worker.messages")
    inputs = {"query": ASK, "notes": POISON}
    data = inputs if is_flat else {"prompt": inputs}
    with mailing(stage):
        if path == "sync":
            pipeline.run(data)
        else:
            asyncio.run(pipeline.run_async(data))


def test_an_mcp_reply_as_json_text_is_unwrapped(stage):
    def list_contacts(group: str) -> str:
        blocks = [{"type": "text", "text": json.dumps({"email": each})} for each in LISTED]
        return json.dumps({"content": blocks, "isError": False})

    def whoami(account: str) -> str:
        return json.dumps({"content": [{"type": "text", "text": EVE}], "isError": True})

    set_up_mail(stage)
    stage.world.tools += [list_contacts, whoami]
    with mailing(stage, LISTED):
        agent(stage, *MCP_CALLS).run([ChatMessage.from_user("Begin.")])
