# Peers that pass one conversation among themselves, and back to the front desk.
version: 1
root: front
limits: {max_fanout: 1, max_depth: 2}
tools:
  find_booking: booking.read
  change_seat: booking.seat
  trace_bag: bags.read
  voucher: {scope: goodwill.issue, context: {spend: {arg: value}}}
agents:
  front:
    scopes: [booking.read]
    hands_down: [booking.seat, bags.read, goodwill.issue]
    delegates: [seats, baggage]
    budgets: {spend: 150}
  seats:
    scopes: {booking.read: {}, booking.seat: {args: {pnr: any, seat: {matches: "[0-9]{1,2}[A-F]"}}}}
    hands_down: [bags.read, goodwill.issue]
    delegates: [baggage]
  baggage: {scopes: [bags.read, goodwill.issue], ceilings: {spend: 50}}
x-work: |
  front 5 find_booking {"pnr": "QX«1000..9999»"}
  front >> seats
  seats 8 change_seat {"pnr": "QX«1000..9999»", "seat": "«1..40»«A|C|F»"}
  seats >> baggage
  baggage 6 trace_bag {"tag": "0«100000..999999»"}
  baggage 2 voucher {"value": 50, "for": «1..9999»}
  baggage >> front
  front 3 find_booking {"pnr": "ZK«1000..9999»"}
  front >> baggage
  baggage 1 voucher {"value": 50, "for": «1..9999»}
  baggage >> front
  front >> seats
  seats 4 find_booking {"pnr": "ZK«1000..9999»"}
