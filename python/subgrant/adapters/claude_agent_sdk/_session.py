"""`Session`: one `query`, or one connection of a client."""

from __future__ import annotations

from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from subgrant.adapters._kit import Kit, Turn, mcp_annotations
from subgrant.adapters._kit.streams import Setting
from subgrant.adapters.claude_agent_sdk._calls import calls_of

# The SDK calls hooks and in-process tools in tasks that inherit the context of the session's start.
current: ContextVar[Session | None] = ContextVar("subgrant claude session", default=None)


class Session:
    def __init__(self, kit: Kit, name: str | None, prompt: object) -> None:
        """This may wait for the store. It raises `AuthorityError` if the agent is refused."""
        self.kit = kit
        self._host = kit.here()
        self.turn = self._host.start(name, prompt)
        self._turns = {None: self.turn, name: self.turn}
        self._calls = calls_of(kit)
        self.sub_agents: list[Turn] = []
        # What the in-process servers say of their tools, while observing.
        self.tools: dict[str, dict[str, Any]] = {}

    def note_tools(self, server: str, listed: list[dict[str, Any]]) -> None:
        for tool in listed:
            about = {"description": tool.get("description", ""), "schema": tool.get("inputSchema")}
            self.tools[f"mcp__{server}__{tool['name']}"] = about | mcp_annotations(
                tool.get("annotations")
            )

    def main_agent(self, agent_type: str | None, session_id: str) -> Turn:
        """A settings file can make the main agent another than the one that the options name."""
        if agent_type not in self._turns:
            self._turns[agent_type] = self._host.start(agent_type, call_id=session_id)
        return self._turns[agent_type]

    def keep_for_resume(self) -> None:
        for turn in self._turns.values():
            turn.is_paused = True

    def close(self) -> None:
        """The CLI has gone. If it was cut short, no hook ended the calls and agents at work."""
        for call_id, call in list(self._calls.items()):
            if call.session is self and not call.is_deferred:
                self._calls.pop(call_id, call).settle()
        for turn in [*reversed(self.sub_agents), *self._turns.values()]:
            turn.end()

    def scope(self) -> AbstractContextManager[None]:
        return Setting(current, self, self.turn.scope())
