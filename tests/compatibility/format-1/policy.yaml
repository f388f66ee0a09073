# Every key and every rule of version 1.
$schema: subgrant.schema.json
version: 1
preset: claude-code
root: triage
x-kb: &kb {under: [/srv/desk/kb], except: ["**/.env*"]}
limits:
  max_depth: 4
  max_fanout: 8
  max_agents: 32
  strikes: {n: 20, mode: total}
  strict_metering: true
  approval_ttl: 2h
tools:
  read_doc: fs.read
  open_file: {scope: fs.read, args: {path: file_path}, cwd: /srv/desk, metered: false}
  search_docs: {scope: fs.read, recursive: true, metered: false}
  crm_query:
    scope: crm.read
    context: {rows: {arg: limit}, egress: none, region: {arg: region}, score: {computed: true}}
    metered: false
  send_email: {scope: mail.send, metered: false}
  fetch: {scope: web.fetch, metered: false}
  run: {scope: shell.run, metered: false}
  refund: {scope: pay.refund, context: {spend: {arg: amount}}, metered: false}
  payout: {scope: pay.payout, context: {spend: {arg: amount}}, metered: false}
agents:
  triage:
    scopes: [crm.read]
    hands_down: [fs.read, mail.send, web.fetch, shell.run, "pay.*"]
    delegates: [support, finance, intern]
    ttl: 24h
    ceilings:
      rows: 1000
      egress: internal
      region: {one_of: [eu-west, eu-north, us-east], not_one_of: [eu-north], prefix: eu-}
      score: {min: 1, max: 5}
    budgets: {spend: 5000, calls: 200}
  support:
    ttl: 3600
    scopes:
      fs.read:
        args: {path: *kb}
      mail.send:
        args:
          to: {email_domain: [acme.example]}
          cc: {email_domain: [acme.example], optional: true}
          subject: {max_length: 20, prefix: ["Re: "]}
          body: any
      web.fetch:
        args: {url: {host: ["*.acme.example", 192.0.2.0/24]}}
      shell.run:
        args: {command: {shell: [git status, "ls *"]}}
  finance:
    scopes:
      - pay.payout: {ask: true}
      - pay.refund:
          args:
            amount: {min: 0, max: 2000}
            order: {matches: "A-[0-9]+", not_one_of: [A-13], optional: true}
            currency: {one_of: [EUR, USD], optional: true}
            "*": any
          ask_unless: {amount: {max: 500}}
  intern:
    scopes: [crm.read]
