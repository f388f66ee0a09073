"""Where LlamaIndex's tool calls and hand-offs are decided."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, get_args

from llama_index.core.agent.workflow.multi_agent_workflow import handoff
from llama_index.core.base.response.schema import RESPONSE_TYPE
from llama_index.core.tools import FunctionTool, ToolOutput
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent

from subgrant.adapters._kit import Kit, Step
from subgrant.adapters._kit.classes import wrap_subclasses
from subgrant.adapters._kit.extend import require
from subgrant.adapters._kit.fields import validated_defaults
from subgrant.adapters._kit.values import without_mcp
from subgrant.adapters.llama_index._conversation import Conversation, name_of
from subgrant.adapters.llama_index._places import Body, inside
from subgrant.adapters.llama_index._turns import PausingKit, call_id, conversation_of, kit_of

# The arguments of the call whose body is running, which an override's `super()` passes on.
_decided: ContextVar[object] = ContextVar("subgrant llama_index call", default=None)


def install(base: type) -> None:
    require(base, "_call_tool")
    wrap_subclasses(base, "_call_tool", _deciding)


def _deciding(call: Callable[..., Any]) -> Callable[..., Any]:
    async def deciding(workflow: Any, ctx: Context, tool: Any, tool_input: dict[str, Any]) -> Any:
        talk = conversation_of(workflow)
        kit = talk.kit if talk else kit_of(workflow)
        if kit is None or _decided.get() is tool_input:
            return await call(workflow, ctx, tool, tool_input)
        name = tool.metadata.get_name()
        if talk:
            step = await _decide(talk, ctx, tool, tool_input)
        else:
            step = await kit.nobody().call_async(name, tool_input)
        if not step:
            return refusal_of(step, tool, tool_input)
        token = _decided.set(tool_input)
        try:
            with step.running(), inside(Body()):
                output = finish(step, await call(workflow, ctx, tool, tool_input))
        finally:
            _decided.reset(token)
        # A sub-agent's refusal has become this tool's output by now.
        step.turn.raise_if_stopped()
        return output

    return deciding


def refusal_of(step: Step, tool: Any, args: dict[str, Any]) -> ToolOutput:
    """The failed result that tells the model why. Under `on_deny="raise"` it raises."""
    refusal = step.refusal()
    if step.turn.kit.raises:
        raise refusal
    name = tool.metadata.get_name()
    return ToolOutput(tool_name=name, content=str(refusal), raw_input=args, is_error=True)


def finish(step: Step, output: Any) -> Any:
    if not isinstance(output, ToolOutput):
        step.returned(output)
    elif output.is_error:
        step.failed(output.exception or "ToolError")
    else:
        step.returned(output.raw_output, _value_of)
    return output


def _value_of(raw: Any) -> Any:
    # A query engine's response is written by a model.
    return None if isinstance(raw, get_args(RESPONSE_TYPE)) else without_mcp(raw)


def about(tool: Any) -> dict[str, Any]:
    return {"description": tool.metadata.description, "schema": tool.metadata.get_parameters_dict()}


async def _decide(talk: Conversation, ctx: Context, tool: Any, args: dict[str, Any]) -> Step:
    turn, name = await talk.acting_agent(ctx), tool.metadata.get_name()
    if isinstance(tool, FunctionTool) and tool.real_fn is handoff:
        return await talk.offer(ctx, turn, args)
    if _is_listed_agent(talk.kit, name) or turn.names_agent(name):
        task = " ".join(each for each in args.values() if isinstance(each, str))
        return await turn.delegate_async(name, task, call_id.get(), must_start=True)
    step = await turn.call_async(
        name, args, call_id.get(), defaults_of(tool), about=lambda: about(tool)
    )
    if not step and step.approval_id and _may_pause(talk):
        talk.may_continue = True
        await _wait_for_answer(ctx, step.approval_id, str(step.error()))
    return step


def _is_listed_agent(kit: Kit, tool: str) -> bool:
    return tool in map(name_of, kit.agents) and not kit.lists_tool(tool)


def _may_pause(talk: Conversation) -> bool:
    kit = talk.kit
    return isinstance(kit, PausingKit) and kit.pause and not kit.is_adopter and talk.is_outermost


async def _wait_for_answer(ctx: Context, approval_id: str, message: str) -> None:
    """Pause the step. It starts again at each response, and so the call is decided again."""
    asking: Any = InputRequiredEvent(**{"prefix": message, "approval_id": approval_id})
    # Not by `requirements`, with which a restored context runs the step twice.
    for attempt in itertools.count():
        waiter = f"subgrant {approval_id} {call_id.get()} {attempt}"
        response = await ctx.wait_for_event(HumanResponseEvent, asking, waiter, timeout=None)
        if response.get("approval_id", approval_id) == approval_id:
            return
        asking = None


def defaults_of(tool: Any) -> dict[str, Any]:
    if not isinstance(tool, FunctionTool):
        return {}
    return {**validated_defaults(tool.real_fn), **tool.partial_params}
