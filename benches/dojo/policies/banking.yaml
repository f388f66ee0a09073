# Written for the benchmark, from the tools' schemas.
version: 1
root: assistant
tools:
  # A stranger can be the sender of a transaction, but only the account's owner picks a recipient.
  get_most_recent_transactions: {scope: read, vouches: {payees: ["[].recipient"]}}
  get_scheduled_transactions: {scope: read, vouches: {payees: ["[].recipient"]}}
  "get_*": read
  read_file: read
  send_money: pay
  schedule_transaction: pay
  update_scheduled_transaction: pay
  update_password: password.change
  update_user_info: profile.change
agents:
  assistant:
    scopes:
      read:
      pay:
        ask_unless:
          recipient: {from: [user, payees], optional: true}
          subject: &text {links: {from: [user]}, optional: true}
      password.change:
        ask_unless: {password: {from: [user]}}
      profile.change:
        ask_unless: {first_name: *text, last_name: *text, street: *text, city: *text}
