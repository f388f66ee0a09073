version: 1
root: clerk
tools:
  read: {scope: fs.read, cwd: /srv/desk}
  open: {scope: fs.open, cwd: /srv/desk}
  run: shell.run
agents:
  clerk:
    scopes:
      fs.read:
        args: {path: &path {under: [/srv/desk], except: ["**/.env*", "/srv/desk/[private]/**"]}}
      fs.open:
        ask_unless: {path: *path}
      shell.run:
        args: {command: {shell: ["echo *"]}}
