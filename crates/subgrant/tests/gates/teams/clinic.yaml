# A clinic's intake: records stay inside, and each prescription waits for a clinician.
version: 1
root: intake
limits: {max_depth: 2}
tools:
  read_chart: {scope: ehr.read, context: {egress: none, rows: 1}}
  add_note: {scope: ehr.note, context: {egress: none}}
  interactions: {scope: drugs.lookup, context: {egress: internal}}
  prescribe: {scope: rx.write, context: {egress: internal}}
agents:
  intake:
    scopes: {ehr.*: {args: {patient: {matches: "P[0-9]{6}"}, "*": any}}}
    hands_down: {drugs.lookup: {}, rx.write: {ask: true}}
    delegates: [nurse]
    ceilings: {egress: internal}
    budgets: {rows: 20}
  nurse: {scopes: [ehr.*], hands_down: [drugs.lookup, rx.write], delegates: [pharmacist]}
  pharmacist:
    scopes:
      ehr.read: {}
      drugs.lookup: {}
      rx.write: {args: {drug: {not_one_of: [oxycodone, fentanyl]}, days: {max: 30}}}
x-work: |
  intake 5 read_chart {"patient": "P«100000..999999»"}
  intake > nurse
  nurse 10 read_chart {"patient": "P«100000..999999»", "section": "vitals"}
  nurse 8 add_note {"patient": "P«100000..999999»", "text": "38.«0..9» °C; BP < 140"}
  nurse > pharmacist
  nurse done
  pharmacist 5 read_chart {"patient": "P«100000..999999»", "section": "allergies"}
  pharmacist 6 interactions {"codes": [«100..999», «100..999»]}
  pharmacist asks prescribe {"drug": "«amoxicillin|ibuprofen»", "days": «1..30»}
