# A policy for MCP servers, from `subgrant init mcp`. Edit it freely.
#
# Work on files, repositories and pages goes on without a question. Once a session has read both
# something `private` and something `untrusted`, a call that could carry data out asks first.
version: 1
root: assistant

# Each server keeps to its own folders. To narrow them, add `under: [FOLDER, ...]` to these.
x-readable: &readable
  except:
    - "**/{.env*,.ssh,.aws,.gnupg,.kube,.netrc,.npmrc,.pypirc,.git-credentials,*.pem,id_rsa,id_ed25519}"
    - "**/{.mcp.json,mcp.json,mcp_config.json,.claude.json,claude_desktop_config.json}"
    - OWN_FILES
    - "!**/.env.{example,sample,template}"
x-writable: &writable
  except:
    # A folder could be moved into the place of one of these with its settings ready.
    - "**/{.claude,.codex,.gemini}"
    - "!**/{.claude,.codex,.gemini}/*/"
    - "**/{.env*,.ssh,.aws,.gnupg,.kube,.netrc,.npmrc,.pypirc,.git-credentials,*.pem,id_rsa,id_ed25519}"
    - "**/{.mcp.json,mcp.json,mcp_config.json,.claude.json,claude_desktop_config.json}"
    - OWN_FILES
    # What is written to these is later run.
    - "**/{.git,.gitconfig,.bashrc,.bash_profile,.profile,.zshrc,.zshenv,.zprofile}"
    - "**/{.claude,.gemini}/settings*.json"
    - "**/.codex/{config.toml,hooks.json}"
    - "!**/.env.{example,sample,template}"

agents:
  assistant:
    scopes:

tools:
