"""The Claude Agent SDK's hooks and callbacks that can edit a call after it was checked."""

from __future__ import annotations

import copy
import dataclasses
import json
from abc import ABC, abstractmethod
from typing import Any

from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny

from subgrant.adapters._kit import Kit
from subgrant.adapters.claude_agent_sdk import _session
from subgrant.adapters.claude_agent_sdk._calls import Call, Event, calls_of


class Edits(ABC):
    kit: Kit

    @abstractmethod
    async def _check(self, event: Event, args: Any) -> Event: ...

    @property
    def _calls(self) -> dict[str | None, Call]:
        return calls_of(self.kit)

    def _call(self, event: Event) -> Call:
        return self._calls.setdefault(event["tool_use_id"], Call(event, _session.current.get()))

    def _note_deferred(self, event: Event) -> None:
        self._call(event).is_deferred = True
        if session := _session.current.get():
            session.keep_for_resume()

    def rechecking(self, hook: Any) -> Any:
        """The user's `PreToolUse` hook, with any arguments that it sets checked too."""

        async def checked(event: Any, call_id: str | None, context: Any) -> Any:
            # A copy, since a hook may edit the arguments in place and then return them.
            output = await hook(copy.deepcopy(event), call_id, context)
            answer = (output or {}).get("hookSpecificOutput") or {}
            if answer.get("permissionDecision") == "defer":
                self._note_deferred(event)
            edited = answer.get("updatedInput")
            if edited is None or edited == event["tool_input"]:
                return output
            return await self._check(event, edited) or output

        return checked

    def permitting(self, hook: Any) -> Any:
        """The same for a `PermissionRequest` hook, whose event does not name its call."""

        async def checked(event: Any, call_id: str | None, context: Any) -> Any:
            output = await hook(copy.deepcopy(event), call_id, context)
            decision = ((output or {}).get("hookSpecificOutput") or {}).get("decision") or {}
            edited = decision.get("updatedInput")
            if edited is None or edited == event["tool_input"]:
                return output
            if (denial := await self._recheck(self._asking(event), edited)) is None:
                return output
            own = {"hookEventName": "PermissionRequest", "decision": dataclasses.asdict(denial)}
            return {"hookSpecificOutput": own}

        return checked

    def rechecking_permission(self, can_use_tool: Any) -> Any:
        async def checked(tool: str, args: dict[str, Any], context: Any) -> Any:
            before = json.dumps(args, sort_keys=True)
            answer = await can_use_tool(tool, args, context)
            if not isinstance(answer, PermissionResultAllow):
                return answer
            edited = args if answer.updated_input is None else answer.updated_input
            if json.dumps(edited, sort_keys=True) == before:
                return answer
            return await self._recheck(self._calls.get(context.tool_use_id), edited) or answer

        return checked

    def _asking(self, event: Event) -> Call | None:
        """That agent's call of that tool. An earlier hook may have changed its arguments."""
        keys = ("session_id", "agent_id", "tool_name")
        calls = [
            c for c in self._calls.values() if all(c.event.get(k) == event.get(k) for k in keys)
        ]
        return max(calls, key=lambda c: c.event["tool_input"] == event["tool_input"], default=None)

    async def _recheck(self, call: Call | None, edited: Any) -> PermissionResultDeny | None:
        if call is None:
            return PermissionResultDeny(message="Edited arguments could not be checked.")
        if refusal := await self._check(call.event, edited):
            reason = refusal["hookSpecificOutput"]["permissionDecisionReason"]
            return PermissionResultDeny(message=reason, interrupt="stopReason" in refusal)
        return None
