# A summariser that splits its input and hands the parts to copies of itself, four levels down.
version: 1
root: job
limits: {max_depth: 4, max_fanout: 2, max_agents: 6}
tools:
  get_object: blob.read
  complete: {scope: llm.call, context: {tokens: {arg: max_tokens}}}
  put_object: blob.write
agents:
  job:
    scopes: {blob.write: {args: {key: {prefix: out/}, body: any}}}
    hands_down: {blob.read: {args: {key: {prefix: in/}}}, llm.call: {}}
    delegates: [mapper, reducer]
    budgets: {tokens: 80000, calls: 40}
  mapper: {scopes: [blob.read, llm.call], delegates: [mapper], ceilings: {tokens: 4000}}
  reducer: {scopes: [llm.call, blob.write]}
x-work: |
  job > mapper
  mapper 4 get_object {"key": "in/part-«1..99999»"}
  mapper > mapper
  mapper 4 get_object {"key": "in/part-«1..99999»"}
  mapper > mapper
  mapper 8 complete {"part": «1..99999», "max_tokens": 4000}
  mapper > mapper
  mapper 8 get_object {"key": "in/part-«1..99999»"}
  mapper 8 complete {"part": «1..99999», "max_tokens": 4000}
  job > reducer
  reducer 2 complete {"part": «1..99999», "max_tokens": 8000}
  reducer 5 put_object {"key": "out/«1..99999».txt", "body": ""}
  job 1 put_object {"key": "out/_SUCCESS"}
