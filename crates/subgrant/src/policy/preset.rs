//! Tools that a policy need not list.

use std::collections::BTreeMap;

use subgrant_core::Text;
use subgrant_core::policy::Tool;
use subgrant_core::scope::Scope;

pub(super) const CLAUDE_CODE: &str = "claude-code";
pub(super) const PRESETS: &[&str] = &[CLAUDE_CODE];

/// Each tool, its scope, and its own name for `path` where that differs.
const CLAUDE_CODE_TOOLS: &[(&str, &str, Option<&str>)] = &[
    ("Read", "fs.read", Some("file_path")),
    ("Glob", "fs.read", None),
    ("Grep", "fs.read", None),
    ("Write", "fs.write", Some("file_path")),
    ("Edit", "fs.write", Some("file_path")),
    ("NotebookEdit", "fs.write", Some("notebook_path")),
    ("Bash", "shell.run", None),
    ("WebFetch", "web.fetch", None),
    ("WebSearch", "web.search", None),
];

/// Adds Claude Code's built-in tools, apart from those that the policy maps itself.
pub(super) fn add_claude_code(tools: &mut BTreeMap<Text, Tool>) {
    for (name, scope, path) in CLAUDE_CODE_TOOLS {
        let Ok(scope) = Scope::new(scope) else { continue };
        let args = path.iter().map(|own| ("path".into(), Text::new(own))).collect();
        // Glob shows only names, where Grep shows what files hold.
        let tool = Tool { args, recursive: *name == "Grep", ..Tool::new(scope) };
        tools.entry(Text::new(name)).or_insert(tool);
    }
}
