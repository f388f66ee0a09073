# A lead fans a question out to searchers, three at a time, and a writer who cannot reach the web.
version: 1
root: lead
limits: {max_fanout: 3, max_depth: 1}
tools:
  search: {scope: web.search, context: {egress: any, credits: 1}}
  fetch: {scope: web.fetch, context: {egress: any}}
  save_note: {scope: notes.write, context: {egress: none}}
  read_notes: {scope: notes.read, context: {egress: none}}
agents:
  lead: {scopes: [notes.*], hands_down: [web.*], delegates: [searcher, writer], budgets: {credits: 24}}
  searcher:
    scopes:
      web.search: {args: {query: {max_length: 300}}}
      web.fetch: {args: {url: {host: ["*"]}}}
      notes.write: {}
    budgets: {credits: 8}
    ttl: 10m
  writer: {scopes: [notes.*], ceilings: {egress: none}}
x-work: |
  lead > searcher
  searcher 8 search {"query": "«solid-state batteries|固态电池|\"sodium ion\" -lithium» «1990..2026»"}
  lead > searcher
  searcher 8 search {"query": "site:example.org cathode «1..999»"}
  searcher 12 fetch {"url": "«https://docs.example.org|http://example.net:8080|https://bücher.example»/p/«1..999»?q=a%20b#top"}
  lead > searcher
  searcher 8 search {"query": "patent «100000..999999»"}
  searcher 5 save_note {"text": "finding «1..9999»"}
  wait 601
  lead > writer
  writer 5 read_notes {"page": «1..999»}
