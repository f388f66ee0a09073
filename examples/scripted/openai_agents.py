"""An OpenAI Agents model that plays a `Script`."""

import json

from agents import Model
from agents.testing import ScriptedModel as OneStep
from agents.testing import assistant_message, function_call


class ScriptedModel(Model):
    def __init__(self, script):
        self.script = script

    def _next(self, instructions, items):
        calls = self.script.reply((instructions or "") + json.dumps(items, default=str))
        output = [function_call(each.tool, each.args, call_id=each.id) for each in calls]
        return OneStep([output or [assistant_message(self.script.answer)]])

    async def get_response(self, system_instructions, input, *args, **kwargs):
        model = self._next(system_instructions, input)
        return await model.get_response(system_instructions, input, *args, **kwargs)

    def stream_response(self, system_instructions, input, *args, **kwargs):
        model = self._next(system_instructions, input)
        return model.stream_response(system_instructions, input, *args, **kwargs)
