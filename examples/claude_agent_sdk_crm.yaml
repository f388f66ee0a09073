# `crm.yaml`, with the tools under the names that the Claude CLI gives them.
version: 1
root: orchestrator
tools:
  mcp__crm__crm_query: {scope: crm.read, context: {rows: {arg: limit}}}
  mcp__crm__crm_export: {scope: crm.export, context: {egress: any}}
agents:
  orchestrator:
    scopes: ["crm.*"]
    delegates: [summarizer]
    ttl: 1h
    ceilings: {rows: 100000, egress: any}
  summarizer:
    scopes: [crm.read]
    ttl: 15m
    ceilings: {rows: 5000, egress: none}
