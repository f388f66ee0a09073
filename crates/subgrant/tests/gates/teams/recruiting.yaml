# Screening sees no protected fields, and scheduling writes only to candidates and staff.
version: 1
root: recruiter
tools:
  get_candidate: ats.read
  score: ats.score
  free_busy: calendar.read
  invite: {scope: calendar.invite, args: {to: attendees}}
agents:
  recruiter: {scopes: [ats.*], hands_down: [calendar.*], delegates: [screener, scheduler]}
  screener:
    scopes:
      ats.read: {args: {id: any, fields: {not_one_of: [age, gender, photo, nationality]}}}
      ats.score: {args: {id: any, score: {min: 1, max: 5}, reason: {max_length: 40}}}
  scheduler:
    scopes:
      calendar.read: {}
      calendar.invite:
        args: {to: {email_domain: [acme.example, mail.example]}, minutes: {one_of: [30, 45, 60]}}
x-work: |
  recruiter 3 get_candidate {"id": «1..9999», "fields": ["nationality"]}
  recruiter > screener
  screener 12 get_candidate {"id": «1..9999», "fields": «["skills", "languages"]|"experience"|["agency"]»}
  screener 12 score {"id": «1..9999», "score": «1|5|3.5|"4"», "reason": "«Strong on Rust|経験が豊富で、チームをまとめた実績も十分にある候補者です»"}
  recruiter > scheduler
  scheduler 5 free_busy {"week": «1..52», "room": «1..40»}
  scheduler 6 invite {"attendees": ["Zoë <z«1..999»@mail.example>", "a@acme.example; b@acme.example"], "minutes": «30|"45"|60.0»}
