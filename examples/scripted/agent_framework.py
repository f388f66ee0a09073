"""A scripted Agent Framework chat client."""

from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    Message,
)


class ScriptedModel(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    def __init__(self, script):
        super().__init__()
        self.script = script

    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        shown = [(c.call_id, c.text, c.result) for message in messages for c in message.contents]
        contents = [
            Content.from_function_call(each.id, each.tool, arguments=each.args)
            for each in self.script.reply(str([options.get("instructions"), shown]))
        ] or [Content.from_text(self.script.answer)]

        async def updates():
            yield ChatResponseUpdate(role="assistant", contents=contents)

        async def response():
            return ChatResponse(messages=[Message(role="assistant", contents=contents)])

        return self._build_response_stream(updates()) if stream else response()
