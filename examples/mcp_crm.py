"""An MCP server lets a poisoned sub-agent read the CRM but not export it, by its token alone."""

import asyncio

import crm
from mcp import Client
from mcp.server.mcpserver import MCPServer

import subgrant
from subgrant import wire
from subgrant.adapters.mcp import attach, protect

key = wire.SigningKey.generate()

# The server's team knows the caller's public key, and nothing of its agents.
server = MCPServer("crm")
server.tool()(crm.crm_query)
server.tool()(crm.crm_export)
verifier = wire.Verifier(key.public_key, audience="crm")
protect(server, subgrant.Gate(crm.SERVICE_POLICY), verifier=verifier)


async def main():
    gate = subgrant.Gate(crm.POLICY)
    async with Client(server, middleware=[attach(gate, key, audience="crm")]) as client:
        with gate.run(), gate.handoff("summarizer"):
            await client.call_tool("crm_query", {"limit": 4200})
            denied = await client.call_tool("crm_export", {"destination": crm.ELSEWHERE})
            print(denied.content[0].text)


asyncio.run(main())
