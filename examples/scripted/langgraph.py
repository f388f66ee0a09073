"""A LangChain chat model that plays a `Script`."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    script: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        calls = self.script.reply(repr(messages))
        tool_calls = [{"name": each.tool, "args": each.args, "id": each.id} for each in calls]
        message = AIMessage("" if calls else self.script.answer, tool_calls=tool_calls)
        return ChatResult(generations=[ChatGeneration(message=message)])
