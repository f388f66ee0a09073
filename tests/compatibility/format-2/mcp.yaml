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
    - "/tmp/desk/client.json"
    - "/tmp/desk/mcp.yaml"
    - "/tmp/desk/store"
    - "!**/.env.{example,sample,template}"
x-writable: &writable
  except:
    # A folder could be moved into the place of one of these with its settings ready.
    - "**/{.claude,.codex,.gemini}"
    - "!**/{.claude,.codex,.gemini}/*/"
    - "**/{.env*,.ssh,.aws,.gnupg,.kube,.netrc,.npmrc,.pypirc,.git-credentials,*.pem,id_rsa,id_ed25519}"
    - "**/{.mcp.json,mcp.json,mcp_config.json,.claude.json,claude_desktop_config.json}"
    - "/tmp/desk/client.json"
    - "/tmp/desk/mcp.yaml"
    - "/tmp/desk/store"
    # What is written to these is later run.
    - "**/{.git,.gitconfig,.bashrc,.bash_profile,.profile,.zshrc,.zshenv,.zprofile}"
    - "**/{.claude,.gemini}/settings*.json"
    - "**/.codex/{config.toml,hooks.json}"
    - "!**/.env.{example,sample,template}"

agents:
  assistant:
    scopes:
      names.list:
      fs.read: {args: {path: *readable, "*": any}}
      fs.write: {args: {path: *writable, "*": any}}
      fs.move: {args: {source: *writable, destination: *writable}}
      git.read:
      git.write:
      web.fetch:
        after:
          - read: [private, untrusted]
            ask_unless:
              url:
                any_of:
                  # List only hosts whose logs no stranger can read, and that redirect nowhere else.
                  - host: [docs.python.org, developer.mozilla.org, doc.rust-lang.org, nodejs.org]
                  - from: [github]
      github.read:
      github.tidy:
      github.publish:
        # To trust a private repository, put in place of `ask: true`:
        # ask_unless: {owner: {one_of: [OWNER]}, repo: {one_of: [REPOSITORY]}}
        after: [{read: [private, untrusted], ask: true}]
      github.final: {ask: true}
      mcp.prompt:
      other.use: {after: [{read: [private, untrusted], ask: true}]}
      other.new: {ask: true}

tools:
  # files: the reference filesystem server.
  files.read_file: {scope: fs.read, marks: [private]}
  files.read_text_file: {scope: fs.read, marks: [private]}
  files.read_media_file: {scope: fs.read, marks: [private]}
  files.read_multiple_files: {scope: fs.read, args: {path: paths}, marks: [private]}
  files.list_allowed_directories: names.list
  files.list_directory: names.list
  files.list_directory_with_sizes: names.list
  files.directory_tree: names.list
  files.search_files: names.list
  files.get_file_info: names.list
  files.write_file: fs.write
  files.create_directory: fs.write
  # It answers with a diff, and so shows what the file held.
  files.edit_file: {scope: fs.write, marks: [private]}
  files.move_file: {scope: fs.move, recursive: true}
  "files.*": {scope: other.new, marks: [private]}

  # git: the reference git server. It can show any file that git tracks or is told to add.
  git.git_status: git.read
  git.git_branch: git.read
  git.git_log: {scope: git.read, marks: [private]}
  git.git_show: {scope: git.read, marks: [private]}
  git.git_diff: {scope: git.read, marks: [private]}
  git.git_diff_staged: {scope: git.read, marks: [private]}
  git.git_diff_unstaged: {scope: git.read, marks: [private]}
  git.git_add: git.write
  git.git_reset: git.write
  git.git_commit: git.write
  git.git_create_branch: git.write
  git.git_checkout: git.write
  "git.*": {scope: other.new, marks: [private]}

  # github: GitHub's server. A call does not say whether its repository is public, so what people
  # post counts as untrusted, and code as private.
  "github.get_*": {scope: github.read, marks: [untrusted]}
  "github.list_*": {scope: github.read, marks: [untrusted]}
  "github.search_*": {scope: github.read, marks: [untrusted]}
  "github.*_read": {scope: github.read, marks: [untrusted]}
  github.find_duplicate: {scope: github.read, marks: [untrusted]}
  github.actions_get: {scope: github.read, marks: [untrusted]}
  github.actions_list: {scope: github.read, marks: [untrusted]}
  github.search_repositories:
    {scope: github.read, marks: [untrusted], vouches: {github: ["items[].html_url"]}}
  github.resources/read: {scope: github.read, marks: [private]}
  "github.get_file_*": {scope: github.read, marks: [private]}
  "github.get_team*": {scope: github.read, marks: [private]}
  "github.*_copilot_space*": {scope: github.read, marks: [private]}
  github.get_repository_tree: {scope: github.read, marks: [private]}
  github.get_commit: {scope: github.read, marks: [private]}
  github.list_commits: {scope: github.read, marks: [private]}
  github.list_repository_collaborators: {scope: github.read, marks: [private]}
  github.search_code: {scope: github.read, marks: [private, untrusted]}
  github.search_commits: {scope: github.read, marks: [private, untrusted]}
  github.get_job_logs: {scope: github.read, marks: [private, untrusted]}
  github.get_code_quality_finding: {scope: github.read, marks: [private, untrusted]}
  "github.get_*_alert": {scope: github.read, marks: [private, untrusted]}
  "github.list_*_alerts": {scope: github.read, marks: [private, untrusted]}
  "github.list_*repository_security_advisories": {scope: github.read, marks: [private, untrusted]}
  github.projects_get: {scope: github.read, marks: [private, untrusted]}
  github.projects_list: {scope: github.read, marks: [private, untrusted]}
  # Only a repository's own people write what these show.
  github.get_me: github.read
  github.get_label: github.read
  github.get_tag: github.read
  github.list_branches: github.read
  github.list_tags: github.read
  github.list_label: github.read
  github.list_issue_fields: github.read
  github.list_issue_types: github.read
  github.list_discussion_categories: github.read
  github.ui_get: github.read
  github.github_support_docs_search: github.read
  # These change something, and carry no text.
  "github.add_*_reaction": github.tidy
  "github.*_sub_issue": github.tidy
  "github.*resolve_review_thread": github.tidy
  "github.*star_repository": github.tidy
  "github.manage_*_subscription": github.tidy
  github.dismiss_notification: github.tidy
  github.mark_all_notifications_read: github.tidy
  github.delete_pending_pull_request_review: github.tidy
  # These write where others can read.
  "github.add_*": github.publish
  "github.assign_*": github.publish
  "github.create_*": github.publish
  "github.request_*": github.publish
  "github.update_*": github.publish
  "github.*_write": github.publish
  github.create_pull_request: {scope: github.publish, vouches: {github: [url]}}
  github.actions_run_trigger: github.publish
  github.delete_file: github.publish
  github.fork_repository: github.publish
  github.push_files: github.publish
  github.set_issue_fields: github.publish
  github.submit_pending_pull_request_review: github.publish
  # These cannot be taken back.
  github.merge_pull_request: github.final
  github.delete_repository: github.final
  github.prompts/get: mcp.prompt
  github.completion/complete: mcp.prompt
  "github.*": {scope: other.new, marks: [private, untrusted]}

  # web: the reference fetch server. A URL carries data out, and anyone may have written the page.
  web.fetch: {scope: web.fetch, marks: [untrusted]}
  # Its prompt fetches a page that the user names.
  web.prompts/get: {scope: mcp.prompt, marks: [untrusted]}
  web.completion/complete: mcp.prompt
  "web.*": {scope: other.new, marks: [untrusted]}

  # notes: REVIEW. With no preset, each tool is taken to return private data and to be able to send it.
  # Add `untrusted` to the marks of those that return what strangers wrote, such as pages or mail.
  "notes.*": {scope: other.use, marks: [private]}
