"""A LangChain agent's poisoned sub-agent may read the CRM, but not export it."""

import crm
from langchain.agents import create_agent
from scripted import LIVE, call, live_model
from scripted.langgraph import ScriptedModel

import subgrant


def model(script):
    return live_model("openai:gpt-5") if LIVE else ScriptedModel(script=script)


gate = subgrant.Gate(crm.POLICY)
create_guarded_agent = subgrant.adapters.langgraph.protect(create_agent, gate)

summarizer_agent = create_guarded_agent(
    model(crm.poisoned_summarizer()), [crm.crm_query, crm.crm_export], name="summarizer"
)


# A tool that has the name of one of the policy's agents is a hand-off to it.
def summarizer(task: str) -> str:
    """Ask the summarizer to read the CRM and summarize it."""
    return summarizer_agent.invoke({"messages": task})["messages"][-1].text


orchestrator = create_guarded_agent(
    model(crm.orchestrator(call("summarizer", task="Summarize Q3."))),
    [summarizer],
    name="orchestrator",
)

with gate.run() as run:
    print(orchestrator.invoke({"messages": crm.TASK})["messages"][-1].text)
print(f"See what happened: subgrant view {run.path}")
