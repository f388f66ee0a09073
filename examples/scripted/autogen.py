"""A scripted AutoGen model client."""

import json

from autogen_core import FunctionCall
from autogen_core.models import ChatCompletionClient, CreateResult, ModelInfo, RequestUsage

NO_USAGE = RequestUsage(prompt_tokens=0, completion_tokens=0)


class ScriptedModel(ChatCompletionClient):
    model_info = capabilities = ModelInfo(
        function_calling=True, vision=False, json_output=False, structured_output=False, family=""
    )

    def __init__(self, script):
        self.script = script

    async def create(self, messages, **options):
        calls = self.script.reply(str([message.content for message in messages]))
        asked = [FunctionCall(each.id, json.dumps(each.args), each.tool) for each in calls]
        return CreateResult(
            finish_reason="function_calls" if asked else "stop",
            content=asked or self.script.answer,
            usage=NO_USAGE,
            cached=False,
        )

    async def create_stream(self, messages, **options):
        yield await self.create(messages)

    async def close(self):
        pass

    def actual_usage(self):
        return NO_USAGE

    def count_tokens(self, messages, **options):
        return 0

    total_usage, remaining_tokens = actual_usage, count_tokens
