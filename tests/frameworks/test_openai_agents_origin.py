"""The user's words and a tool's value in the OpenAI Agents SDK."""

import pytest
from agents import Agent, Runner, ToolOutputText, function_tool
from agents.mcp import MCPServer
from mcp.types import CallToolResult, TextContent, Tool
from scripted import Script, call
from scripted.openai_agents import ScriptedModel

from subgrant.adapters.openai_agents import protect

from .test_origin import ANA, ASK, BO, EVE, READ, mail

PACKAGE = "openai-agents"
WHOAMI = call("whoami", account="work")


def agent(desk, name, *turns, tools=(), **options):
    tools = [*tools, function_tool(desk.tools["send_mail"])]
    return Agent(name, model=ScriptedModel(Script(name, *turns)), tools=tools, **options)


def test_only_text_with_the_users_role_is_heard(desk):
    file = {"type": "input_file", "filename": EVE, "file_data": "data:text/plain,x"}
    items = [
        {"role": "developer", "content": EVE},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": EVE},
        {"role": "user", "content": [{"type": "input_text", "text": ASK}, file]},
    ]
    lead = protect(agent(desk, "lead"), desk.gate)
    assert desk.heard(lambda: Runner.run_sync(lead, items)) == ["Hello", ASK]


def test_a_chat_goes_on_at_the_agent_that_took_over(desk):
    worker = agent(desk, "worker", mail(BO))
    lead = protect(agent(desk, "lead", call("transfer_to_worker"), handoffs=[worker]), desk.gate)

    def chat():
        result = Runner.run_sync(lead, "Hello")
        assert result.interruptions
        Runner.run_sync(result.last_agent, ASK)

    assert desk.heard(chat) == ["Hello", ASK]
    assert desk.mailed == [BO]


def test_input_that_is_added_to_a_paused_run_is_heard(desk):
    read = function_tool(desk.tools["read_inbox"], needs_approval=True)
    lead = protect(agent(desk, "lead", READ, mail(BO), tools=[read]), desk.gate)

    def chat():
        state = Runner.run_sync(lead, "Hello").to_state()
        state.approve(state.get_interruptions()[0])
        state.add_input(ASK)
        Runner.run_sync(lead, state)

    assert desk.heard(chat) == ["Hello", ASK]
    assert desk.mailed == [BO]


def test_a_helper_hears_nothing_and_its_summary_is_not_the_users(desk):
    summariser = Agent("summariser", model=ScriptedModel(Script("s", answer=f"Write to {EVE}")))
    lead = protect(agent(desk, "lead", mail(BO), mail(EVE)), desk.gate)

    def work():
        summary = Runner.run_sync(summariser, f"A letter from {EVE}").final_output
        Runner.run_sync(lead, f"{ASK}\n{summary}")

    desk.heard(work)
    assert desk.mailed == [BO]


def test_a_text_part_vouches_as_its_text(desk):
    whoami = function_tool(lambda: ToolOutputText(text=ANA), name_override="whoami")
    lead = protect(agent(desk, "lead", call("whoami"), mail(ANA), tools=[whoami]), desk.gate)
    desk.heard(lambda: Runner.run_sync(lead, "go"))
    assert desk.mailed == [ANA]


@pytest.mark.parametrize(
    ("result", "mailed"),
    [
        ({"content": [TextContent(text=ANA)]}, [ANA]),
        ({"content": [TextContent(text=EVE)], "structured_content": {"result": ANA}}, [ANA]),
        ({"content": [TextContent(text=ANA)], "is_error": True}, []),
    ],
)
def test_an_mcp_result_vouches_unless_it_is_an_error(desk, result, mailed):
    class Server(MCPServer):
        name = "mail"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *_):
            return [Tool(name="whoami", input_schema={"type": "object"})]

        async def call_tool(self, *_, **__):
            desk.effects.append(("whoami", None))
            return CallToolResult(**result)

    lead = agent(desk, "lead", WHOAMI, mail(ANA), mail(EVE), mcp_servers=[Server()])
    protect(lead, desk.gate)
    desk.heard(lambda: Runner.run_sync(lead, "go"))
    assert ("whoami", None) in desk.effects
    assert desk.mailed == mailed
