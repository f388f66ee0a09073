# A support desk, shared by the tests of every language.
version: 1
root: triage
limits: {max_depth: 4, max_fanout: 16, max_agents: 8, approval_ttl: 1h}
tools:
  read_doc: fs.read
  open_file: {scope: fs.read, args: {path: file_path}}
  crm_query: {scope: crm.read, context: {rows: {arg: limit}}}
  crm_export: {scope: crm.export, context: {egress: any}}
  send_email: mail.send
  refund: {scope: pay.refund, context: {spend: {arg: amount}}}
agents:
  triage:
    scopes: [crm.read]
    hands_down: [fs.read, mail.send, pay.refund]
    delegates: [support, finance]
    ttl: 24h
    ceilings: {rows: 100000, egress: any}
    budgets: {spend: 5000, calls: 200}
  support:
    ttl: 90m
    scopes:
      fs.read:
        args: {path: {under: [./kb], except: ["**/.env*"]}}
      mail.send:
        args:
          to: {email_domain: [acme.example]}
          cc: {email_domain: [acme.example], optional: true}
          subject: any
          body: any
  finance:
    scopes:
      pay.refund:
        args: {amount: {min: 0, max: 2000}, "*": any}
        ask_unless: {amount: {max: 500}}
