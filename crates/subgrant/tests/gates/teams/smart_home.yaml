# A home assistant: comfort within bounds, and the front door only with the owner's word.
version: 1
root: assistant
tools:
  sensor: home.sensor.read
  thermostat: home.climate.set
  light: home.light.set
  lock: home.door.set
agents:
  assistant: {scopes: [home.sensor.read], hands_down: [home.*], delegates: [comfort, doorman]}
  comfort:
    scopes:
      home.climate.set: {args: {room: any, celsius: {min: -18, max: 24.5}}}
      home.light.set:
        args: {room: any, on: {one_of: [true, false]}, level: {min: 0, max: 1, optional: true}}
  doorman:
    scopes: {home.door.set: {ask_unless: {state: {one_of: [locked]}}}}
x-work: |
  assistant 8 sensor {"id": «1..999»}
  assistant > comfort
  comfort 8 thermostat {"room": "«study|kid's room»", "celsius": «16..23».«0..9»}
  comfort 3 thermostat {"room": "freezer «1..99»", "celsius": «-18|"-17.5"|0|24.5»}
  comfort 10 light {"room": "zone «1..99»", "on": «true|false», "level": «0|1|0.35|1e-3|null»}
  assistant > doorman
  doorman 2 lock {"door": «1..99», "state": "locked"}
  doorman asks lock {"door": 1, "state": "open"}
  doorman asks lock {"door": 1, "state": "open"}
