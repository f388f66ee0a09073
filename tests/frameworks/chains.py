"""A team three deep, for cases where an agent's authority depends on the way to it."""

from scripted import call

from .stage import policy
from .team import Hand

REFUND = call("refund", amount=900)
INTERN = "lead/worker/intern"


def chain_policy():
    """The intern may export as the lead's child, but not as the worker's."""
    asks = {"pay.refund": {"ask": True}, "crm.*": {}, "log.write": {}}
    return policy(
        lead={"scopes": asks, "delegates": ["worker", "intern"]},
        worker={"scopes": ["crm.read", "pay.refund", "log.write"], "delegates": ["intern"]},
        intern={"scopes": ["crm.*", "pay.refund", "log.write"]},
    )


def chain(stage, *turns):
    worker = stage.agent("worker", Hand("intern"), children=[stage.agent("intern", *turns)])
    return stage.agent("lead", Hand("worker"), children=[worker])


def asking_policy():
    """The lead's own tool `ask` may run a worker, which may only read."""
    rules = policy(
        lead={"scopes": ["crm.*", "team.ask"], "delegates": ["worker"]},
        worker={"scopes": ["crm.read"]},
    )
    rules["tools"]["ask"] = "team.ask"
    return rules
