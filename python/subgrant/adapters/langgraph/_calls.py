"""The check around each tool call: a `ToolNode`'s, or one that a node makes by itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant._langchain import checks_itself, describe, split_input, tool_defaults
from subgrant._langchain_results import Returned
from subgrant.adapters._kit import Kit, Step, Turn
from subgrant.adapters.langgraph._invocation import (
    Body,
    Invocation,
    LeftAlone,
    in_starters_place,
    inside,
    kit_for,
    place,
)
from subgrant.adapters.langgraph._marks import has_langflow_guard, kit_of
from subgrant.adapters.langgraph._models import asked_here
from subgrant.adapters.langgraph._positions import CHECKPOINTER, PUSH
from subgrant.adapters.langgraph._shapes import is_deep_task
from subgrant.adapters.langgraph._transfers import targets

Method = Callable[..., Any]
_REFUSALS = (AuthorityDenied, AuthorityError)


# Retries and `handle_tool_errors` swallow every other kind of exception.
class _CallDenied(AuthorityDenied, GraphBubbleUp):
    pass


class _HandoffRefused(AuthorityError, GraphBubbleUp):
    pass


def node_call(execute: Method) -> Method:
    """This is inside all middleware, so it sees each edit and each retry."""

    def checked(node: Any, request: ToolCallRequest, *args: Any) -> Any:
        if (call := _Call.by_node(node, request)) is None:
            return execute(node, request, *args)
        try:
            step = call.decide()
            if step.approval_id and not step:
                _pause(call, step, request)
            with call.body(step), step.running(), Returned(call.tool, step.watch) as returned:
                result = _finish(step, execute(node, request, *args), returned)
            call.transfer(result)
            return result
        except _REFUSALS as error:
            return call.refusal(error)

    return checked


def node_call_async(execute: Method) -> Method:
    async def checked(node: Any, request: ToolCallRequest, *args: Any) -> Any:
        if (call := _Call.by_node(node, request)) is None:
            return await execute(node, request, *args)
        try:
            step = await call.decide_async()
            if step.approval_id and not step:
                await call.kit.off_loop(_pause, call, step, request)
            with call.body(step), step.running(), Returned(call.tool, step.watch) as returned:
                result = _finish(step, await execute(node, request, *args), returned)
            if not isinstance(result, ToolMessage):
                await call.kit.off_loop(call.transfer, result)
            return result
        except _REFUSALS as error:
            return call.refusal(error)

    return checked


def direct_call(run: Method) -> Method:
    def checked(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if (call := _Call.direct(tool, tool_input, options.get("tool_call_id"))) is None:
            return run(tool, tool_input, *args, **options)
        call.find_caller()
        try:
            step = call.decide()
            with call.body(step), step.running(), Returned(tool, step.watch) as returned:
                result = _finish(step, run(tool, tool_input, *args, **options), returned)
            call.transfer(result)
            return result
        except _REFUSALS as error:
            return call.refusal(error)

    def placed(*args: Any, **options: Any) -> Any:
        with in_starters_place():
            return checked(*args, **options)

    return placed


def direct_call_async(run: Method) -> Method:
    async def checked(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if (call := _Call.direct(tool, tool_input, options.get("tool_call_id"))) is None:
            return await run(tool, tool_input, *args, **options)
        await call.kit.off_loop(call.find_caller)
        try:
            step = await call.decide_async()
            with call.body(step), step.running(), Returned(tool, step.watch) as returned:
                result = _finish(step, await run(tool, tool_input, *args, **options), returned)
            await call.kit.off_loop(call.transfer, result)
            return result
        except _REFUSALS as error:
            return call.refusal(error)

    async def placed(*args: Any, **options: Any) -> Any:
        with in_starters_place():
            return await checked(*args, **options)

    return placed


class _Call:
    def __init__(
        self,
        kit: Kit,
        tool: BaseTool | None,
        name: str,
        args: Mapping[str, Any],
        call_id: str | None,
    ) -> None:
        self.kit, self.tool, self.name, self.args, self.call_id = kit, tool, name, args, call_id
        self.defaults = tool_defaults(tool) if tool else {}
        self.about = partial(describe, tool) if tool else None
        # Whether `BaseTool.run` has begun already, and so will not be entered by the body.
        self.is_direct = False
        self.turn = kit.here()
        outer = place.get()
        self.invocation = outer if isinstance(outer, Invocation) else None
        # Inside `gate.handoff`, a node's calls are that sub-agent's and not the graph's.
        self._is_graphs = self.invocation is not None and self.invocation.actor is self.turn.actor

    @staticmethod
    def by_node(node: Any, request: ToolCallRequest) -> _Call | None:
        if isinstance(place.get(), LeftAlone) or (kit := _kit(node)) is None:
            return None
        tool, asked = request.tool, request.tool_call
        # Middleware can replace the tool, or the call's name, alone. The tool is what will run.
        name = tool.name if tool else asked["name"]
        return _Call(kit, tool, name, asked["args"], asked["id"])

    @staticmethod
    def direct(tool: BaseTool, tool_input: Any, call_id: str | None) -> _Call | None:
        """None for a call that is checked elsewhere, or is only a part of another tool's work."""
        outer = place.get()
        if isinstance(outer, Body) and outer.tool is tool and not outer.is_entered:
            outer.is_entered = True
            return None
        is_new_id = call_id is not None and not (
            isinstance(outer, Body) and outer.call_id == call_id
        )
        is_agents = isinstance(outer, Invocation) or (
            is_new_id and not isinstance(outer, LeftAlone)
        )
        is_checked = is_agents or kit_of(tool) or tool.name in asked_here()
        if not is_checked or (kit := _kit(tool)) is None:
            return None
        if checks_itself(tool, kit.gate) or has_langflow_guard(tool) or _is_executors_report(tool):
            return None
        args, injected = split_input(tool, tool_input)
        call = _Call(kit, tool, tool.name, args, call_id)
        call.defaults |= injected
        call.is_direct = True
        return call

    def find_caller(self) -> None:
        """Raises `AuthorityError` if the graph starts as an agent only now, and is refused."""
        if self.invocation is not None and self._is_graphs:
            self._is_graphs = False
            turn = self.invocation.agent()
            # A protected node or tool keeps its own options.
            self.turn = turn if turn.kit is self.kit else Turn(self.kit, turn.run, turn.actor)

    def decide(self) -> Step:
        self.find_caller()
        if self._is_left_to_the_tool():
            return Step(self.turn)
        if agent := self._sub_agent():
            return self.turn.delegate(agent, str(self.args.get("description", "")), self.call_id)
        return self.turn.call(self.name, self.args, self.call_id, self.defaults, about=self.about)

    async def decide_async(self) -> Step:
        if self.invocation is not None and self.invocation.has_started:
            self.find_caller()
        else:
            await self.kit.off_loop(self.find_caller)
        if self._is_left_to_the_tool() or self._sub_agent():
            return await self.kit.off_loop(self.decide)
        return await self.turn.call_async(
            self.name, self.args, self.call_id, self.defaults, about=self.about
        )

    def body(self, step: Step) -> AbstractContextManager[None]:
        """The place in which the body runs. A refused step raises here."""
        if not step:
            raise step.error()
        agent = (self._sub_agent() or self.name) if step.child else None
        body = Body(self.kit, self.invocation, self.tool, self.call_id, agent, self.is_direct)
        return inside(body)

    def transfer(self, result: Any) -> None:
        """A tool that sends the outer graph to another agent's node hands control to that agent."""
        if self.invocation is not None and not isinstance(result, ToolMessage):
            for node in targets(result):
                self.invocation.transfer(self.turn, node)

    def refusal(self, error: AuthorityDenied | AuthorityError) -> ToolMessage | str:
        """The failed result that tells the model why. Under `on_deny="raise"` it raises."""
        # With no agent around it, the error goes straight to the app, which may carry on.
        if self.turn.actor.is_in_conversation:
            self.turn.refuse(error)
        stop = self.turn.stop
        if isinstance(error, GraphBubbleUp):
            raise error
        if self.kit.raises or stop is not None:
            if isinstance(error, AuthorityDenied):
                raise _CallDenied(error.decision, str(error)) from None
            raise _HandoffRefused(str(error), error.reason, error.detail) from None
        if self.call_id is None and self.is_direct:
            return str(error)
        return ToolMessage(str(error), name=self.name, tool_call_id=self.call_id, status="error")

    def _is_left_to_the_tool(self) -> bool:
        """`@gate.tool` may know it by another name, which is the one that the policy lists."""
        tool = self.tool
        if tool is None:
            return False
        return has_langflow_guard(tool) or (
            self.kit.is_adopter and checks_itself(tool, self.kit.gate)
        )

    def _sub_agent(self) -> str | None:
        is_task = self.tool is not None and is_deep_task(self.tool)
        return str(self.args.get("subagent_type")) if is_task else None


def _finish(step: Step, result: Any, returned: Returned) -> Any:
    if isinstance(result, ToolMessage) and result.status == "error":
        step.failed()
    else:
        step.returned(result, returned.value)
    return result


def _is_executors_report(tool: BaseTool) -> bool:
    """An `AgentExecutor` tells its model of a bad reply through tools that do nothing else."""
    is_built_in = type(tool).__module__.startswith("langchain_classic.agents.")
    return is_built_in and tool.name in ("_Exception", "invalid_tool")


def _kit(target: object) -> Kit | None:
    """A protected graph's own nodes and tools count as protected."""
    outer, kit = place.get(), kit_for(target)
    if kit and kit.is_adopter and isinstance(outer, Invocation) and outer.kit.gate is kit.gate:
        return outer.kit
    return kit


def _pause(call: _Call, step: Step, request: ToolCallRequest) -> None:
    has_checkpointer = request.runtime.config.get("configurable", {}).get(CHECKPOINTER)
    if has_checkpointer and _is_alone_in_its_step(call, request):
        # A resume value carries no authority: only an answer in the ledger ends the wait.
        held = step.look_up_hold()
        while held:
            interrupt(held)


def _is_alone_in_its_step(call: _Call, request: ToolCallRequest) -> bool:
    """On resume the whole step runs again, so a pause would repeat its other calls."""
    triggers = request.runtime.config.get("metadata", {}).get("langgraph_triggers", ())
    if call.invocation and call.invocation.shape.is_prebuilt and PUSH in triggers:
        # A prebuilt agent sends each call to a step of its own.
        return True
    state = request.state
    if not isinstance(state, list):
        is_mapping = isinstance(state, Mapping)
        state = state.get("messages", []) if is_mapping else getattr(state, "messages", [])
    asked = next((each for each in reversed(state) if isinstance(each, AIMessage)), None)
    return asked is not None and len(asked.tool_calls) == 1
