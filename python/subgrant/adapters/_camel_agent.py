"""A guarded CAMEL `ChatAgent`, and the `AgentToolkit` that starts its sub-agents."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from camel.agents.chat_agent import AsyncStreamingChatAgentResponse, StreamingChatAgentResponse
from camel.toolkits import AgentToolkit

from subgrant._errors import AuthorityError
from subgrant.adapters._camel_tools import CheckedTool, Stop
from subgrant.adapters._kit import Kit
from subgrant.adapters._kit.extend import Guarded, extend, inherited, require
from subgrant.adapters._kit.turns import Turn

_DEFAULT_ROLES = ("assistant", "Assistant", "System")


def guard_agent(kit: Kit, agent: Any, name: str | None) -> None:
    external = sorted(agent._get_external_tool_names())
    kit.cannot_guard(dict.fromkeys(external, "your own code runs an external tool"))
    extend(agent, _Agent, kit)
    agent._subgrant_name = name
    agent._guard_tools()


def _in_context(method: str) -> property:
    """A method that CAMEL hands to a thread, bound to the context of the code that does so."""

    def bind(self: Any) -> Any:
        bound = getattr(inherited(self), method)
        return functools.partial(contextvars.copy_context().run, bound)

    return property(bind)


class _Agent(Guarded):
    _subgrant_name: str | None
    tool_dict: dict[str, Any]

    _step_impl = _in_context("_step_impl")
    _execute_tool_from_stream_data = _in_context("_execute_tool_from_stream_data")

    def step(self, input_message: Any, *args: Any, **kwargs: Any) -> Any:
        is_sub_agent = hasattr(self, "_subgrant_turn")
        turn = self._begin(input_message)
        with turn.closing(if_failed=True), turn.scope(), _stopping():
            response = inherited(self).step(input_message, *args, **kwargs)

        def chunks() -> Iterator[Any]:
            with _stopping():
                yield from response

        if not isinstance(response, StreamingChatAgentResponse):
            turn.close()
            return response
        stream = StreamingChatAgentResponse(turn.stream(chunks()))
        if is_sub_agent:
            # The toolkit reads this from two threads at once, and would report a failure.
            list(stream)
        return stream

    async def astep(self, input_message: Any, *args: Any, **kwargs: Any) -> Any:
        turn = await self._subgrant.off_loop(self._begin, input_message)
        with turn.closing(if_failed=True), turn.scope(), _stopping():
            response = await inherited(self).astep(input_message, *args, **kwargs)

        async def chunks() -> AsyncIterator[Any]:
            with _stopping():
                async for chunk in response:
                    yield chunk

        if isinstance(response, AsyncStreamingChatAgentResponse):
            return AsyncStreamingChatAgentResponse(turn.stream_async(chunks()))
        turn.close()
        return response

    def add_tool(self, tool: Any) -> None:
        inherited(self).add_tool(tool)
        self._guard_tools()

    def clone(self, *args: Any, **kwargs: Any) -> Any:
        clone = inherited(self).clone(*args, **kwargs)
        guard_agent(self._subgrant, clone, self._subgrant_name)
        return clone

    def _begin(self, message: Any) -> Turn:
        self._guard_tools()
        handed: Turn | None = vars(self).pop("_subgrant_turn", None)
        task = str(getattr(message, "content", message))
        return handed or take_turn(self._subgrant, self._subgrant.start, self._subgrant_name, task)

    def _guard_tools(self) -> None:
        for name, tool in list(self.tool_dict.items()):
            if isinstance(toolkit := getattr(tool.func, "__self__", None), AgentToolkit):
                require(toolkit, "_sessions")
                extend(toolkit, _Toolkit, self._subgrant)
            self.tool_dict[name] = CheckedTool.of(self._subgrant, tool)


class _Toolkit(Guarded):
    _sessions: dict[str, Any]

    def _submit_agent_task(self, agent_id: str, agent: Any, prompt: str) -> Any:
        """Every task is a hand-off: for a new or resumed sub-agent, waited for or not."""
        kit, name = self._subgrant, self._sessions[agent_id].subagent_type
        guard_agent(kit, agent, name)
        agent._subgrant_turn = turn = take_turn(kit, kit.spawn, kit.gate.current, name, prompt)
        with turn.closing(if_failed=True):
            task = inherited(self)._submit_agent_task(agent_id, agent, prompt)
        task.future.add_done_callback(lambda done: turn.end() if done.cancelled() else None)
        return task


def take_turn(kit: Kit, start: Any, *args: Any, busy: bool = True) -> Turn:
    try:
        return Turn.begun(kit, start(*args), busy=busy)
    except AuthorityError as error:
        if Turn.of(kit):
            kit.refusal(error)  # Halts the run, if refusals should.
        raise


@contextmanager
def _stopping() -> Iterator[None]:
    try:
        yield
    except Stop as stop:
        raise stop.refusal from None


def name_of(agent: Any) -> str | None:
    role = getattr(agent.system_message, "role_name", None)
    return getattr(agent, "_subgrant_name", None) or (None if role in _DEFAULT_ROLES else role)
