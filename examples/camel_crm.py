"""A poisoned CAMEL sub-agent inherits every tool, yet may only read the CRM, not export it."""

import crm
from camel.agents import ChatAgent
from camel.toolkits import AgentToolkit
from scripted import LIVE, call, live_model
from scripted.camel import ScriptedModel

import subgrant

# A sub-agent shares its parent's model, and its `subagent_type` is its name in the policy.
hand_off = call("agent_run_subagent", subagent_type="summarizer", prompt="Summarize Q3.")
scripts = crm.orchestrator(hand_off), crm.poisoned_summarizer()

toolkit = AgentToolkit()
orchestrator = ChatAgent(
    "Delegate summaries to a sub-agent whose subagent_type is 'summarizer'.",
    model=live_model("gpt-5") if LIVE else ScriptedModel(*scripts),
    tools=[crm.crm_query, crm.crm_export, *toolkit.get_tools()],
    toolkits_to_register_agent=[toolkit],
)

gate = subgrant.Gate(crm.POLICY)
orchestrator = subgrant.adapters.camel.protect(orchestrator, gate)

with gate.run() as run:
    print(orchestrator.step(crm.TASK).msg.content)
print(f"See what happened: subgrant view {run.path}")
