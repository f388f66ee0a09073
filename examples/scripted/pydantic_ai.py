"""A Pydantic AI model that plays a `Script`."""

import json

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel


def scripted_model(script):
    async def respond(messages, info):
        calls = [
            ToolCallPart(each.tool, each.args, each.id) for each in script.reply(repr(messages))
        ]
        return ModelResponse(calls or [TextPart(script.answer)])

    async def stream(messages, info):
        calls = script.reply(repr(messages))
        deltas = (DeltaToolCall(c.tool, json.dumps(c.args), tool_call_id=c.id) for c in calls)
        yield dict(enumerate(deltas)) or script.answer

    return FunctionModel(respond, stream_function=stream)
