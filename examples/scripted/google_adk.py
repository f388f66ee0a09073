"""An ADK model that plays a `Script`."""

from typing import Any

from google.adk.models import BaseLlm, LlmResponse
from google.genai import types

from . import Call


class ScriptedModel(BaseLlm):
    model: str = "scripted"
    script: Any

    async def generate_content_async(self, llm_request, stream=False):
        history = "\n".join(
            each.model_dump_json(exclude_none=True) for each in llm_request.contents
        )
        calls = self.script.reply(f"{llm_request.config.system_instruction or ''}\n{history}")
        answer = self.script.answer
        if not calls and "finish_task" in llm_request.tools_dict:
            calls = [Call("finish_task", {"result": answer}, f"finish_{self.script.name}")]
        parts = [
            types.Part(function_call=types.FunctionCall(id=c.id, name=c.tool, args=c.args))
            for c in calls
        ]
        content = types.Content(role="model", parts=parts or [types.Part(text=answer)])
        if stream and not calls:
            yield LlmResponse(content=content, partial=True)
        usage = types.GenerateContentResponseUsageMetadata(total_token_count=0)
        yield LlmResponse(content=content, usage_metadata=usage)
