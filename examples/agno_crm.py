"""An Agno team delegates to a poisoned member, which may read the CRM but not export it."""

import crm
from agno.agent import Agent
from agno.team import Team
from scripted import LIVE, call, live_model
from scripted.agno import ScriptedModel

import subgrant


def model(script):
    return live_model("openai:gpt-5") if LIVE else ScriptedModel(script=script)


summarizer = Agent(
    name="summarizer",
    model=model(crm.poisoned_summarizer()),
    tools=[crm.crm_query, crm.crm_export],
    telemetry=False,
)
hand_off = call("delegate_task_to_member", member_id="summarizer", task="Summarize Q3.")
team = Team(
    name="orchestrator",
    members=[summarizer],
    model=model(crm.orchestrator(hand_off)),
    telemetry=False,
)

gate = subgrant.Gate(crm.POLICY)
team = subgrant.adapters.agno.protect(team, gate)

with gate.run() as run:
    print(team.run(crm.TASK).content)
print(f"See what happened: subgrant view {run.path}")
