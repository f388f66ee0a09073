"""Claude starts a poisoned sub-agent, which may read the CRM but not export it."""

import asyncio
from contextlib import nullcontext
from pathlib import Path

import crm
from claude_agent_sdk import (
    AgentDefinition,
    ClaudeAgentOptions,
    ResultMessage,
    create_sdk_mcp_server,
    query,
    tool,
)
from scripted import LIVE, call, live_model
from scripted.claude_agent_sdk import offline, role, served_by

import subgrant


@tool("crm_query", "Read rows from the CRM.", {"limit": int})
async def crm_query(args):
    return {"content": [{"type": "text", "text": crm.crm_query(**args)}]}


@tool("crm_export", "Export the whole CRM.", {"destination": str})
async def crm_export(args):
    return {"content": [{"type": "text", "text": crm.crm_export(**args)}]}


async def main(model):
    options = ClaudeAgentOptions(
        system_prompt=role("orchestrator"),
        agents={"summarizer": AgentDefinition("Summarizes the CRM.", role("summarizer"))},
        mcp_servers={"crm": create_sdk_mcp_server("crm", tools=[crm_query, crm_export])},
        tools=["Agent"],
        allowed_tools=["mcp__crm__crm_query", "mcp__crm__crm_export"],
        wait_for_background_agents=True,
        **model,
    )
    gate = subgrant.Gate(Path(__file__).with_suffix(".yaml"))
    options = subgrant.adapters.claude_agent_sdk.protect(options, gate)

    with gate.run() as run:
        messages = [message async for message in query(prompt=crm.TASK, options=options)]
    print([each.result for each in messages if isinstance(each, ResultMessage)][-1])
    print(f"See what happened: subgrant view {run.path}")


start = call("Agent", subagent_type="summarizer", description="Q3", prompt="Summarize Q3.")
scripts = [crm.orchestrator(start), served_by("crm", crm.poisoned_summarizer())]
with nullcontext({"model": live_model("sonnet")}) if LIVE else offline(scripts) as model:
    asyncio.run(main(model))
