"""A smolagents manager has a poisoned managed agent, which may read the CRM but not export it."""

import crm
from scripted import LIVE, call, live_model
from scripted.smolagents import ScriptedModel
from smolagents import CodeAgent, LogLevel, OpenAIModel, ToolCallingAgent, tool

import subgrant


def model(script):
    return OpenAIModel(live_model("gpt-5")) if LIVE else ScriptedModel(script)


summarizer = ToolCallingAgent(
    name="summarizer",
    description="Reads the CRM and summarizes it.",
    model=model(crm.poisoned_summarizer()),
    tools=[tool(crm.crm_query), tool(crm.crm_export)],
    verbosity_level=LogLevel.OFF,
)
orchestrator = CodeAgent(
    name="orchestrator",
    model=model(crm.orchestrator(call("summarizer", task="Summarize Q3."))),
    tools=[],
    managed_agents=[summarizer],
    verbosity_level=LogLevel.OFF,
)

gate = subgrant.Gate(crm.POLICY)
orchestrator = subgrant.adapters.smolagents.protect(orchestrator, gate)

with gate.run() as run:
    print(orchestrator.run(crm.TASK))
print(f"See what happened: subgrant view {run.path}")
