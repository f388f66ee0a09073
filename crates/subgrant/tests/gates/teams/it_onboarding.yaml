# A new hire's accounts. The help desk may reset passwords itself, and hands down a narrower power.
version: 1
root: helpdesk
tools:
  lookup: dir.read
  reset_password: dir.password
  add_to_group: dir.group
  order_device: {scope: shop.order, context: {spend: {arg: price}}}
agents:
  helpdesk:
    scopes:
      dir.*: {args: {user: {not_one_of: [root, ceo]}, "*": any}}
    hands_down:
      dir.group: {args: {user: {prefix: new.}, group: {matches: "(team|app)-[a-z0-9-]+"}}}
      shop.order: {}
    delegates: [provisioner, buyer]
  provisioner: {scopes: [dir.read, dir.group]}
  buyer:
    scopes: {shop.order: {args: {sku: {one_of: [1001, 1002, dock]}, price: any, ship_to: any}}}
    budgets: {spend: 6000}
x-work: |
  helpdesk 6 lookup {"user": "«rooted|ceo.assistant|li»«1..999»"}
  helpdesk 4 reset_password {"user": "u«1..9999»", "notify": true}
  helpdesk 2 add_to_group {"user": "u«1..9999»", "group": "admins"}
  helpdesk > provisioner
  provisioner 5 lookup {"user": "manager«1..999»"}
  provisioner 12 add_to_group {"user": "new.u«1..999»", "group": "«team|app»-«web|data-eng»"}
  helpdesk > buyer
  buyer 3 order_device {"sku": «1001|"1002"|"dock"», "price": «90..2000», "ship_to": {"desk": «1..999»}}
