"""A LlamaIndex model that plays a `Script`."""

from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM


def scripted_model(script):
    def respond(messages, **_):
        calls = script.reply(repr(messages))
        blocks = [
            ToolCallBlock(tool_call_id=each.id, tool_name=each.tool, tool_kwargs=dict(each.args))
            for each in calls
        ]
        if blocks:
            return ChatMessage(role="assistant", blocks=blocks)
        return ChatMessage(role="assistant", content=script.answer)

    return MockFunctionCallingLLM(response_generator=respond, is_chat_model=True)
