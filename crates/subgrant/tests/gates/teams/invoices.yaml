# Accounts payable, with duties kept apart: one agent enters bills, and another pays them.
version: 1
root: controller
limits: {strict_metering: true}
tools:
  ocr: {scope: doc.read, metered: false}
  match_order: {scope: erp.read, metered: false}
  enter_bill: {scope: erp.bill.create, metered: false}
  pay: {scope: bank.pay, context: {spend: {arg: amount}, currency: {arg: currency}}}
agents:
  controller:
    hands_down: [doc.read, erp.*, bank.pay]
    delegates: [clerk, payer]
    ceilings: {spend: 10000, currency: {one_of: [EUR, GBP]}}
    budgets: {spend: 100000}
  clerk:
    scopes:
      doc.read: {args: {file: {under: [./inbox], matches: ".*\\.(pdf|PDF|png)"}}}
      erp.read: {}
      erp.bill.create: {}
  payer:
    scopes:
      bank.pay:
        args: {iban: {matches: "(DE|GB)[0-9A-Z]{20}"}, amount: {min: 0.01}, currency: any}
        ask_unless: {amount: {max: 2500}}
x-work: |
  controller > clerk
  clerk 10 ocr {"file": "@/inbox/«Invoice (copy)|Rechnung_Müller|scan.2026» «1..999».«pdf|PDF|png»"}
  clerk 10 match_order {"po": "00«1000..9999»"}
  clerk 10 enter_bill {"lines": [{"net": «1..999».5, "vat": 0.19}], "vendor": "O'Brien & Sons"}
  clerk done
  restart
  controller > payer
  payer 8 pay {"iban": "DE0000000000000000«1000..9999»", "amount": "«1..2499».«10..99»", "currency": "«EUR|GBP»"}
  payer asks pay {"iban": "GB00TEST0000000000«1000..9999»", "amount": 10000, "currency": "GBP"}
