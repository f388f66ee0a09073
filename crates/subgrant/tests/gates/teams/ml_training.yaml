# Experiments on shared GPUs: hours are budgeted down the tree, and promoting a model asks.
version: 1
root: scientist
tools:
  sample: {scope: data.read, context: {rows: {arg: n}, dataset: {arg: dataset}}}
  launch: {scope: gpu.launch, context: {gpu_hours: {arg: hours}, gpus: {arg: gpus}}}
  metrics: runs.read
  register: registry.write
agents:
  scientist:
    scopes: [runs.read, data.read]
    hands_down: [gpu.launch, registry.write]
    delegates: [tuner, releaser]
    ceilings: {dataset: {prefix: public/}, gpus: 8}
    budgets: {gpu_hours: 30}
  tuner: {scopes: [runs.read], hands_down: [gpu.launch, data.read], delegates: [trial]}
  trial:
    scopes:
      gpu.launch: {args: {lr: {min: 0.000001, max: 0.1}, "*": any}}
      data.read: {}
    budgets: {gpu_hours: 15}
    ceilings: {rows: 1000000}
  releaser: {scopes: {registry.write: {ask_unless: {stage: {not_one_of: [production]}}}}}
x-work: |
  scientist 3 sample {"dataset": "public/reviews", "n": «1..50000000»}
  scientist > tuner
  tuner > trial
  trial 5 sample {"dataset": "public/reviews", "n": «1..1000000»}
  trial 10 launch {"lr": «1..9»e-«2..6», "hours": 1.5, "gpus": «1..8», "seed": «1..999»}
  tuner > trial
  trial 5 launch {"lr": 0.1, "hours": 3, "gpus": "8", "seed": «1..999»}
  tuner 8 metrics {"run": «1..9999»}
  scientist > releaser
  releaser 2 register {"version": «1..999», "stage": "staging"}
  releaser asks register {"version": «1..999», "stage": "production"}
