"""A scripted Semantic Kernel chat service."""

import json
from typing import Any, ClassVar

from semantic_kernel.connectors.ai.chat_completion_client_base import ChatCompletionClientBase
from semantic_kernel.contents import (
    ChatMessageContent,
    FunctionCallContent,
    StreamingChatMessageContent,
    StreamingTextContent,
    TextContent,
)


def qualified(name):
    """A script's bare names are those of the plugin `tools`."""
    return name if "-" in name else f"tools-{name}"


class ScriptedModel(ChatCompletionClientBase):
    SUPPORTS_FUNCTION_CALLING: ClassVar[bool] = True
    script: Any

    def __init__(self, script):
        super().__init__(ai_model_id="scripted", script=script)

    def history(self, messages):
        items = [item for message in messages for item in message.items]
        return str([(getattr(item, "id", None), str(item)) for item in items])

    def _calls(self, chat_history):
        return [
            FunctionCallContent(
                id=each.id, index=n, name=qualified(each.tool), arguments=json.dumps(each.args)
            )
            for n, each in enumerate(self.script.reply(self.history(chat_history.messages)))
        ]

    async def _inner_get_chat_message_contents(self, chat_history, settings):
        items = self._calls(chat_history) or [TextContent(text=self.script.answer)]
        return [ChatMessageContent(role="assistant", items=items)]

    async def _inner_get_streaming_chat_message_contents(self, chat_history, settings, attempt=0):
        answer = StreamingTextContent(choice_index=0, text=self.script.answer)
        items = self._calls(chat_history) or [answer]
        yield [StreamingChatMessageContent(role="assistant", choice_index=0, items=items)]
