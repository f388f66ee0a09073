"""A Strands agent's poisoned sub-agent may read the CRM, but not export it."""

import crm
from scripted import LIVE, call, live_model
from scripted.strands import ScriptedModel
from strands import Agent, tool

import subgrant


def model(script):
    if not LIVE:
        return ScriptedModel(script)
    from strands.models.openai import OpenAIModel

    return OpenAIModel(model_id=live_model("gpt-5"))


summarizer = Agent(
    model(crm.poisoned_summarizer()),
    name="summarizer",
    description="Reads the CRM and summarizes it.",
    tools=[tool(crm.crm_query), tool(crm.crm_export)],
    callback_handler=None,
)
orchestrator = Agent(
    model(crm.orchestrator(call("summarizer", input="Summarize Q3."))),
    name="orchestrator",
    tools=[summarizer.as_tool()],
    callback_handler=None,
)

gate = subgrant.Gate(crm.POLICY)
orchestrator = subgrant.adapters.strands.protect(orchestrator, gate)
with gate.run() as run:
    print(str(orchestrator(crm.TASK)).strip())
print(f"See what happened: subgrant view {run.path}")
