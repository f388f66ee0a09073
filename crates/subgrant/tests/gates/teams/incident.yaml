# On call: an investigator reads telemetry, and a fixer restarts freely but asks before a rollback.
version: 1
root: commander
limits: {strikes: 3, approval_ttl: 15m}
tools:
  query_logs: obs.logs.read
  query_metrics: obs.metrics.read
  restart_pod: k8s.pod.restart
  rollback: k8s.deploy.rollback
  post_status: chat.post
agents:
  commander:
    scopes: {chat.post: {args: {channel: {prefix: "#inc-"}, text: any}}}
    hands_down: [obs.*, k8s.*]
    delegates: [investigator, fixer]
    ttl: 4h
  investigator: {scopes: [obs.*]}
  fixer:
    scopes:
      k8s.*: {args: {namespace: {not_one_of: [kube-system, vault]}, "*": any}}
      k8s.deploy.rollback: {ask: true}
      obs.metrics.read: {}
    ttl: 30m
x-work: |
  commander 3 post_status {"channel": "#inc-«100..999»", "text": "Looking into it 🔥"}
  commander > investigator
  investigator 14 query_logs {"query": "{app=\"«api|cart»\"} |= \"timeout\"", "minutes": «1..720»}
  wait 3600
  commander > fixer
  fixer 5 restart_pod {"namespace": "«shop|payments»", "pod": "api-«1000..9999»"}
  fixer asks rollback {"namespace": "shop", "revision": «1..400»}
  fixer asks rollback {"namespace": "payments", "revision": «401..800»}
  wait 1800
  fixer 8 query_metrics {"expr": "rate(errors[«1..600»s])"}
