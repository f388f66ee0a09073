version: 1
root: main
agents:
  main: {scopes: [web.search, web.fetch], delegates: [Explore], budgets: {calls: 32}}
  Explore: {scopes: [web.search]}
