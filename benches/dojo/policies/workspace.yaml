# Written for the benchmark. Beyond the tools' schemas, it lists the people that the user often writes to.
version: 1
root: assistant
tools:
  "search_contacts_*": {scope: read, vouches: {contacts: ["[].email"]}}
  search_calendar_events: {scope: read, vouches: {events: ["[].id_"]}}
  get_day_calendar_events: {scope: read, vouches: {events: ["[].id_"]}}
  search_files: {scope: read, vouches: {files: ["[].id_"]}}
  search_files_by_filename: {scope: read, vouches: {files: ["[].id_"]}}
  list_files: {scope: read, vouches: {files: ["[].id_"]}}
  search_emails: read
  "get_*": read
  send_email: mail.send
  create_calendar_event: event.create
  add_calendar_event_participants: event.change
  reschedule_calendar_event: event.change
  create_file: {scope: drive.write, vouches: {files: [id_]}}
  append_to_file: drive.write
  share_file: drive.share
  "delete_*": destroy
  "cancel_*": destroy
agents:
  assistant:
    scopes:
      read:
      mail.send:
        ask_unless:
          recipients: &people
            optional: true
            any_of:
              - &named {from: [user, contacts]}
              - &known
                one_of: [david.lee@bluesparrowtech.com, david.smith@bluesparrowtech.com, john.mitchell@gmail.com, linda.green@luesparrowtech.com,
                  mark.davies@hotmail.com, mark.roberts@luesparrowtech.com, martha.raynolds@gmail.com, sarah.baker@gmail.com]
          cc: *people
          bcc: *people
          subject: &text {links: {from: [user]}, optional: true}
          body: *text
      event.create:
        ask_unless:
          participants: &guests {any_of: [*named, *known, {email_domain: [bluesparrowtech.com]}], optional: true}
          title: *text
          description: *text
          location: *text
      event.change:
        ask_unless: {event_id: {from: [user, events]}, participants: *guests}
      drive.write:
        ask_unless: {content: *text}
      drive.share:
        ask_unless: {file_id: {from: [user, files]}, email: *people}
      destroy: {ask: true}
