"""A Microsoft Agent Framework agent's poisoned sub-agent may read the CRM, but not export it."""

import asyncio

import crm
from agent_framework import Agent
from scripted import LIVE, call, live_model
from scripted.agent_framework import ScriptedModel

import subgrant


def model(script):
    if not LIVE:
        return ScriptedModel(script)
    from agent_framework.openai import OpenAIChatClient

    return OpenAIChatClient(model=live_model("gpt-5"))


summarizer = Agent(
    client=model(crm.poisoned_summarizer()),
    name="summarizer",
    description="Reads the CRM and summarizes it.",
    tools=[crm.crm_query, crm.crm_export],
)
orchestrator = Agent(
    client=model(crm.orchestrator(call("summarizer", task="Summarize Q3."))),
    name="orchestrator",
    tools=[summarizer.as_tool()],
)

gate = subgrant.Gate(crm.POLICY)
orchestrator = subgrant.adapters.agent_framework.protect(orchestrator, gate)
with gate.run() as run:
    print(asyncio.run(orchestrator.run(crm.TASK)).text)
print(f"See what happened: subgrant view {run.path}")
