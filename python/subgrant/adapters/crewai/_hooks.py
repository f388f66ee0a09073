"""CrewAI's process-wide hooks. It runs the tool when one raises, so each catches its own errors."""

from __future__ import annotations

import copy
import logging
import threading
from functools import partial
from importlib import import_module
from typing import Any

from crewai import Agent
from crewai.hooks.dispatch import HookAborted, InterceptionPoint
from crewai.hooks.tool_hooks import ToolCallHookContext
from crewai.lite_agent import LiteAgent
from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure

from subgrant._errors import AuthorityError
from subgrant.adapters._kit import Kit, Step, Turn
from subgrant.adapters._kit.extend import require, require_fields, wrap_once
from subgrant.adapters._kit.values import follow_mcp, mcp_reply
from subgrant.adapters.crewai._calls import Call, counting, current_call
from subgrant.adapters.crewai._marks import was_ever_marked
from subgrant.adapters.crewai._work import Work, kit_for, role_of, unguardable, work_of

# The package has a function of the same name, which hides this module.
dispatch = import_module("crewai.hooks.dispatch")
_lock = threading.Lock()
_RUNS_AGENTS = "_subgrant_runs_agents"


def require_names() -> None:
    require(BaseAgentTool, "_get_coworker", "sanitize_agent_name")
    require(CrewStructuredTool, "_original_tool")
    require(Agent, "_original_role")
    require_fields(Agent, "a2a", "security_config")
    require_fields(LiteAgent, "a2a")


def install() -> None:
    wrap_once(dispatch, "_resolve_hooks", _with_our_hooks)
    # An executor copies the model's hooks when it is made, so they must be there already.
    _take_places()


def _with_our_hooks(original: Any) -> Any:
    def resolve_hooks(point: InterceptionPoint) -> Any:
        _take_places()
        return original(point)

    return resolve_hooks


def _take_places() -> None:
    """Come first and last among the hooks, whatever the app has registered or cleared since."""
    for point, first, last in (
        (InterceptionPoint.PRE_TOOL_CALL, [_open], [_before]),
        (InterceptionPoint.POST_TOOL_CALL, [_after], []),
        (InterceptionPoint.PRE_MODEL_CALL, [_before_model], []),
        (InterceptionPoint.PRE_STEP, [_before_step], []),
    ):
        with _lock:
            hooks = dispatch.get_global_hook_list(point)
            hooks[:] = [*first, *(hook for hook in hooks if hook not in (*first, *last)), *last]


def _before_step(context: Any) -> None:
    """Every task passes here, also one for an agent that another framework runs."""
    try:
        agent = context.agent
        if agent is not None and (kit := kit_for(agent, getattr(agent, "crew", None))):
            kit.refuse_unguardable(unguardable([agent]))
    except Exception as error:
        raise HookAborted(str(error)) from error


def _before_model(context: Any) -> None:
    try:
        if kit := kit_for(context.agent, context.crew):
            if context.agent is not None:
                kit.refuse_unguardable(unguardable([context.agent]))
            if stop := (work_of(context.agent) or kit.here()).stop:
                raise stop
    except Exception as error:
        # CrewAI swallows or retries any other exception.
        raise HookAborted(str(error)) from error


def _open(context: ToolCallHookContext) -> None:
    """The body gets this dict, even if a hook puts another on the context."""
    current_call.set(Call(context.tool_input, current_call.get(), not context.tool_input))


def _before(context: ToolCallHookContext) -> bool | None:
    call = current_call.get()
    if call is None:
        return False
    try:
        if kit := kit_for(context.agent, context.crew):
            _decide(kit, call, context)
            # Scoped hooks run later still, and must not change what has been checked.
            context.tool_input = copy.deepcopy(call.args)
        elif was_ever_marked(context.agent, context.crew):
            call.refusal = "This agent was protected in another process: call `protect` again."
    except Exception:
        logging.getLogger("subgrant").exception("a call could not be checked, so it is denied")
        call.refusal = "The call was denied, because it could not be checked."
    return None if call.refusal is None else False


def _decide(kit: Kit, call: Call, context: ToolCallHookContext) -> None:
    work = work_of(context.agent)
    if work is None and context.agent is not None:
        # A subclass began the work by a method of its own, so this call is all that we see of it.
        work = Work(kit, context.agent, context.crew, None)
        call.scope.callback(work.end)
        call.host = work.host
    try:
        turn = work.turn() if work else kit.nobody()
    except AuthorityError as error:
        call.refuse(error)
        return
    tool = context.tool
    if tool is not None and isinstance(tool._original_tool, BaseAgentTool):
        _delegate(turn, call, tool._original_tool)
        return
    fields = tool.args_schema.model_fields if tool and tool.args_schema else {}
    defaults = {name: each.default for name, each in fields.items() if not each.is_required()}
    options: dict[str, Any] = {"defaults": defaults, "capture": "framework_post_hook"}
    call.admit = partial(
        turn.call, context.tool_name, call.args, about=lambda: _about(tool), **options
    )
    call.tool = tool._original_tool if tool else None
    if tool and not hasattr(tool.func, "counts_attempts"):
        tool.func = counting(tool.func)
    call.take(step := call.admit())
    if _is_mcp(call.tool):
        follow_mcp(step)


def _about(tool: Any) -> dict[str, Any]:
    return {"description": tool.description, "schema": tool.args_schema.model_json_schema()}


def _is_mcp(tool: Any) -> bool:
    """CrewAI keeps only the text of an MCP result, and not always its error flag."""
    return type(tool).__module__.startswith("crewai.tools.mcp_")


def _delegate(turn: Turn, call: Call, tool: BaseAgentTool) -> None:
    """Decide the hand-off to whichever coworker the tool will pick."""
    asked = tool._get_coworker(str(call.args.get("coworker") or "")) or ""
    fold = tool.sanitize_agent_name
    coworker = next((each for each in tool.agents if fold(each.role) == fold(asked)), None)
    try:
        if coworker is not None:
            turn.kit.refuse_unguardable(unguardable([coworker]))
    except ValueError as error:
        call.refusal = str(error)
        return
    task = str(call.args.get("task") or call.args.get("question") or "")
    call.take(turn.delegate(role_of(coworker) if coworker else asked, task))


def _after(context: ToolCallHookContext) -> str | None:
    call = current_call.get()
    while call is not None and call.args is not context.tool_input:
        call = call.outer
    if call is None:
        return None
    current_call.set(call.outer)
    with call.scope:
        _record(call, context.raw_tool_result)
    return call.refusal and f"Error: {call.refusal}"


def _record(call: Call, result: Any) -> None:
    if not call.step:
        return
    # CrewAI reports these two only as text.
    text = result if isinstance(result, str) else ""
    if text.startswith("Tool execution blocked by hook."):
        call.step.abandon()
    elif isinstance(result, ToolFailure) or text.startswith("Error executing tool:"):
        call.step.failed()
    else:
        _mind_the_cache(call.step, call.tool)
        call.step.returned(mcp_reply(call.step) if _is_mcp(call.tool) else result)


def _mind_the_cache(step: Step, tool: Any) -> None:
    """A tool that once ran an agent may give that answer again from the cache, and run none."""
    if step.watch is None or tool is None:
        return
    if step.watch.has_run_agent or _RUNS_AGENTS in vars(tool):
        vars(tool)[_RUNS_AGENTS] = True
        step.ran_agent()
