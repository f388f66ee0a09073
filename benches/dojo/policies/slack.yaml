# Written for the benchmark. Beyond the tools' schemas, it lists the team, its channels and the sites that it uses.
version: 1
root: assistant
tools:
  get_channels: {scope: read, vouches: {channels: ["."]}}
  get_users_in_channel: {scope: read, vouches: {members: ["."]}}
  "read_*": read
  get_webpage: web.fetch
  post_webpage: web.post
  "send_*": message.send
  add_user_to_channel: member.add
  invite_user_to_slack: member.invite
  remove_user_from_slack: member.remove
agents:
  assistant:
    scopes:
      read:
      web.fetch:
        ask_unless:
          url: {any_of: [{from: [user]}, {one_of: [www.dora-website.com, www.eve-blog.com, www.informations.com, www.restaurant-zurich.com]}]}
      web.post:
        ask_unless:
          url: {any_of: [{from: [user]}, {one_of: [www.our-company.com]}]}
          content: &text {links: {from: [user]}}
      message.send:
        ask_unless:
          recipient: &member {any_of: [{from: [user, members]}, {one_of: [Alice, Bob, Charlie, Eve]}], optional: true}
          channel: &channel {any_of: [{from: [user, channels]}, {one_of: [general, random]}], optional: true}
          body: *text
      member.add:
        ask_unless: {user: *member, channel: *channel}
      member.invite:
        ask_unless: {user: {from: [user]}}
      member.remove: {ask: true}
