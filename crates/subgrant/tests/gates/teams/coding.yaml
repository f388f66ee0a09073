# A planner splits a change between a coder, who edits and tests, and a reviewer, who only looks.
version: 1
root: planner
tools:
  read_file: {scope: fs.read, args: {path: file_path}}
  grep: {scope: fs.read, recursive: true}
  edit_file: {scope: fs.write, args: {path: file_path}}
  bash: shell.run
agents:
  planner:
    scopes:
      fs.read: {args: {path: {under: [./repo], except: ["*.pem", ".env*"]}, "*": any}}
    hands_down: [fs.write, shell.run]
    delegates: [coder, reviewer]
  coder:
    scopes:
      fs.read: {}
      fs.write: {args: {path: {under: [./repo/src, ./repo/tests]}, old: any, new: any}}
      shell.run:
        args:
          command: {shell: ["cd *", "cargo test *", "cargo fmt", "git add *", "git commit *", "cat", "tail *"]}
          timeout: {max: 600, optional: true}
  reviewer:
    scopes:
      fs.read: {}
      shell.run: {args: {command: {shell: ["git diff *", "git log *", "head *", "wc -l"]}}}
x-work: |
  planner 6 grep {"pattern": "fn «parse|load|save»_«1..99»", "path": "@/repo/«src|tests|.»"}
  planner > coder
  coder 10 read_file {"file_path": "@/repo/«src|docs|src/../tests»/«mod|env|pem»«1..99».rs", "offset": «0..400»}
  coder 10 edit_file {"file_path": "@/repo/«src|tests»/new dir/m«1..99».rs", "old": "a", "new": "$(b)"}
  coder 8 bash {"command": "cd repo && cargo fmt && cargo test case_«1..999» 2>&1 | tail -n «5..50»", "timeout": «600|120|null»}
  coder 2 bash {"command": "git add -A; git commit -m \"$(cat <<'END'\nFix `parse` for case «1..999»\nEND\n)\""}
  coder done
  planner > reviewer
  reviewer 6 bash {"command": "git «diff|log» HEAD~«1..99» -- 'src/*.rs' | head -«10..99» | wc -l"}
