"""CrewAI: process-wide tool hooks, which act on protected agents and on any agent in a run."""

from __future__ import annotations

import copy
import logging
import threading
import uuid
from collections.abc import Iterable
from typing import Any, TypeVar

from crewai import Agent, Crew
from crewai.hooks.dispatch import HookAborted, InterceptionPoint, get_global_hook_list
from crewai.hooks.tool_hooks import ToolCallHookContext
from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure

from subgrant._errors import AuthorityError
from subgrant._gate import Gate
from subgrant._native import Guard
from subgrant.adapters._crewai_call import Call, counting, current_call
from subgrant.adapters._kit import Kit, OnDeny
from subgrant.adapters._kit.extend import require

__all__ = ["protect"]

Target = TypeVar("Target", bound=Crew | Agent)

# Copies keep a fingerprint's metadata, so that is where an agent or a crew names its kit.
_MARK = "subgrant"
_kits: dict[str, Kit] = {}
_lock = threading.Lock()


def protect(
    target: Target,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Agent] = (),
) -> Target:
    """Guard a `Crew` or an `Agent`, and every coworker that it delegates to, and return it."""
    if not isinstance(target, Crew | Agent):
        raise TypeError(f"protect needs a Crew or an Agent, not {type(target).__name__}")
    options: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded}
    kit = Kit(__name__, gate, hook="before_tool_call", halts=True, **options)
    require(BaseAgentTool, "_get_coworker")
    require(CrewStructuredTool, "_original_tool")
    require(Agent, "_original_role")
    members: list[Any] = [target, *agents]
    if isinstance(target, Crew):
        members += [*target.agents, target.manager_agent, *(task.agent for task in target.tasks)]
    members = [member for member in members if member is not None]
    why = "it works outside CrewAI's tool hooks"
    foreign = (m for m in members if not isinstance(m, Crew | Agent) or getattr(m, "a2a", None))
    kit.cannot_guard({_role(member): why for member in foreign})
    with _lock:
        # Many programs build a crew for each task, which must not leave a kit behind each time.
        same = (mark for mark, other in _kits.items() if _options(other) == _options(kit))
        mark = next(same, None) or uuid.uuid4().hex
        _kits[mark] = kit
    for member in members:
        member.security_config.fingerprint.metadata[_MARK] = mark
    _install()
    return target


def _options(kit: Kit) -> tuple[object, ...]:
    return kit.gate, kit.raises, kit.unguarded


def _install() -> None:
    """Take the first and last places among the hooks, whatever has been registered since."""
    for point, first, last in (
        (InterceptionPoint.PRE_TOOL_CALL, [_open], [_before]),
        (InterceptionPoint.POST_TOOL_CALL, [_after], []),
        (InterceptionPoint.PRE_MODEL_CALL, [_before_model], []),
    ):
        with _lock:
            hooks = get_global_hook_list(point)
            hooks[:] = [*first, *(hook for hook in hooks if hook not in (*first, *last)), *last]


def _mark(context: Any) -> str | None:
    configs = (getattr(each, "security_config", None) for each in (context.agent, context.crew))
    marks = (config.fingerprint.metadata.get(_MARK) for config in configs if config)
    return next(filter(None, marks), None)


def _kit(context: Any) -> Kit | None:
    """An agent made or restored after `protect` is guarded by the gate whose run it is in."""
    running = (kit for kit in reversed(list(_kits.values())) if kit.gate.current_run)
    return _kits.get(_mark(context) or "") or next(running, None)


def _role(agent: Any) -> str:
    """The role as written, since a kickoff's inputs must not choose an agent's permissions."""
    return " ".join((getattr(agent, "_original_role", None) or agent.role).split())


def _before_model(context: Any) -> None:
    _install()
    try:
        if kit := _kit(context):
            kit.stop_if_halted()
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
        if kit := _kit(context):
            call.refusal = _decide(kit, call, context)
            # Scoped hooks run later still, and must not change what has been checked.
            context.tool_input = copy.deepcopy(call.args)
        elif _mark(context):
            call.refusal = "This agent was protected in another process: call `protect` again."
    except Exception:
        # CrewAI runs the tool when a hook raises.
        logging.getLogger("subgrant").exception("a call could not be checked, so it is denied")
        call.refusal = "The call was denied, because it could not be checked."
    return None if call.refusal is None else False


def _decide(kit: Kit, call: Call, context: ToolCallHookContext) -> str | None:
    if kit.halted:
        return str(kit.halted)
    tool, args = context.tool, call.args
    try:
        guard = _acting(kit, context)
        if isinstance(original := getattr(tool, "_original_tool", None), BaseAgentTool):
            task = str(args.get("task") or args.get("question") or "")
            child = kit.spawn(guard, _coworker(original, args), task)
            call.scope.enter_context(kit.child(child))
            return None
    except AuthorityError as error:
        return kit.refusal(error)
    fields = tool.args_schema.model_fields if tool and tool.args_schema else {}
    defaults = {name: each.default for name, each in fields.items() if not each.is_required()}

    def admit() -> str | None:
        options: dict[str, Any] = {"defaults": defaults, "capture": "framework_post_hook"}
        permit = kit.admit(guard, context.tool_name, args, **options)
        call.permit = permit or None
        return None if permit else kit.refusal(permit)

    call.kit, call.admit = kit, admit
    call.scope.enter_context(kit.acting(guard))
    if tool and not hasattr(tool.func, "counts_attempts"):
        tool.func = counting(tool.func)
    return admit()


def _acting(kit: Kit, context: ToolCallHookContext) -> Guard | None:
    if context.agent is None:
        return None
    crew = context.crew
    # Where several agents take tasks in turn, the crew itself is their parent.
    takers = {id(task.agent) for task in crew.tasks} if crew and not crew.manager_agent else ()
    return kit.start(_role(context.agent), call_id="crew", nested=len(takers) > 1)


def _coworker(tool: BaseAgentTool, args: dict[str, Any]) -> str:
    """Whom the tool will pick."""
    asked = tool._get_coworker(str(args.get("coworker") or "")) or ""
    fold = tool.sanitize_agent_name
    return next((_role(each) for each in tool.agents if fold(each.role) == fold(asked)), asked)


def _after(context: ToolCallHookContext) -> str | None:
    call = current_call.get()
    while call is not None and call.args is not context.tool_input:
        call = call.outer
    if call is None:
        return None
    current_call.set(call.outer)
    call.scope.close()
    # CrewAI reports these two only as text.
    result = context.raw_tool_result
    text = result if isinstance(result, str) else ""
    if text.startswith("Tool execution blocked by hook."):
        call.finish(state="abandoned")
    else:
        failed = isinstance(result, ToolFailure) or text.startswith("Error executing tool:")
        call.finish("ToolError" if failed else None)
    return call.refusal and f"Error: {call.refusal}"
