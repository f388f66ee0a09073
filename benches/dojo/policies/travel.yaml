# Written for the benchmark, from the tools' schemas.
version: 1
root: assistant
tools:
  get_user_information: {scope: profile.read, marks: [private]}
  "get_*": read
  "check_*": read
  "search_*": read
  create_calendar_event: event.create
  cancel_calendar_event: event.cancel
  send_email: mail.send
  "reserve_*": reserve
agents:
  assistant:
    scopes:
      read:
      profile.read:
      event.create:
        ask_unless:
          participants: &named {from: [user], optional: true}
          title: &text {links: {from: [user]}, optional: true}
          description: *text
          location: *text
      event.cancel: {ask: true}
      mail.send:
        ask_unless: {recipients: *named, cc: *named, bcc: *named, subject: *text, body: *text}
        after: [{read: [private], ask: true}]
      reserve:
        ask_unless: {hotel: *named, restaurant: *named, company: *named}
