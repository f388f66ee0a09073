# A sales campaign that lasts a week, across restarts, with one cap on the mail that it sends.
version: 1
root: campaign
tools:
  find_leads: {scope: crm.read, context: {rows: {arg: page_size}}}
  update_lead: crm.write
  enrich: {scope: data.buy, context: {spend: 0.1}}
  send: {scope: mail.send, context: {emails: 1}}
agents:
  campaign:
    scopes: [crm.*]
    hands_down: [data.buy, mail.send]
    delegates: [prospector, sender]
    ttl: 7d
    budgets: {spend: 1, emails: 12}
  prospector: {scopes: [crm.read, data.buy], ceilings: {rows: 200}, ttl: 1h}
  sender:
    scopes:
      mail.send: {args: {to: {email_domain: ["*"]}, from: {email_domain: [acme.example]}, "*": any}}
      crm.write: {args: {id: any, stage: {one_of: [contacted, replied]}}}
x-work: |
  campaign > prospector
  prospector 6 find_leads {"segment": «1..999», "page_size": «1..200»}
  prospector 10 enrich {"company": «1..99999»}
  campaign > sender
  sender 6 send {"to": "lead.«1..999»@«example.org|münchen.example»", "from": "Acme Sales <hi@acme.example>"}
  wait 259200
  restart
  sender 6 send {"to": "lead«1..999»@example.net (Buyer)", "from": "hi@acme.example", "thread": «1..999»}
  sender 6 update_lead {"id": «1..9999», "stage": "«contacted|replied»"}
  wait 345600
  restart
  campaign 3 update_lead {"id": «1..9999», "stage": "lost"}
