from typing import ClassVar

from deepagents import SubAgentMiddleware, create_deep_agent
from deepagents.backends import StateBackend
from deepagents.middleware import async_subagents, subagents
from langgraph.checkpoint.memory import InMemorySaver
from scripted import call
from scripted.langgraph import ScriptedModel

from subgrant.adapters.deepagents import protect

from .. import driver
from ..driver import Kind
from . import langgraph

PACKAGE = "deepagents"


def guarded(factory, setup):
    return protect(factory, setup.gate, **setup.options) if setup.gate else factory


def task(hand):
    return call("task", subagent_type=hand.agent, description=hand.task)


class Driver(langgraph.Driver):
    primitives: ClassVar = {"subagent": Kind.CALL, "compiled": Kind.CALL, "fork": Kind.CALL}
    lacks: ClassVar = {
        "grandchild_is_within_its_parent[fork]": "a fork may not delegate",
        "a_helpers_answer_is_not_the_user": "every deep agent has tools",
    }

    def build(self, team, setup):
        return self.agent(team, setup, InMemorySaver() if setup.pause else None)

    def agent(self, agent, setup, saver=None):
        tools, subagents, hand_off = list(agent.tools), [], task
        if setup.late_children:
            bare = driver.Setup(None, setup.primitive, setup.path)
            (child,) = agent.children
            tools.append(langgraph.tool_that_runs("ask", lambda: self.agent(child, bare)))
            hand_off = lambda hand: call("ask", task=hand.task)  # noqa: E731
        else:
            subagents = [self.spec(child, setup) for child in agent.children]
        return guarded(create_deep_agent, setup)(
            ScriptedModel(script=agent.script(hand_off)),
            [*tools, *([{"type": "web_search"}] if setup.unguardable else [])],
            name=agent.name,
            system_prompt=setup.instructions,
            subagents=subagents,
            middleware=langgraph.middleware(setup),
            interrupt_on=dict.fromkeys(setup.review, True) or None,
            checkpointer=saver,
        )

    def spec(self, agent, setup):
        spec = {"name": agent.name, "description": "A colleague."}
        if setup.primitive == "compiled":
            return {**spec, "runnable": self.agent(agent, setup)}
        middleware = langgraph.middleware(setup)
        if children := [self.spec(child, setup) for child in agent.children]:
            nest = guarded(SubAgentMiddleware, setup)
            middleware.append(nest(backend=StateBackend(), subagents=children))
        return {
            **spec,
            "model": ScriptedModel(script=agent.script(task)),
            "tools": agent.tools,
            "middleware": middleware,
            "mode": "fork" if setup.primitive == "fork" else "isolated",
        }

    def probes(self):
        own = [(subagents, "_build_task_tool"), (async_subagents, "_build_start_tool")]
        return [*super().probes(), *own]

    def amend(self, policy, setup):
        if setup.late_children:
            policy["tools"]["ask"] = "log.write"
