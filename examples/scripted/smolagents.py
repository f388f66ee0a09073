"""A smolagents model that plays a `Script`, as tool calls or as code."""

import threading

from smolagents import ChatMessage, Model
from smolagents.models import ChatMessageToolCall, ChatMessageToolCallFunction

from . import Call


class ScriptedModel(Model):
    def __init__(self, script):
        super().__init__(model_id="scripted")
        self.script = script
        # Conversations that overlap share an agent's memory, but each has its own thread.
        self.turns = {}

    def generate(self, messages, tools_to_call_from=None, **kwargs):
        turn = self.turns.pop(threading.get_ident(), 0)
        calls = self.script.reply("\n".join(str(each.content) for each in messages), turn)
        if calls:
            self.turns[threading.get_ident()] = turn + 1
        calls = calls or [Call("final_answer", {"answer": self.script.answer}, "final")]
        if tools_to_call_from is None:
            code = "\n".join(f"print({each.tool}(**{each.args!r}))" for each in calls)
            return ChatMessage("assistant", f"<code>\n{code}\n</code>")
        tool_calls = [
            ChatMessageToolCall(ChatMessageToolCallFunction(c.args, c.tool), c.id, "function")
            for c in calls
        ]
        return ChatMessage("assistant", "", tool_calls)
