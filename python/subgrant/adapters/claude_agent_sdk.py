"""The Claude Agent SDK: hooks on the options, which see the main agent and every sub-agent."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from subgrant._errors import AuthorityError
from subgrant._gate import Gate
from subgrant._native import Guard
from subgrant.adapters._claude_edits import Call, Edits, Event
from subgrant.adapters._kit import Kit, OnDeny

__all__ = ["protect"]

_LAUNCHERS = ("Agent", "Task")
# These only load another tool's schema, or return the final answer.
_INERT = ("ToolSearch", "StructuredOutput")
# A hook that times out blocks the call, and `on_ask` may be waiting for a person.
_PATIENCE_SECONDS = 24 * 60 * 60


def protect(
    options: ClaudeAgentOptions,
    /,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
) -> ClaudeAgentOptions:
    """A copy of `options` under which every tool call and sub-agent is checked."""
    if not isinstance(options, ClaudeAgentOptions):
        raise TypeError(f"protect needs ClaudeAgentOptions, not {type(options).__name__}")
    own: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded, "agents": agents}
    guard = _Hooks(Kit(__name__, gate, hook="PreToolUse", halts=True, **own))
    # Older CLIs run a deferred call if its turn has others, so only the bundled one is trusted.
    guard.can_defer = options.cli_path is None
    hooks: dict[Any, list[HookMatcher]] = dict(options.hooks or {})
    for event, wrap in (("PreToolUse", guard.rechecking), ("PermissionRequest", guard.permitting)):
        if theirs := hooks.get(event):
            hooks[event] = [dataclasses.replace(m, hooks=[*map(wrap, m.hooks)]) for m in theirs]
    # Without `on_failure`, the CLI runs the tool when a hook raises.
    before = HookMatcher(hooks=[guard.before], timeout=_PATIENCE_SECONDS, on_failure="block")
    hooks["PreToolUse"] = [*hooks.get("PreToolUse", []), before]
    for event in ("PostToolUse", "PostToolUseFailure"):
        hooks[event] = [*hooks.get(event, []), HookMatcher(hooks=[guard.after])]
    for event in ("Stop", "SubagentStop"):
        hooks[event] = [*hooks.get(event, []), HookMatcher(hooks=[guard.stop])]
    can_use_tool = options.can_use_tool and guard.rechecking_permission(options.can_use_tool)
    # `@file` in a prompt would otherwise read the file with no tool call.
    verbatim = options.verbatim_prompts or "@file" not in guard.kit.unguarded
    return dataclasses.replace(
        options, hooks=hooks, can_use_tool=can_use_tool, verbatim_prompts=verbatim
    )


class _Hooks(Edits):
    def __init__(self, kit: Kit) -> None:
        self.kit = kit
        self.can_defer = False

    async def before(self, event: Any, call_id: str | None, context: Any) -> Any:
        return await self._check(event, event["tool_input"], is_edit=False)

    async def _check(self, event: Event, args: Any, *, is_edit: bool = True) -> Event:
        """No decision where the call may run, so that the user's permission rules still apply."""
        kit, tool, call_id = self.kit, event["tool_name"], event["tool_use_id"]
        if kit.halted:
            return self._deny(str(kit.halted))
        if tool in _INERT:
            return {}
        call = self._call(event)
        is_twin = not is_edit and call.arrives_as_twin()
        try:
            guard = await kit.off_loop(self._acting, event)
            if guard and tool in (*_LAUNCHERS, "Skill", "Workflow"):
                kit.remember(("caller", call_id), guard)
            if tool in _LAUNCHERS:
                child = await kit.spawn_async(
                    guard, _launched(args), args.get("prompt", ""), call_id
                )
                kit.table().setdefault(("unclaimed", call_id), []).append(child)
                return {}
        except AuthorityError as error:
            return self._deny(kit.refusal(error))
        # A deferred call comes back on its first charge. A twin or an edit must not share one.
        capture = "wrapper_async" if is_edit else "framework_post_hook"
        permit = await kit.admit_async(
            guard, tool, args, None if is_twin else call_id, capture=capture
        )
        if permit:
            call.permits.append((args, permit))
            return {}
        # In a sub-agent "defer" drops the call and pauses nothing.
        if permit.approval_id and self.can_defer and not is_edit and "agent_id" not in event:
            call.is_deferred = True
            return _decision("defer", permit.message)
        return self._deny(kit.refusal(permit))

    def _deny(self, reason: str) -> Event:
        stop = {"continue_": False, "stopReason": reason} if self.kit.halted else {}
        return {**_decision("deny", reason), **stop}

    async def after(self, event: Any, call_id: str | None, context: Any) -> Any:
        return await self.kit.off_loop(self._after, event)

    def _after(self, event: Event) -> Event:
        call_id, response = event["tool_use_id"], event.get("tool_response")
        if isinstance(response, dict) and (caller := self.kit.recall(("caller", call_id))):
            if "runId" in response:
                self.kit.remember(("caller", response["runId"]), caller)
            if "agentId" in response:
                self._claim(response["agentId"], _launched(event["tool_input"]), call_id)
        if (call := self._calls.get(call_id)) and call.permits:
            ran = (permit for args, permit in call.permits if args == event["tool_input"])
            error = "ToolError" if "error" in event else None
            self.kit.finish(next(ran, call.permits[-1][1]), error)
        self._settle(call_id)
        if halted := self.kit.halted:
            return {"continue_": False, "stopReason": str(halted)}
        return {}

    async def stop(self, event: Any, call_id: str | None, context: Any) -> Any:
        return await self.kit.off_loop(self._stop, event)

    def _stop(self, event: Event) -> Event:
        """A call that another hook or a permission rule refused gets no hook after it."""
        agent = event["session_id"], event.get("agent_id")
        for each, call in list(self._calls.items()):
            if (call.event["session_id"], call.event.get("agent_id")) == agent:
                self._settle(each)
        if "agent_id" in event and (guard := self._sub_agent(event)):
            self.kit.complete(guard)
        return {}

    def _settle(self, call_id: str | None) -> None:
        """End whatever was granted for a call and never used."""
        call = self._calls.pop(call_id, None)
        for child in self.kit.table().pop(("unclaimed", call_id), []):
            self.kit.complete(child)
        for _, permit in call.permits if call else []:
            self.kit.finish(permit, state="abandoned")

    @property
    def _calls(self) -> dict[str | None, Call]:
        calls: dict[str | None, Call] = self.kit.table().setdefault(Call, {})
        return calls

    def _acting(self, event: Event) -> Guard | None:
        kit = self.kit
        if "agent_id" not in event:
            # The main agent has a type only when the CLI was started with `--agent`.
            return kit.start(event.get("agent_type"), call_id=event["session_id"])
        guard = self._sub_agent(event)
        # A skill or a workflow started it, or it has been set to work again: a new hand-off.
        if guard is None or (kit.is_complete(guard) and not guard.is_revoked):
            caller = kit.recall(("caller", _origin(event)))
            guard = kit.spawn(caller, event["agent_type"], call_id=event["agent_id"])
            kit.remember(("agent", event["agent_id"]), guard)
        return guard

    def _sub_agent(self, event: Event) -> Guard | None:
        known = self.kit.recall(("agent", event["agent_id"]))
        return known or self._claim(event["agent_id"], event["agent_type"], _origin(event))

    def _claim(self, agent_id: str, agent: str, call_id: str | None) -> Guard | None:
        """Bind a sub-agent to the hand-off of that call, which no other can then take."""
        unclaimed: list[Guard] = self.kit.table().get(("unclaimed", call_id), [])
        child = next((each for each in unclaimed if each.agent_id == agent), None)
        if child is not None:
            unclaimed[:] = [each for each in unclaimed if each.node_id != child.node_id]
            self.kit.remember(("agent", agent_id), child)
        return child


def _origin(event: Event) -> str | None:
    """The call or workflow that started a sub-agent. Only a file beside the transcript tells."""
    folder = Path(event["transcript_path"]).with_suffix("") / "subagents"
    for path in folder.rglob(f"agent-{event['agent_id']}.meta.json"):
        with suppress(OSError, ValueError):
            return str(json.loads(path.read_bytes()).get("toolUseId", path.parent.name))
    return None


def _launched(args: Any) -> str:
    return args.get("subagent_type") or "general-purpose"


def _decision(decision: str, reason: str) -> Event:
    fields = {"permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}}
