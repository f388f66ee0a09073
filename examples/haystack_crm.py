"""A Haystack agent hands work to a poisoned sub-agent, which may read the CRM but not export it."""

import crm
from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import AgentTool, tool
from scripted import LIVE, live_model
from scripted.haystack import ask, scripted_model

import subgrant


def model(script):
    return OpenAIChatGenerator(model=live_model("gpt-5")) if LIVE else scripted_model(script)


summarizer = Agent(
    chat_generator=model(crm.poisoned_summarizer()),
    tools=[tool(crm.crm_query), tool(crm.crm_export)],
)
orchestrator = Agent(
    chat_generator=model(crm.orchestrator(ask("summarizer", "Summarize Q3."))),
    tools=[AgentTool(summarizer, name="summarizer", description="Summarizes the CRM.")],
)

gate = subgrant.Gate(crm.POLICY)
orchestrator = subgrant.adapters.haystack.protect(orchestrator, gate)

with gate.run() as run:
    print(orchestrator.run([ChatMessage.from_user(crm.TASK)])["last_message"].text)
print(f"See what happened: subgrant view {run.path}")
