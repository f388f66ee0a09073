"""An AutoGen agent's poisoned sub-agent may read the CRM, but not export it."""

import asyncio

import crm
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.tools import AgentTool
from scripted import LIVE, call, live_model
from scripted.autogen import ScriptedModel

import subgrant


def model(script):
    if not LIVE:
        return ScriptedModel(script)
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    return OpenAIChatCompletionClient(model=live_model("gpt-5"), parallel_tool_calls=False)


summarizer = AssistantAgent(
    "summarizer",
    model(crm.poisoned_summarizer()),
    description="Reads the CRM and summarizes it.",
    tools=[crm.crm_query, crm.crm_export],
    max_tool_iterations=5,
)
orchestrator = AssistantAgent(
    "orchestrator",
    model(crm.orchestrator(call("summarizer", task="Summarize Q3."))),
    tools=[AgentTool(summarizer)],
    max_tool_iterations=5,
)

gate = subgrant.Gate(crm.POLICY)
orchestrator = subgrant.adapters.autogen.protect(orchestrator, gate)
with gate.run() as run:
    print(asyncio.run(orchestrator.run(task=crm.TASK)).messages[-1].to_text())
print(f"See what happened: subgrant view {run.path}")
