"""A scripted AG2 model config."""

import json

from ag2.events import ToolCallEvent, ToolResultsEvent
from ag2.testing import TestClient, TestConfig


class ScriptedModel(TestConfig):
    def __init__(self, script):
        super().__init__()
        self.script = script

    def create(self):
        return self._respond

    async def _respond(self, messages, context, **options):
        batches = [event for event in messages if isinstance(event, ToolResultsEvent)]
        shown = [
            (each.parent_id, [getattr(part, "content", "") for part in each.result.parts])
            for batch in batches
            for each in batch.results
        ]
        calls = [
            ToolCallEvent(each.tool, id=each.id, arguments=json.dumps(each.args))
            for each in self.script.reply(str([context.prompt, shown]))
        ]
        client = TestClient(calls or self.script.answer, raise_tool_errors=False)
        return await client(messages, context)
