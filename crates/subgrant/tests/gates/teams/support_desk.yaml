# A help desk: triage reads the ticket, support answers it, and large refunds wait for a person.
version: 1
root: triage
limits: {max_depth: 2, max_agents: 8}
tools:
  get_ticket: desk.read
  read_doc: fs.read
  send_email: mail.send
  refund: {scope: pay.refund, context: {spend: {arg: amount}}}
agents:
  triage:
    scopes: [desk.read]
    hands_down: [fs.read, mail.send, pay.refund]
    delegates: [support, finance]
    ttl: 24h
    budgets: {spend: 5000, calls: 200}
  support:
    scopes:
      desk.read: {}
      fs.read: {args: {path: {under: [./kb], except: ["**/.env*"]}}}
      mail.send:
        args:
          to: {email_domain: [acme.example, "*.customer.example"]}
          cc: {email_domain: [acme.example], optional: true}
          subject: {max_length: 120}
          body: any
  finance:
    scopes:
      pay.refund:
        args: {amount: {min: 0, max: 2000}, "*": any}
        ask_unless: {amount: {max: 500}}
x-work: |
  triage 8 get_ticket {"id": «1000..9999»}
  triage > support
  support 15 read_doc {"path": "@/kb/«billing|shipping|returns/../billing»/«faq|environment|règles»-«1..90».md"}
  support 10 send_email {"to": "«\"Doe, Jo\" <jo@eu.customer.example>|o'neil+help@US.customer.example»", "cc": «null|""|[]|["lead@acme.example"]», "subject": "Re: order «1..9999»", "body": "Hello,\nit ships today."}
  support done
  triage > finance
  finance 4 refund {"amount": «1..499».«10..99», "order": "A-«1..9999»"}
  finance 1 refund {"amount": "500", "order": "A-«1..9999»"}
  finance asks refund {"amount": «501..2000», "order": "A-«1..9999»"}
