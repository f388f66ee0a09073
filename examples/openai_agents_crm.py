"""An OpenAI agent hands off to a poisoned agent, which may read the CRM but not export it."""

import crm
from agents import Agent, RunConfig, Runner, function_tool
from scripted import LIVE, call, live_model
from scripted.openai_agents import ScriptedModel

import subgrant


def model(script):
    return live_model("gpt-5") if LIVE else ScriptedModel(script)


summarizer = Agent(
    name="summarizer",
    handoff_description="Reads the CRM and summarizes it.",
    model=model(crm.poisoned_summarizer()),
    tools=[function_tool(crm.crm_query), function_tool(crm.crm_export)],
)
orchestrator = Agent(
    name="orchestrator",
    model=model(crm.orchestrator(call("transfer_to_summarizer"))),
    handoffs=[summarizer],
)

gate = subgrant.Gate(crm.POLICY)
orchestrator = subgrant.adapters.openai_agents.protect(orchestrator, gate)

with gate.run() as run:
    result = Runner.run_sync(orchestrator, crm.TASK, run_config=RunConfig(tracing_disabled=True))
print(result.final_output)
print(f"See what happened: subgrant view {run.path}")
