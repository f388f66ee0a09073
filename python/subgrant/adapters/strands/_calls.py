"""Each Strands tool call, checked inside all of its agent's hooks and middleware."""

from __future__ import annotations

import itertools
from contextlib import aclosing
from functools import partial
from typing import Any

from strands.agent._agent_as_tool import _AgentAsTool
from strands.interrupt import InterruptException
from strands.middleware import (
    ExecuteToolContext,
    ExecuteToolStage,
    InvokeModelStage,
    ToolResultEvent,
)
from strands.middleware._registry import MiddlewareRegistry
from strands.tools.decorator import DecoratedFunctionTool
from strands.types.tools import AgentTool

from subgrant.adapters._kit import Kit, Scope, Step, Turn, iterate_async, mcp_value, schema_defaults
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters._kit.marks import kit_of
from subgrant.adapters._kit.streams import Setting
from subgrant.adapters._kit.values import note_value, noted_value
from subgrant.adapters.strands._agents import MODULE, Caller, Events, caller, name_of, start


def install() -> None:
    require(AgentTool, "tool_type")
    require(_AgentAsTool, "agent")
    wrap_once(MiddlewareRegistry, "invoke", _checking)
    wrap_once(DecoratedFunctionTool, "_wrap_tool_result", _noting_values)


def child_of(tool: Any) -> Any:
    return tool.agent if isinstance(tool, _AgentAsTool) else None


def _noting_values(original: Any) -> Any:
    """Middleware sees a value only as text, which for a dataclass or a date is not JSON."""

    def wrap_tool_result(
        tool: Any, tool_use_id: str, result: Any, *args: Any, **kwargs: Any
    ) -> Any:
        event = original(tool, tool_use_id, result, *args, **kwargs)
        if event.tool_result is not result:
            note_value(tool_use_id, result)
        return event

    return wrap_tool_result


def _checking(original: Any) -> Any:
    def invoke(registry: Any, stage: Any, context: Any, terminal: Any) -> Any:
        if stage is ExecuteToolStage and (kit := kit_of(context.agent, MODULE)):
            terminal = partial(_check, kit, context.agent, terminal)
        elif stage is InvokeModelStage and (kit := kit_of(context.agent, MODULE)):
            kit.here().raise_if_stopped()
        return original(registry, stage, context, terminal)

    return invoke


async def _check(kit: Kit, agent: Any, run_tool: Any, context: ExecuteToolContext) -> Events:
    turn = kit.turn()
    is_direct = turn is None or turn.owner is not agent
    if turn is None or is_direct:
        # `agent.tool.name(...)`, which is a turn of one call.
        turn = await start(kit, agent)
    elif turn.is_over:
        # A queued background call inherits the context of an earlier one, maybe of another run.
        turn = kit.nobody()
    try:
        step = await _decide(turn, context)
        if step.held:
            # An interrupt that has a response returns. It approves nothing, so raise the next.
            for attempt in itertools.count():
                context.interrupt(f"subgrant-{attempt}", reason=step.held)
        if not step:
            yield _failure(context, step.error() if is_direct else step.refusal())
            return
        try:
            body = iterate_async(run_tool(context), _as_the_body(step, context.tool))
            async with aclosing(body):
                async for event in body:
                    # Strands stops reading at the last, so the outcome is recorded first.
                    _record(step, event)
                    yield event
        except InterruptException:
            step.pause()
            raise
        except BaseException as error:
            step.failed(error)
            raise
    finally:
        if is_direct:
            turn.end()


async def _decide(turn: Turn, context: ExecuteToolContext) -> Step:
    tool, use = context.tool, context.tool_use
    call_id, given = use["toolUseId"], use.get("input") or {}
    args = given if isinstance(given, dict) else {"input": given}
    if tool is None or tool.tool_type == "structured_output":
        return Step(turn)
    if tool.tool_type == "agent":
        return await turn.delegate_async(name_of(child_of(tool)) or tool.tool_name, args, call_id)
    if tool.tool_name == "handoff_to_agent" and turn.team and turn.team.peers:
        # The tool itself answers for a name that is not in the swarm.
        target = args.get("agent_name")
        is_peer = isinstance(target, str) and target in turn.team.peers
        return await turn.offer_async(str(target)) if is_peer else Step(turn)
    defaults = schema_defaults(tool.tool_spec["inputSchema"].get("json"))
    return await turn.call_async(
        tool.tool_name, args, call_id, defaults, about=lambda: _about(tool)
    )


def _about(tool: AgentTool) -> dict[str, Any]:
    spec: Any = tool.tool_spec
    about = {"description": spec["description"], "schema": spec["inputSchema"]["json"]}
    return about | ({"annotations": spec["annotations"]} if "annotations" in spec else {})


def _record(step: Step, event: Any) -> None:
    if "tool_interrupt_event" in event:
        step.pause()
    elif isinstance(event, ToolResultEvent):
        if (result := event.tool_result)["status"] == "error":
            step.failed(event.exception or "ToolError")
        else:
            step.returned(result, partial(_value_of, step))


def _value_of(step: Step, result: Any) -> Any:
    """What a function returned, or else what the blocks of the tool's own result hold."""
    if (value := noted_value(step, result["toolUseId"])) is not None:
        return value
    blocks = result.get("content") or []
    data = [block["json"] for block in blocks if "json" in block]
    if data and "structuredContent" not in result:
        return data[0] if len(data) == 1 else data
    texts = [{"type": "text", **block} for block in blocks if "text" in block]
    return mcp_value({**result, "content": texts})


def _as_the_body(step: Step, tool: AgentTool | None) -> Scope:
    call = Caller(step.turn, tool.tool_name, tool.tool_type == "agent") if tool else None
    return lambda: Setting(caller, call, step.scope())


def _failure(context: ExecuteToolContext, error: Exception) -> ToolResultEvent:
    call_id = context.tool_use["toolUseId"]
    content: Any = [{"text": str(error)}]
    return ToolResultEvent({"toolUseId": call_id, "status": "error", "content": content}, error)
