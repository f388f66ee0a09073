"""Where a graph starts, which gives the ids that find its hand-off again after a pause."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.types import Command

from subgrant.adapters._kit import Turn

CHECKPOINTER = "__pregel_checkpointer"
PUSH = "__pregel_push"
# The first release began each hand-off in a node of its own, whose step ended the call id.
_FIRST_RELEASE_STEP = "subgrant.before_agent:"


@dataclass(frozen=True)
class Position:
    thread: str = ""
    # The graph steps that lead here, joined by "|". It is the same again after a pause.
    path: str = ""
    # The node of the last of those steps.
    node: str | None = None
    # Whether the graph is checkpointed as a part of the step that runs it.
    resumes_by_path: bool = False
    # Whether it is checkpointed as a conversation of its own.
    resumes_by_thread: bool = False
    is_resumed: bool = False
    # Whether a `Send` or a task leads here, by which one node can run several times at once.
    is_sent: bool = False

    @staticmethod
    def here() -> Position:
        """That of an agent which is no graph, and so is never checkpointed."""
        metadata = ensure_config()["metadata"]
        path = str(metadata.get("langgraph_checkpoint_ns", ""))
        return Position(path=path, node=metadata.get("langgraph_node"))

    @staticmethod
    def of(graph: Any, input: object, given: RunnableConfig | None) -> Position:
        # A graph carries on from the step that it is called in, unless it is given another config.
        ambient = ensure_config()
        metadata, settings = ambient["metadata"], ambient["configurable"]
        outer_thread = settings.get("thread_id")
        for config in (graph.config or {}, given or {}):
            metadata = {**metadata, **config.get("metadata", {})}
            settings = {**settings, **config.get("configurable", {})}
        path, thread = str(metadata.get("langgraph_checkpoint_ns", "")), settings.get("thread_id")
        has_own_thread = thread is not None and (not path or thread != outer_thread)
        has_checkpointer = bool(graph.checkpointer or settings.get(CHECKPOINTER))
        return Position(
            thread="" if thread is None else str(thread),
            path=path,
            node=metadata.get("langgraph_node"),
            resumes_by_path=has_checkpointer and bool(path) and not has_own_thread,
            resumes_by_thread=has_checkpointer and has_own_thread,
            is_resumed=input is None or isinstance(input, Command),
            is_sent=PUSH in metadata.get("langgraph_triggers", ()),
        )


def transfers_id(thread: str, path: str) -> str:
    """Names the thread, and the graph in it whose nodes transfer to each other."""
    return f"transfer:{thread}|{path}" if path else f"transfer:{thread}"


def first_release_ids(host: Turn) -> dict[str, str]:
    """By path, the call ids of the unfinished hand-offs that the first release wrote."""
    entries = host.run.root.audit_log().entries if host.run else []
    done = {entry["node"] for entry in entries if entry["event"] == "done"}
    found = {}
    for entry in entries:
        if entry["event"] == "spawn" and entry["node"] not in done:
            call_id = entry.get("external_id") or ""
            path, step, _ = call_id.partition(_FIRST_RELEASE_STEP)
            if step:
                found[path.removesuffix("|")] = call_id
    return found
