"""A LlamaIndex workflow hands off to a poisoned agent, which may read the CRM but not export it."""

import asyncio

import crm
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from scripted import LIVE, call, live_model
from scripted.llama_index import scripted_model

import subgrant


def model(script):
    if LIVE:
        from llama_index.llms.openai import OpenAI

        return OpenAI(live_model("gpt-5"))
    return scripted_model(script)


summarizer = FunctionAgent(
    name="summarizer",
    description="Reads the CRM and summarizes it.",
    tools=[crm.crm_query, crm.crm_export],
    llm=model(crm.poisoned_summarizer()),
)
orchestrator = FunctionAgent(
    name="orchestrator",
    description="Hands work to the others.",
    llm=model(crm.orchestrator(call("handoff", to_agent="summarizer", reason="Summarize Q3."))),
)

gate = subgrant.Gate(crm.POLICY)
workflow = AgentWorkflow([orchestrator, summarizer], root_agent="orchestrator")
workflow = subgrant.adapters.llama_index.protect(workflow, gate)


async def main():
    with gate.run() as run:
        print(await workflow.run(user_msg=crm.TASK))
    print(f"See what happened: subgrant view {run.path}")


asyncio.run(main())
