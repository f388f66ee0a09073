"""The user's words and a tool's value in Google ADK."""

import asyncio

import pytest
from google.adk.agents import LlmAgent
from google.adk.runners import InMemoryRunner
from google.genai import types
from scripted import Script, call
from scripted.google_adk import ScriptedModel

from subgrant.adapters.google_adk import protect
from subgrant.adapters.google_adk._origin import said_in

from .test_origin import ANA, ASK, EVE, mail

PACKAGE = "google-adk"


def heard(desk, parts, *turns, tools=(), role="user"):
    model, tools = ScriptedModel(script=Script("lead", *turns)), [*tools, desk.tools["send_mail"]]
    runner = protect(InMemoryRunner(LlmAgent(name="lead", model=model, tools=tools)), desk.gate)

    async def converse():
        where = {"user_id": "ana", "session_id": "1"}
        await runner.session_service.create_session(app_name=runner.app_name, **where)
        message = types.Content(role=role, parts=parts)
        return [event async for event in runner.run_async(**where, new_message=message)]

    return desk.heard(lambda: asyncio.run(converse()))


def test_a_file_and_another_agents_words_are_not_heard(desk):
    parts = [
        types.Part(text=ASK),
        types.Part.from_bytes(data=EVE.encode(), mime_type="text/plain"),
        types.Part(text=EVE, thought=True),
        types.Part(text="For context:"),
        types.Part(text=f"[reader] said: {EVE}"),
    ]
    assert heard(desk, parts) == [ASK]


def test_a_models_message_that_is_passed_on_is_not_heard(desk):
    assert heard(desk, [types.Part(text=EVE)], role="model") == []


def test_an_answer_to_a_request_for_input_is_the_users_and_a_tools_response_is_not():
    parts = [
        types.Part.from_function_response(name="adk_request_input", response={"result": ASK}),
        types.Part.from_function_response(name="read_inbox", response={"result": EVE}),
    ]
    assert said_in(types.UserContent(parts)) == ASK


@pytest.mark.parametrize(("error", "mailed"), [(None, [ANA]), ("it is down", [])])
def test_a_result_that_reports_an_error_does_not_vouch(desk, error, mailed):
    def find_contacts():
        return {"error": error, "people": [{"email": ANA}]}

    heard(desk, [types.Part(text="go")], call("find_contacts"), mail(ANA), tools=[find_contacts])
    assert desk.mailed == mailed
