# A portfolio is rebalanced: research cannot trade, and orders are capped singly and in total.
version: 1
root: manager
tools:
  quote: market.read
  positions: book.read
  order: {scope: broker.order, context: {notional: {arg: value}, symbol: {arg: symbol}}}
  cancel: broker.cancel
agents:
  manager:
    scopes: [book.read]
    hands_down: [market.read, broker.*]
    delegates: [quant, trader]
    ceilings: {notional: {min: 100, max: 50000}, symbol: {not_one_of: [ACME, "0700"]}}
    budgets: {notional: 600000}
  quant: {scopes: [market.read, book.read]}
  trader:
    scopes:
      broker.order: {args: {side: {one_of: [buy, sell]}, type: {one_of: [limit]}, "*": any}}
      broker.cancel: {}
    ttl: 90s
x-work: |
  manager 2 positions {"account": «1..999»}
  manager > quant
  quant 16 quote {"symbols": ["ACME", "X«1..999»"], "shock": -0.«1..99»}
  manager > trader
  trader 10 order {"symbol": "«GLOBEX|BRK.B|7203»", "side": "«buy|sell»", "type": "limit", "value": «100..50000»}
  wait 90
  trader 2 order {"symbol": "INIT", "side": "buy", "type": "limit", "value": «100|50000», "tag": «1..999»}
  trader 3 cancel {"order": «1..99999»}
