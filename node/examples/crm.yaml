# The policy of every example here.
version: 1
root: orchestrator
tools:
  crm_query: { scope: crm.read, context: { rows: { arg: limit } } }
  crm_export: { scope: crm.export, context: { egress: any } }
agents:
  orchestrator:
    scopes: ["crm.*"]
    delegates: [summarizer]
    ttl: 1h
    ceilings: { rows: 100000, egress: any }
  summarizer:
    scopes: [crm.read]
    ttl: 15m
    ceilings: { rows: 5000, egress: none }
