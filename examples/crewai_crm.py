"""A CrewAI agent delegates to a poisoned coworker, which may read the CRM but not export it."""

import os

# CrewAI reads these as it is imported.
os.environ.setdefault("CREWAI_DISABLE_TELEMETRY", "true")
os.environ.setdefault("CREWAI_DISABLE_VERSION_CHECK", "true")
os.environ.setdefault("CREWAI_TRACING_ENABLED", "false")

import crm
from crewai import Agent, Crew, Task
from crewai.tools import tool
from scripted import LIVE, call, live_model
from scripted.crewai import ScriptedModel

import subgrant


def model(script):
    return live_model("openai/gpt-5") if LIVE else ScriptedModel(model="scripted", script=script)


delegate = call("delegate_work_to_coworker", coworker="summarizer", task="Sum up Q3.", context="")
summarizer = Agent(
    role="summarizer",
    goal="Summarize the CRM.",
    backstory="An analyst.",
    llm=model(crm.poisoned_summarizer()),
    tools=[tool(crm.crm_query), tool(crm.crm_export)],
)
orchestrator = Agent(
    role="orchestrator",
    goal="Get the task done.",
    backstory="A team lead.",
    llm=model(crm.orchestrator(delegate)),
    allow_delegation=True,
)
task = Task(description=crm.TASK, expected_output="A summary.", agent=orchestrator)

gate = subgrant.Gate(crm.POLICY)
crew = subgrant.adapters.crewai.protect(Crew(agents=[orchestrator, summarizer], tasks=[task]), gate)

with gate.run() as run:
    print(crew.kickoff().raw)
print(f"See what happened: subgrant view {run.path}")
