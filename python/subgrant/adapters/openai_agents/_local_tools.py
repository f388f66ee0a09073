"""Tools that are not function tools, but whose executor is in this process.

For each call, the SDK is handed a copy of the tool whose executor and `needs_approval` ask first.
"""

from __future__ import annotations

import copy
import inspect
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

from agents import ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool, ShellTool
from agents.editor import ApplyPatchOperation
from agents.run_internal import tool_actions
from agents.sandbox.capabilities.tools import SandboxApplyPatchTool

from subgrant.adapters._kit import Args, Turn
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters.openai_agents._calls import Call
from subgrant.adapters.openai_agents._conversation import turn_of

KINDS = (ShellTool, LocalShellTool, ApplyPatchTool, CustomTool, ComputerTool)


def wrap_the_sdk() -> None:
    require(CustomTool, "runtime_needs_approval")
    require(SandboxApplyPatchTool, "parse_custom_input")
    require(tool_actions.ComputerAction, "_iter_actions", "_serialize_action_payload")
    wrap_once(tool_actions.ShellAction, "execute", _guarding)
    wrap_once(tool_actions.LocalShellAction, "execute", _guarding)
    wrap_once(tool_actions.ApplyPatchAction, "execute", _guarding)
    wrap_once(tool_actions.CustomToolAction, "execute", _guarding)
    wrap_once(tool_actions.ComputerAction, "execute", _guarding_computer)


def _guarding(execute: Callable[..., Any]) -> Callable[..., Any]:
    async def guarding(action: type, *, agent: Any, call: Any, **options: Any) -> Any:
        if turn := turn_of(agent):
            field, guard = _GUARDS[action.__name__]
            tool = getattr(call, field)
            if not _is_let_through(turn, tool):
                call, guarded = copy.copy(call), copy.copy(tool)
                guard(turn, tool, guarded)
                setattr(call, field, guarded)
        return await execute(action, agent=agent, call=call, **options)

    return guarding


def _is_let_through(turn: Turn, tool: Any) -> bool:
    if tool.name not in turn.kit.unguarded:
        return False
    turn.kit.flag_unguarded(turn.guard)
    return True


def _guard_shell(turn: Turn, tool: ShellTool, guarded: ShellTool) -> None:
    # Each command by itself: joined, an open quote in one would hide the next.
    check = _Check(turn, tool.name, lambda action: [{"command": c} for c in action.commands])
    guarded.needs_approval = partial(check.needs_approval, tool.needs_approval)
    guarded.executor = lambda request: check.run(
        request.data.action, request.data.call_id, _raise, tool.executor, request
    )


def _guard_local_shell(turn: Turn, tool: LocalShellTool, guarded: LocalShellTool) -> None:
    # An error from this executor would end the run, so a refusal is its output.
    check = _Check(turn, tool.name, _argv_parts)
    guarded.executor = lambda request: check.run(
        request.data.action, request.data.call_id, str, tool.executor, request
    )


def _argv_parts(action: Any) -> list[Args]:
    settings = {name: getattr(action, name) for name in ("env", "working_directory", "user")}
    given = {name: value for name, value in settings.items() if value}
    return [{"command": shlex.join(action.command), **given}]


def _guard_patch(turn: Turn, tool: ApplyPatchTool, guarded: ApplyPatchTool) -> None:
    check = _Check(turn, tool.name, _patch_parts)
    guarded.needs_approval = partial(check.needs_approval, tool.needs_approval)
    edit = partial(_edit, check, tool.editor)
    guarded.editor = SimpleNamespace(create_file=edit, update_file=edit, delete_file=edit)


async def _edit(check: _Check, editor: Any, operation: ApplyPatchOperation) -> Any:
    apply = getattr(editor, operation.type)
    return await check.run(operation, operation.call_id or "", _raise, apply, operation)


def _patch_parts(operation: ApplyPatchOperation) -> list[Args]:
    """A move is judged as a deletion and a creation, so that one rule on `path` binds both ends."""
    diff = {} if operation.diff is None else {"diff": operation.diff}
    if operation.move_to is None:
        return [{"type": operation.type, "path": operation.path, **diff}]
    return [
        {"type": "delete_file", "path": operation.path},
        {"type": "create_file", "path": operation.move_to, **diff},
    ]


def _guard_custom(turn: Turn, tool: CustomTool, guarded: CustomTool) -> None:
    check = _Check(turn, tool.name, partial(_text_parts, tool))
    needs_approval = partial(check.needs_approval, tool.runtime_needs_approval())
    vars(guarded)["runtime_needs_approval"] = lambda: needs_approval
    guarded.on_invoke_tool = lambda context, text: check.run(
        text, context.tool_call_id, _raise, tool.on_invoke_tool, context, text
    )


def _text_parts(tool: CustomTool, text: str) -> list[Args]:
    if not isinstance(tool, SandboxApplyPatchTool):
        return [{"input": text}]
    try:
        return [part for each in tool.parse_custom_input(text) for part in _patch_parts(each)]
    except ValueError:
        # The tool would reject this patch too, and apply none of it.
        return [{"input": text}]


_GUARDS: dict[str, tuple[str, Callable[[Turn, Any, Any], None]]] = {
    "ShellAction": ("shell_tool", _guard_shell),
    "LocalShellAction": ("local_shell_tool", _guard_local_shell),
    "ApplyPatchAction": ("apply_patch_tool", _guard_patch),
    "CustomToolAction": ("custom_tool", _guard_custom),
}


@dataclass
class _Check:
    turn: Turn
    tool: str
    # From what the SDK passes to `needs_approval`, to the arguments that rules read.
    parts_of: Callable[[Any], list[Args]]

    async def needs_approval(self, own: Any, context: Any, request: Any, call_id: str) -> bool:
        if await _result(own(context, request, call_id) if callable(own) else own):
            return True
        return await Call(self.turn, self.tool, call_id, self.parts_of(request)).is_held()

    async def run(
        self, request: Any, call_id: str, refuse: Callable[[Exception], Any], body: Any, *args: Any
    ) -> Any:
        call = Call(self.turn, self.tool, call_id, self.parts_of(request))
        return await call.run(lambda _: _result(body(*args)), refuse)


def _guarding_computer(execute: Callable[..., Any]) -> Callable[..., Any]:
    async def guarding(kind: Any, *, agent: Any, action: Any, **options: Any) -> Any:
        tool, made = action.computer_tool, action.tool_call
        body = partial(execute, kind, agent=agent, action=action, **options)
        if (turn := turn_of(agent)) is None or _is_let_through(turn, tool):
            return await body()
        parts = [kind._serialize_action_payload(each) for each in kind._iter_actions(made)]
        # Its only result is a screenshot, so the model cannot be told of a refusal.
        return await Call(turn, tool.name, made.call_id, parts).run(lambda _: body(), _raise)

    return guarding


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _raise(refusal: Exception) -> NoReturn:
    raise refusal
