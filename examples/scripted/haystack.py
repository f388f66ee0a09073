"""A Haystack chat generator that plays a `Script`."""

from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall

from . import call


def scripted_model(script):
    def respond(messages):
        calls = script.reply(repr(messages))
        if not calls:
            return script.answer
        made = [ToolCall(each.tool, dict(each.args), each.id) for each in calls]
        return ChatMessage.from_assistant(tool_calls=made)

    return MockChatGenerator(response_fn=respond)


def ask(agent, task):
    """The call of an `AgentTool`."""
    return call(agent, messages=[{"role": "user", "content": [{"text": task}]}])
