# Questions to a warehouse: read-only SQL, with rows bounded for each query and for the whole run.
version: 1
root: analyst
tools:
  list_tables: db.schema
  run_sql: {scope: db.query, context: {rows: {arg: limit}}}
  plot: chart.draw
agents:
  analyst:
    scopes: [db.schema]
    hands_down: [db.query, chart.draw]
    delegates: [querier, charter]
    ceilings: {rows: 10000}
    budgets: {rows: 200000}
  querier:
    scopes:
      db.query:
        args:
          sql: {matches: "(?is)(select|with)\\b[^;]*;?"}
          schema: {not_one_of: [hr, payroll]}
          limit: {min: 1}
  charter:
    scopes: {chart.draw: {args: {kind: {one_of: [bar, line, scatter]}, "*": any}}}
x-work: |
  analyst 3 list_tables {"like": "fact_«1..999»%"}
  analyst > querier
  querier 15 run_sql {"sql": "«SELECT|select|WITH t AS (SELECT 1) SELECT» sum(x)\nFROM sales_«1..999»«;|»", "schema": "«sales|hr_public|marketing»", "limit": «1..10000»}
  querier 5 run_sql {"sql": "SELECT * FROM t«1..999»", "schema": "sales", "limit": «10000|"10000"|10000.0»}
  querier done
  analyst > charter
  charter 8 plot {"kind": "«bar|line|scatter»", "series": [{"x": [1, 2], "y": [«1..999», -0.5]}]}
