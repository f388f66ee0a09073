"""An ADK agent transfers to a poisoned sub-agent, which may read the CRM but not export it."""

import asyncio

import crm
from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from scripted import LIVE, call, live_model
from scripted.google_adk import ScriptedModel

import subgrant


def model(script):
    return live_model("gemini-flash-latest") if LIVE else ScriptedModel(script=script)


summarizer = LlmAgent(
    name="summarizer",
    description="Reads the CRM and summarizes it.",
    model=model(crm.poisoned_summarizer()),
    tools=[crm.crm_query, crm.crm_export],
)
orchestrator = LlmAgent(
    name="orchestrator",
    model=model(crm.orchestrator(call("transfer_to_agent", agent_name="summarizer"))),
    sub_agents=[summarizer],
)

gate = subgrant.Gate(crm.POLICY)
app = subgrant.adapters.google_adk.protect(App(name="crm", root_agent=orchestrator), gate)

with gate.run() as run:
    events = asyncio.run(InMemoryRunner(app=app).run_debug(crm.TASK, quiet=True))
print(events[-1].content.parts[0].text)
print(f"See what happened: subgrant view {run.path}")
