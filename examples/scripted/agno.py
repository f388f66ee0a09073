"""An Agno model that plays a `Script`."""

import json
from dataclasses import dataclass

from agno.models.base import Model
from agno.models.response import ModelResponse

from . import Script


@dataclass
class ScriptedModel(Model):
    id: str = "scripted"
    script: Script | None = None

    def invoke(self, messages, **_):
        history = repr([(each.content, each.tool_call_id) for each in messages])
        calls = [
            {
                "id": each.id,
                "type": "function",
                "function": {"name": each.tool, "arguments": json.dumps(each.args)},
            }
            for each in self.next_calls(history)
        ]
        if calls:
            return ModelResponse(role="assistant", tool_calls=calls)
        return ModelResponse(role="assistant", content=self.script.answer)

    def next_calls(self, history):
        return self.script.reply(history)

    async def ainvoke(self, **request):
        return self.invoke(**request)

    def invoke_stream(self, **request):
        yield self.invoke(**request)

    async def ainvoke_stream(self, **request):
        yield self.invoke(**request)

    def _parse_provider_response(self, response, **_):
        return response

    def _parse_provider_response_delta(self, response):
        return response
