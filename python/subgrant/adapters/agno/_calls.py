"""Each Agno tool call, checked by a tool hook inside the user's own."""

from __future__ import annotations

import asyncio
import copy
import functools
import inspect
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from agno.exceptions import AgentRunException
from agno.tools import Function, FunctionCall
from agno.tools.function import ToolResult

from subgrant._errors import AuthorityError
from subgrant.adapters._kit import Kit, Step, Turn, iterate, iterate_async, mcp_value
from subgrant.adapters._kit.extend import require, require_fields, require_parameters, wrap_once
from subgrant.adapters._kit.fields import validated_defaults
from subgrant.adapters._kit.marks import kit_of
from subgrant.adapters.agno._agents import Start, cancel_if_stopped
from subgrant.adapters.agno._members import MODULE

# By module, Agno's own tools that do nothing but plan and start members. Each start is a hand-off.
_DELEGATING = {
    "agno.team._default_tools": {"delegate_task_to_member", "delegate_task_to_members"},
    "agno.team._task_tools": {
        *("create_task", "update_task_status", "list_tasks", "add_task_note"),
        *("execute_task", "execute_tasks_parallel", "mark_all_complete"),
    },
    "agno.workflow.agent": {"run_workflow"},
}


def install() -> None:
    require(Function, "_agent", "_team")
    require_fields(Function, "tool_hooks")
    require_parameters(FunctionCall, "_build_hook_args", "hook", "name", "func", "args")
    wrap_once(FunctionCall, "_build_hook_args", _knowing_the_check)
    wrap_once(FunctionCall, "execute", _checking)
    wrap_once(FunctionCall, "aexecute", _checking_async)


def _checking(original: Any) -> Any:
    def execute(call: Any, *args: Any, **kwargs: Any) -> Any:
        function = call.function
        _add_check(call, is_async=False)
        try:
            return original(call, *args, **kwargs)
        finally:
            call.function = function

    return execute


def _checking_async(original: Any) -> Any:
    async def aexecute(call: Any, *args: Any, **kwargs: Any) -> Any:
        function = call.function
        _add_check(call, is_async=True)
        try:
            return await original(call, *args, **kwargs)
        finally:
            call.function = function

    return aexecute


def _add_check(call: Any, *, is_async: bool) -> None:
    """Give this one call a copy of its function, with the check as the last hook."""
    function = call.function
    owner = function._agent or function._team
    # With no owner, it is Agno's own bookkeeping, such as a memory manager's.
    kit = None if owner is None else kit_of(owner, MODULE)
    if kit is None:
        return
    hooks = function.tool_hooks or []
    if hooks and not is_async and not kit.is_adopter and not owner.tool_hooks:
        hooks = [_made_sync(hook) for hook in hooks]
    checked = copy.copy(function)
    # Through `vars`, since pydantic's assignment is slow.
    vars(checked)["tool_hooks"] = [*hooks, _Check(kit, owner, call, is_async).check]
    vars(call)["function"] = checked


def _knowing_the_check(build: Any) -> Any:
    """Agno inspects a hook ten times to find its arguments, which costs more than the check."""

    def build_hook_args(call: Any, hook: Any, name: str, func: Any, args: Any) -> Any:
        if getattr(hook, "__func__", None) is _Check.check:
            return {"func": func}
        return build(call, hook, name, func, args)

    return build_hook_args


def _made_sync(hook: Any) -> Any:
    """On a protected agent, a tool's own async hook runs in a sync run too. It may be a gate."""
    if not inspect.iscoroutinefunction(hook):
        return hook

    @functools.wraps(hook)
    def run(**given: Any) -> Any:
        for name in given.keys() & {"function", "func", "function_call"}:
            given[name] = functools.partial(_call_from_async, given[name])
        return asyncio.run(hook(**given))

    return run


async def _call_from_async(function: Any, /, **args: Any) -> Any:
    return function(**args)


class _Check:
    def __init__(self, kit: Kit, owner: Any, call: Any, may_await: bool) -> None:
        self._kit, self._owner, self._call, self._may_await = kit, owner, call, may_await
        turn = kit.turn()
        self._turn = turn if turn and turn.owner is owner else None

    def check(self, func: Any) -> Any:
        """It is sync, since Agno skips an async hook in a sync run, but may give an awaitable."""
        function = self._call.function
        cancel_if_stopped(self._turn or self._kit.here())
        if function.name in _DELEGATING.get(getattr(function.entrypoint, "__module__", ""), ()):
            return func()
        if self._may_await and inspect.iscoroutinefunction(func):
            return self._check_async(func)
        try:
            turn = self._turn or self._start().turn()
        except AuthorityError as error:
            raise AgentRunException(str(error)) from error
        try:
            step = turn.call(**request_of(self._call))
            with _Running(step):
                return _returned(step, func())
        finally:
            self._end(turn)

    async def _check_async(self, func: Any) -> Any:
        try:
            turn = self._turn or await self._start().turn_async()
        except AuthorityError as error:
            raise AgentRunException(str(error)) from error
        try:
            step = await turn.call_async(**request_of(self._call))
            with _Running(step):
                return _returned(step, await func())
        finally:
            self._end(turn)

    def _start(self) -> Start:
        return Start(self._kit, self._owner, (), {})

    def _end(self, turn: Turn) -> None:
        """End a turn that was started for this call alone."""
        if turn is not self._turn:
            turn.end()


def request_of(call: Any) -> dict[str, Any]:
    """What `Turn.call` takes. The body gets these arguments, whatever hooks pass to each other."""
    function = call.function
    return {
        "tool": function.name,
        "args": call.arguments or {},
        "call_id": call.call_id,
        "defaults": validated_defaults(function.entrypoint),
        "about": lambda: _about(function),
    }


def _about(function: Any) -> dict[str, Any]:
    about = {"description": function.description or "", "schema": function.parameters}
    return about | ({"annotations": function.annotations} if function.annotations else {})


class _Running:
    """As `Step.running`, but the step stays open, since a generator's body has yet to run."""

    def __init__(self, step: Step) -> None:
        self._step = step

    def __enter__(self) -> None:
        step = self._step
        if not step:
            text = str(step.refusal())
            cancel_if_stopped(step.turn)
            raise AgentRunException(text)
        self._scope = step.scope()
        self._scope.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._scope.__exit__()
        if error is not None:
            self._step.failed(error)
        # The tool may have run a sub-agent.
        cancel_if_stopped(self._step.turn)


def _returned(step: Step, result: Any) -> Any:
    if isinstance(result, GeneratorType):
        return _yielded(step, result)
    if isinstance(result, AsyncGeneratorType):
        return _yielded_async(step, result)
    return step.returned(result, _value_of)


def _value_of(result: Any) -> Any:
    if not isinstance(result, ToolResult):
        return result
    # Agno reports the failure of an MCP tool only as text.
    is_error = result.content.startswith(("Error from MCP tool '", "MCP tool '", "Error: "))
    structured = (result.metadata or {}).get("structured_content")
    content = [{"type": "text", "text": result.content}]
    return mcp_value({"isError": is_error, "structuredContent": structured, "content": content})


def _yielded(step: Step, items: Iterator[Any]) -> Iterator[Any]:
    seen = []
    try:
        with closing(iterate(items, step.scope)) as scoped:  # type: ignore[type-var]
            for item in scoped:
                seen.append(item)
                yield item
    except BaseException as error:
        step.failed(error)
        raise
    step.returned(seen)


async def _yielded_async(step: Step, items: AsyncIterator[Any]) -> AsyncIterator[Any]:
    seen = []
    try:
        async with aclosing(iterate_async(items, step.scope)) as scoped:
            async for item in scoped:
                seen.append(item)
                yield item
    except BaseException as error:
        step.failed(error)
        raise
    step.returned(seen)
