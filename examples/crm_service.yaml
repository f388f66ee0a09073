# The policy of the CRM as a service of its own. A caller gets the meet of this and its token.
version: 1
root: crm
tools:
  crm_query: {scope: crm.read, context: {rows: {arg: limit}}}
  crm_export: {scope: crm.export, context: {egress: any}}
agents:
  crm:
    scopes: ["crm.*"]
