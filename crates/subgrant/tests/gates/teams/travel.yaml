# A trip is booked by specialists, each with its own part of one budget.
version: 1
root: concierge
tools:
  search_offers: travel.search
  book_flight: {scope: travel.book.flight, context: {spend: {arg: fare}}}
  book_hotel: {scope: travel.book.hotel, context: {spend: {arg: total}}}
  add_event: calendar.write
agents:
  concierge:
    scopes: [calendar.write]
    hands_down: [travel.*]
    delegates: [flights, hotels]
    budgets: {spend: 3000}
  flights:
    scopes:
      travel.search: {}
      travel.book.flight:
        args: {cabin: {one_of: [economy, premium]}, fare: any, flight: {matches: "[A-Z]{2}[0-9]{1,4}"}}
    budgets: {spend: 1800}
  hotels:
    scopes:
      travel.search: {}
      travel.book.hotel: {ask_unless: {nights: {max: 5}, refundable: {one_of: [true]}}}
    budgets: {spend: 1200}
x-work: |
  concierge > flights
  concierge > hotels
  flights 12 search_offers {"from": "«LIS|OSL|NRT»", "day": "2027-03-«10..28»", "max": «200..900»}
  hotels 12 search_offers {"city": "«São Paulo|Zürich»", "max": «80..400»}
  flights 1 book_flight {"flight": "LH«1..9999»", "cabin": "economy", "fare": 899.99}
  flights pauses book_flight {"flight": "TP«1..9999»", "cabin": "premium", "fare": "900.01"}
  hotels 1 book_hotel {"hotel": «1..9999», "nights": 5, "refundable": true, "total": 700.10}
  hotels asks book_hotel {"hotel": «1..9999», "nights": 2, "refundable": false, "total": 499.90}
  concierge 4 add_event {"title": "Leg «1..999»"}
