"""A CAMEL model that plays a `Script`, and those of the sub-agents that share it."""

import json

from camel.models.stub_model import StubModel
from camel.types import ChatCompletion, ChatCompletionChunk, ModelType


class ScriptedModel(StubModel):
    def __init__(self, script, *sub_agents, stream=False):
        super().__init__(ModelType.STUB, {"stream": stream})
        self.script = script
        self.sub_agents = sub_agents

    @property
    def token_limit(self):
        return 1_000_000

    def reply(self, history):
        """The next message's content, or its calls."""
        typed = (each for each in self.sub_agents if f"Sub-agent type: {each.name}\\n" in history)
        script = next(typed, self.script)
        return script.reply(history) or script.answer

    def _run(self, messages, response_format=None, tools=None):
        reply = self.reply(repr(messages))
        message, reason = {"role": "assistant", "content": reply}, "stop"
        if not isinstance(reply, str):
            calls = [
                {
                    "index": index,
                    "id": each.id,
                    "type": "function",
                    "function": {"name": each.tool, "arguments": json.dumps(each.args)},
                }
                for index, each in enumerate(reply)
            ]
            message, reason = {"role": "assistant", "tool_calls": calls}, "tool_calls"
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        common = {"id": "scripted", "model": "scripted", "created": 0, "usage": usage}
        choice = {"index": 0, "finish_reason": reason}
        if not self.model_config_dict["stream"]:
            choices = [{**choice, "message": message}]
            return ChatCompletion(object="chat.completion", choices=choices, **common)
        choices = [{**choice, "delta": message}]
        chunk = ChatCompletionChunk(object="chat.completion.chunk", choices=choices, **common)
        return (each for each in [chunk])

    async def _arun(self, messages, response_format=None, tools=None):
        response = self._run(messages)

        async def chunks():
            for chunk in response:
                yield chunk

        return chunks() if self.model_config_dict["stream"] else response
