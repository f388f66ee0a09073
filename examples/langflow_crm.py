"""A Langflow flow in which a poisoned sub-agent may read the CRM but not export it."""

import asyncio

import crm
from langchain.chat_models import init_chat_model
from langchain_core.tools import tool
from lfx.components.models_and_agents.agent import AgentComponent
from lfx.graph import Graph
from scripted import LIVE, live_model
from scripted.langflow import ModelComponent
from scripted.langgraph import ScriptedModel

import subgrant
from subgrant.adapters.langflow import SubgrantAuthority, SubgrantGuardComponent


def model(script):
    chat = init_chat_model(live_model("openai:gpt-5")) if LIVE else ScriptedModel(script=script)
    return ModelComponent().set(chat=chat).model


async def run_flow(run):
    # The edge from one guard to the next is the hand-off.
    orchestrator = SubgrantGuardComponent().set(
        agent_name="orchestrator", parent=SubgrantAuthority(run)
    )
    guard = SubgrantGuardComponent().set(
        agent_name="summarizer",
        parent=orchestrator.authority,
        tools=[tool(crm.crm_query), tool(crm.crm_export)],
    )
    summarizer = AgentComponent().set(
        model=model(crm.poisoned_summarizer()),
        tools=guard.guarded_tools,
        input_value="Summarize the Q3 pipeline.",
        add_current_date_tool=False,
        add_calculator_tool=False,
    )
    graph = Graph(orchestrator, summarizer)
    async for _ in graph.async_start():
        pass
    print(graph.get_vertex(summarizer.get_id()).results["response"].text)


with subgrant.Gate(crm.POLICY).run() as run:
    asyncio.run(run_flow(run))
print(f"See what happened: subgrant view {run.path}")
