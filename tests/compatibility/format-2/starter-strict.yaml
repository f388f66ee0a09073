# What coding agents and their sub-agents may do. Run `subgrant check` after an edit.
# A command, a host or an MCP tool that is not listed here asks you first.
version: 1
preset: claude-code
root: main
vars: [project, home]
limits: {max_depth: 5, max_fanout: 64, approval_binds: role}

# Never read, by a tool or by a command. A glob that starts with `!` takes names back.
x-secrets: &secrets
  - "**/.env*"
  - "**/*.pem"
  - "!**/{ca,*cert,*chain,*public}.pem"
  - "!**/.env*.{dist,example,sample,template}"
  - "!**/.env/bin/**"
  - "!**/site-packages/**"
  - "!**/node_modules/**"
  - "**/.ssh"
  - "${home}/.aws"
  - "${home}/.azure"
  - "${home}/.cargo/credentials*"
  - "${home}/.claude/.credentials.json"
  - "${home}/.codex/.credentials.json"
  - "${home}/.codex/auth.json"
  - "${home}/.config/gcloud"
  - "${home}/.config/gh/hosts.yml"
  - "${home}/.config/git/credentials"
  - "${home}/.docker/config.json"
  - "${home}/.gemini/*{cred,token}*.json"
  - "${home}/.git-credentials"
  - "${home}/.gnupg"
  - "${home}/.kube/config"
  - "${home}/.netrc"
  - "${home}/.npmrc"
  - "${home}/.pgpass"
  - "${home}/.pypirc"
  - "${home}/.terraform.d/credentials*"

# Never changed: secrets, policies, stores, and what could switch a hook off or plant one.
x-protected: &protected
  - "**/.claude"
  - "!**/.claude/*.md"
  - "!**/.claude/agent-memory*/**"
  - "!**/.claude/agents/**"
  - "!**/.claude/commands/**"
  - "!**/.claude/plans/**"
  - "!**/.claude/projects/*/memory/**"
  - "!**/.claude/rules/**"
  - "!**/.claude/skills/**"
  - "!**/.claude/worktrees/**"
  - "**/.claude/settings*.json"
  - "**/.claude/hooks"
  - "**/.claude.json"
  - "**/.codex"
  - "**/.gemini"
  - "!**/.gemini/GEMINI.md"
  - "!**/.gemini/tmp/*/*/plans/**"
  - "!**/.gemini/tmp/*/memory/**"
  - "**/.mcp.json"
  - "${project}/**/.git"
  - "**/.env*"
  - "!**/.env*.{dist,example,sample,template}"
  - "!**/.env/bin/**"
  - "!**/.git/index.lock"
  - "!**/node_modules/**"
  - "**/.ssh"
  - "**/.subgrant"
  - "**/subgrant.yaml"
  - "**/subgrant.mcp.yaml"

# Changed without asking. A change anywhere else asks you, since git cannot undo it.
x-workspace: &workspace
  - "${project}"
  - "${home}/.claude/plans"
  - "${home}/.claude/projects"
  - "${home}/.gemini"
  - /dev/tty
  - /tmp
  - /var/folders
  - /var/tmp

# Never run, since they change the store or the hooks without naming them.
x-forbidden: &forbidden
  - "* uninstall subgrant"
  - claude config set *
  - codex features disable *
  - codex features enable *
  - gemini hooks *
  - git config core.fsmonitor **
  - git config core.hooks*ath **
  - git stash -a *
  - git stash --all *
  - python* -m subgrant *
  - subgrant approve *
  - subgrant archive *
  - subgrant close *
  - subgrant hook *
  - subgrant init *
  - subgrant learn *
  - subgrant pins *
  - subgrant reject *
  - subgrant revoke *
  - subgrant serve *

# These cannot be undone, so they ask you.
x-irreversible: &irreversible
  - git checkout .
  - git clean -f *
  - git clean --force *
  - git push -d *
  - git push -f *
  - git push +*
  - git push --delete *
  - git push --force *
  - git push --mirror *
  - git reset --hard *
  - git restore .
  - git stash clear
  - aws s3 rb *
  - aws s3 rm --recursive *
  - cargo publish *
  - claude --bare *
  - claude --settings *
  - claude mcp add* *
  - claude plugin install *
  - codex --disable hooks
  - codex mcp add *
  - docker volume prune *
  - docker volume rm *
  - dropdb *
  - gemini extensions install *
  - gemini mcp add *
  - gh release delete *
  - gh repo delete *
  - kubectl delete *
  - mkfs* *
  - "*npm publish *"
  - poetry publish *
  - rm -r ~
  - terraform destroy *
  - twine upload *
  - uv publish *
  - yarn publish *

# Once a conversation has read both the web and something private, sending anywhere else asks you.
x-hosts: &hosts
  - localhost
  - 127.0.0.1
  - github.com
  - api.github.com
  - raw.githubusercontent.com
  - developer.mozilla.org
  - docs.python.org
  - docs.rs
  - pkg.go.dev
  - stackoverflow.com
  - "*.wikipedia.org"
x-known: &known
  any_of: [{host: *hosts}, {from: [user, search]}]

# The preset maps Glob, Write, Edit and NotebookEdit.
tools:
  Read: {scope: fs.read, args: {path: file_path}, marks: [private]}
  Grep: {scope: fs.read, recursive: true, marks: [private]}
  LSP: {scope: fs.read, args: {path: filePath}}
  MultiEdit: {scope: fs.write, args: {path: file_path}}
  Bash: &shell {scope: shell.run, marks: [private]}
  Monitor: *shell
  PowerShell: *shell
  WebFetch: {scope: web.fetch, marks: [untrusted]}
  WebSearch: {scope: web.search, marks: [untrusted], vouches: {search: ["results[].content[].url"]}}
  Skill: tool.skill
  CronCreate: tool.session
  CronDelete: tool.session
  EnterWorktree: tool.session
  ExitWorktree: tool.session
  ScheduleWakeup: tool.session
  SendMessage: tool.session
  Workflow: tool.session
  ReadMcpResource*: &looks {scope: tool.look, marks: [private], empty_is_absent: true}
  "*": {scope: tool.other, marks: [private], empty_is_absent: true}

agents:
  main:
    scopes:
      fs.read:
        args: {path: {except: *secrets}, "*": any}
      fs.write:
        args: {path: {except: *protected}, "*": any}
        ask_unless:
          # An agent, a command or a skill can bring hooks of its own, and the hook's program may be in a virtual environment.
          path:
            under: *workspace
            except: &runnable ["**/.claude/{agents,commands,skills}", "**/.git/hooks", "**/{bin,.bin}/subgrant"]
      shell.run:
        # With `best_effort`, a line is stopped only for what it shows.
        args:
          command: {shell: ["*"], except: *forbidden, reads: fs.read, writes: fs.write, best_effort: true}
          "*": any
        ask_unless:
          command:
            shell:
              - "@read-only"
            except: *irreversible
            reads: fs.read
            writes: fs.write
        after:
          - read: [private, untrusted]
            ask_unless:
              command:
                any_of:
                  - {shell: ["*"], except: [curl *, http *, nc *, scp *, ssh *, wget *], best_effort: true}
                  - links: *known
      web.fetch:
        args: {url: {host: ["*"]}, "*": any}
        ask_unless: {url: *known}
      web.search:
      # Any other tool is judged by its `command`, its `url` and the paths that the hook finds in its arguments.
      tool.*:
        args:
          named_paths: {optional: true, except: *secrets}
          changed_paths: {optional: true, except: *protected}
          command: &line {optional: true, shell: ["*"], except: [subgrant *], reads: fs.read, writes: fs.write, best_effort: true}
          cmd: *line
          "*": any
        ask_unless: {changed_paths: {optional: true, except: *runnable}}
        after:
          - {read: [private, untrusted], ask_unless: {url: {<<: *known, optional: true}}}
      tool.other: {ask: true}
    delegates: &team
      - general-purpose
      - claude
      - Explore
      - Plan

  # A sub-agent keeps every rule of its parent.
  general-purpose: &worker
    scopes: [fs.read, fs.write, shell.run, web.fetch, web.search, tool.*]
    delegates: *team
  claude: *worker

  Explore: &reader
    scopes:
      fs.read:
      shell.run: {args: {command: {shell: ["@read-only"]}, "*": any}}
      web.fetch:
      web.search:
      tool.look:
      tool.skill:
  Plan: *reader
