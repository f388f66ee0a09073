"""The turn of a CAMEL `Workforce`, and of each task that it gives to a worker."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from camel.societies.workforce import SingleAgentWorker, Workforce
from camel.societies.workforce.worker import Worker

from subgrant._errors import AuthorityError
from subgrant.adapters._kit import Kit, Scope, Turn
from subgrant.adapters._kit.extend import require, require_own, wrap_once
from subgrant.adapters._kit.marks import kit_of, mark, marked
from subgrant.adapters.camel import _agents
from subgrant.adapters.camel._agents import NAME, name_of
from subgrant.adapters.camel._calls import MODULE

# On a worker: the workforce that gave it its latest task, and that workforce's turn.
_SENDER = "_subgrant_sender"

# Where `process_task` was called, by the id of its task.
_callers: dict[int, Scope] = {}


def install() -> None:
    require_own(SingleAgentWorker, "_process_task")
    wrap_once(Workforce, "process_task", _carrying_the_run)
    wrap_once(Workforce, "process_task_async", _taking_a_turn)
    wrap_once(Workforce, "clone", _keeping_the_mark)
    wrap_once(Workforce, "_post_task", _noting_the_sender)
    wrap_once(Worker, "_process_single_task", _working_for_the_sender)
    wrap_once(SingleAgentWorker, "_process_task", _handing_off)


def guard(kit: Kit, workforce: Any, name: str | None) -> None:
    """Mark a workforce as protected, with its planners and the agents of its workers."""
    require(workforce, "_children")
    mark(workforce, kit)
    vars(workforce)[NAME] = name or vars(workforce).get(NAME)
    for planner in (workforce.coordinator_agent, workforce.task_agent):
        _agents.guard(kit, planner, None)
    for child in workforce._children:
        if isinstance(child, Workforce):
            guard(kit, child, None)
        elif isinstance(child, SingleAgentWorker):
            _agents.guard(kit, child.worker, _name_of_worker(child))


def _carrying_the_run(original: Any) -> Any:
    def process_task(workforce: Any, task: Any) -> Any:
        """Inside an event loop, as in a notebook, CAMEL moves the task to a thread of its own."""
        if kit := marked(workforce):
            _callers[id(task)] = kit.carry()
        try:
            return original(workforce, task)
        finally:
            _callers.pop(id(task), None)

    return process_task


def _taking_a_turn(original: Any) -> Any:
    async def process_task_async(workforce: Any, task: Any, *args: Any, **kwargs: Any) -> Any:
        kit = kit_of(workforce, MODULE)
        if kit is None:
            return await original(workforce, task, *args, **kwargs)
        with _callers.get(id(task), nullcontext)():
            turn = await kit.start_async(vars(workforce).get(NAME), task.content, owner=workforce)
            with turn.running():
                done = await original(workforce, task, *args, **kwargs)
                turn.answered(done.result)
                return done

    return process_task_async


def _keeping_the_mark(original: Any) -> Any:
    def clone(workforce: Any, *args: Any, **kwargs: Any) -> Any:
        cloned = original(workforce, *args, **kwargs)
        if kit := marked(workforce):
            guard(kit, cloned, vars(workforce)[NAME])
        return cloned

    return clone


def _noting_the_sender(original: Any) -> Any:
    async def post_task(workforce: Any, task: Any, assignee_id: str) -> None:
        """A worker listens in a task of its own, whose context may be an earlier run's."""
        kit = kit_of(workforce, MODULE)
        sender = (workforce, await _turn_of(kit, workforce)) if kit else None
        for child in workforce._children:
            if child.node_id == assignee_id:
                vars(child)[_SENDER] = sender
        await original(workforce, task, assignee_id)

    return post_task


async def _turn_of(kit: Kit, workforce: Any) -> Turn:
    if turn := kit.turn():
        return turn
    # A workforce that is resumed does not come through `process_task`, and its end is not seen.
    turn = await kit.start_async(vars(workforce).get(NAME), owner=workforce)
    turn.pause()
    return turn


def _working_for_the_sender(original: Any) -> Any:
    async def process_single_task(worker: Any, *args: Any, **kwargs: Any) -> None:
        if vars(worker).get(_SENDER) is None:
            await original(worker, *args, **kwargs)
            return
        workforce, sender = vars(worker)[_SENDER]
        with sender.scope():
            accepted = await _let_through(sender.kit, worker)
            try:
                with accepted.scope() if accepted else nullcontext():
                    await original(worker, *args, **kwargs)
            finally:
                if sender.stop:
                    workforce.stop_gracefully()

    return process_single_task


async def _let_through(kit: Kit, worker: Any) -> Turn | None:
    """The turn of a worker that builds its own agents, if `unguarded` names it."""
    if isinstance(worker, SingleAgentWorker) or worker.description not in kit.unguarded:
        return None
    try:
        return await kit.adopter.start_async(worker.description, owner=worker)
    except AuthorityError:
        # Raising here would leave the workforce waiting for the task.
        return kit.nobody()


def _handing_off(original: Any) -> Any:
    async def process_task(worker: Any, task: Any, *args: Any, **kwargs: Any) -> Any:
        kit = kit_of(worker.worker, MODULE)
        if kit is None:
            return await original(worker, task, *args, **kwargs)
        step = await (kit.turn() or kit.here()).delegate_async(
            _name_of_worker(worker), task.content
        )
        if (turn := step.child) is None:
            raise step.refusal()
        # Whichever agent the worker takes from its pool acts as the worker.
        turn.owner = worker
        with turn.running():
            return await original(worker, task, *args, **kwargs)

    return process_task


def _name_of_worker(worker: Any) -> str:
    return name_of(worker.worker) or str(worker.description)
