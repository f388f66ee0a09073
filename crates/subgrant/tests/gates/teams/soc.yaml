# A security team triages alerts. It scans only its own networks, and asks before isolating a server.
version: 1
root: dispatcher
limits: {strikes: {n: 2, mode: total}}
tools:
  get_alert: siem.read
  reputation: intel.lookup
  probe: net.probe
  isolate: edr.isolate
agents:
  dispatcher:
    scopes: [siem.read]
    hands_down: [intel.lookup, net.probe, edr.isolate]
    delegates: [enricher, responder]
  enricher:
    scopes:
      intel.lookup: {}
      net.probe: {args: {url: {host: [192.0.2.0/24, "2001:db8::/32", "*.corp.example"]}}}
  responder:
    scopes: {edr.isolate: {ask_unless: {host: {prefix: [laptop-, kiosk-]}}}}
    budgets: {calls: 5}
x-work: |
  dispatcher 8 get_alert {"id": "AL-«1..99999»"}
  dispatcher > enricher
  enricher 10 reputation {"indicator": "«hxxp://bad.example|powershell -enc AAAA|' OR 1=1 --» «1..999»"}
  enricher 6 probe {"url": "http://192.0.2.«1..254»:«80|8443»/"}
  enricher 6 probe {"url": "https://«[2001:db8::7]|VPN.corp.example|a.b.corp.example.»/health/«1..999»"}
  dispatcher > responder
  responder 4 isolate {"host": "«laptop|kiosk»-«1..999»"}
  responder asks isolate {"host": "db-«1..99»"}
