"""A Pydantic AI agent's poisoned sub-agent may read the CRM, but not export it."""

import crm
from pydantic_ai import Agent
from scripted import LIVE, call, live_model
from scripted.pydantic_ai import scripted_model

import subgrant


def model(script):
    return live_model("openai:gpt-5") if LIVE else scripted_model(script)


summarizer_agent = Agent(
    model(crm.poisoned_summarizer()), name="summarizer", tools=[crm.crm_query, crm.crm_export]
)
orchestrator = Agent(
    model(crm.orchestrator(call("summarizer", task="Summarize Q3."))), name="orchestrator"
)


# A tool that has the name of one of the policy's agents is a hand-off to it.
@orchestrator.tool_plain
async def summarizer(task: str) -> str:
    """Ask the summarizer to read the CRM and summarize it."""
    return (await summarizer_agent.run(task)).output


gate = subgrant.Gate(crm.POLICY)
guarded = subgrant.adapters.pydantic_ai.protect(orchestrator, gate)
with gate.run() as run:
    print(guarded.run_sync(crm.TASK).output)
print(f"See what happened: subgrant view {run.path}")
