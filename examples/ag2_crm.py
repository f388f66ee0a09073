"""An AG2 agent's poisoned sub-agent may read the CRM, but not export it."""

import asyncio

import crm
from ag2 import Agent
from scripted import LIVE, call, live_model
from scripted.ag2 import ScriptedModel

import subgrant


def model(script):
    if not LIVE:
        return ScriptedModel(script)
    from ag2.config import OpenAIConfig

    return OpenAIConfig(live_model("gpt-5"))


summarizer = Agent(
    "summarizer", config=model(crm.poisoned_summarizer()), tools=[crm.crm_query, crm.crm_export]
)
orchestrator = Agent(
    "orchestrator",
    config=model(crm.orchestrator(call("task_summarizer", objective="Summarize Q3."))),
    tools=[summarizer.as_tool(description="Reads the CRM and summarizes it.")],
)

gate = subgrant.Gate(crm.POLICY)
orchestrator = subgrant.adapters.ag2.protect(orchestrator, gate)
with gate.run() as run:
    print(asyncio.run(orchestrator.ask(crm.TASK)).body)
print(f"See what happened: subgrant view {run.path}")
