"""A CrewAI model that plays a `Script`, with native tool calls or as ReAct text."""

import json
from typing import Any

from crewai import BaseLLM


class ScriptedModel(BaseLLM):
    model: str = "scripted"
    script: Any = None
    native: bool = True

    def call(self, messages, *args, **kwargs):
        calls = self.script.reply(json.dumps(messages, default=str))
        if not calls:
            return self.script.answer if self.native else f"Final Answer: {self.script.answer}"
        if not self.native:
            (only,) = calls
            return f"Thought: {only.id}\nAction: {only.tool}\nAction Input: {json.dumps(only.args)}"
        return [
            {"id": each.id, "function": {"name": each.tool, "arguments": json.dumps(each.args)}}
            for each in calls
        ]

    async def acall(self, messages, *args, **kwargs):
        return self.call(messages)

    def supports_function_calling(self):
        return self.native

    def get_input_tokens_count(self, *args, **kwargs):
        return 0
