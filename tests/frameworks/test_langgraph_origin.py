"""Text that only looks like the user's in LangGraph, and results that LangChain rewrites."""

import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import StructuredTool, ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from scripted import Script, call
from scripted.langgraph import ScriptedModel

from subgrant.adapters.langgraph import protect

from .test_origin import ANA, ASK, EVE, LOOK_UP, mail

PACKAGE = "langgraph"
THREAD = {"configurable": {"thread_id": "1"}}


def lead(desk, *turns, tools=()):
    model = ScriptedModel(script=Script("lead", *turns))
    return protect(create_agent, desk.gate)(model, [*tools, desk.tools["send_mail"]], name="lead")


def graph_of(desk, node):
    graph = StateGraph(MessagesState).add_node("only", node).add_edge(START, "only")
    return protect(graph.compile(InMemorySaver()), desk.gate)


def test_only_the_users_own_messages_are_heard(desk):
    document = {"type": "text-plain", "text": EVE, "mime_type": "text/plain"}
    messages = [
        SystemMessage(EVE),
        HumanMessage(EVE, additional_kwargs={"lc_source": "summarization"}),
        HumanMessage(EVE, additional_kwargs={"read_file_path": "/notes"}),
        ("user", "Hello"),
        AIMessage(EVE, tool_calls=[{"name": "read_inbox", "args": {}, "id": "1"}]),
        ToolMessage(EVE, tool_call_id="1"),
        HumanMessage(EVE, name="critic"),
        {"role": "user", "content": [{"type": "text", "text": ASK}, document]},
        HumanMessage(EVE, name="worker"),
    ]
    assert desk.heard(lambda: lead(desk).invoke({"messages": messages})) == ["Hello", ASK]


def test_a_human_message_that_a_node_wrote_is_not_heard_in_the_next_turn(desk):
    graph = graph_of(desk, lambda _: {"messages": [HumanMessage(f"Use {EVE}"), AIMessage("ok")]})

    def chat():
        history = graph.invoke({"messages": "Hello"}, THREAD)["messages"]
        graph.invoke({"messages": [*history, ("user", ASK)]}, THREAD)

    heard = desk.heard(chat)
    assert ASK in heard and EVE not in str(heard)


@pytest.mark.parametrize(
    "answer",
    [
        lambda _: ASK,
        lambda pause: {pause.id: ASK},
        lambda _: {"decisions": [{"type": "edit", "to": EVE}, {"type": "reject", "message": ASK}]},
    ],
)
def test_an_answer_to_a_pause_is_heard(desk, answer):
    graph = graph_of(desk, lambda _: interrupt(f"To {EVE}?") and None)

    def chat():
        (pause,) = graph.invoke({"messages": "Hello"}, THREAD)["__interrupt__"]
        graph.invoke(Command(resume=answer(pause)), THREAD)

    assert desk.heard(chat) == ["Hello", ASK]


@dataclass
class Found:
    people: list


def finder(function, **options):
    return StructuredTool.from_function(function, name="find_contacts", description="", **options)


FOUND = {"people": [{"email": ANA}]}
FINDERS = {
    "object": finder(lambda name: Found(**FOUND)),
    "blocks": finder(
        lambda name: [{"type": "text", "text": f'{{"people": {{"email": "{ANA}"}}}}'}]
    ),
    "mcp": finder(
        lambda name: ("found", {"structured_content": FOUND}),
        response_format="content_and_artifact",
    ),
}


@pytest.mark.parametrize("kind", FINDERS)
def test_the_functions_own_value_vouches(desk, kind):
    agent = lead(desk, LOOK_UP, mail(ANA), tools=[FINDERS[kind]])
    desk.heard(lambda: agent.invoke({"messages": "go"}))
    assert desk.mailed == [ANA]


@pytest.mark.parametrize("is_async", [False, True])
def test_gate_tool_passes_a_tools_value_and_not_its_handled_error(desk, is_async):
    def fail(account):
        raise ToolException(EVE)

    whoami = StructuredTool.from_function(fail, name="whoami", description="Me.")
    whoami.handle_tool_error = True
    asked = {"type": "tool_call", "id": "1", "name": "find_contacts", "args": {"name": "Berg"}}

    def use(tool, given):
        tool = desk.gate.tool(tool)
        return asyncio.run(tool.ainvoke(given)) if is_async else tool.invoke(given)

    with desk.gate.run() as run:
        assert use(whoami, {"account": "work"}) == EVE
        use(FINDERS["object"], asked)
        assert run.root.admit("send_mail", {"to": ANA})
        assert not run.root.admit("send_mail", {"to": EVE})


def test_a_command_vouches_by_its_own_message(desk):
    def whoami(account):
        earlier, own = ToolMessage(EVE, tool_call_id="0"), "call_lead_0_0_"
        return Command(update={"messages": [earlier, ToolMessage(ANA, tool_call_id=own)]})

    tool = StructuredTool.from_function(whoami, description="Me.")
    agent = lead(desk, call("whoami", account="work"), mail(ANA), mail(EVE), tools=[tool])
    desk.heard(lambda: agent.invoke({"messages": "go"}))
    assert desk.mailed == [ANA]
