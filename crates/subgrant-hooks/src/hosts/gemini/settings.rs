//! Gemini CLI's `settings.json`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use subgrant_core::rule::platform::Platform;

use crate::hosts::hook_file::{Comments, HookFile, command_of};
use crate::places::path_in;

pub(super) const FILE: &str = ".gemini/settings.json";

const SYSTEM_FILE: &str = if cfg!(windows) {
    r"C:\ProgramData\gemini-cli\settings.json"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli/settings.json"
} else {
    "/etc/gemini-cli/settings.json"
};

/// Gemini CLI runs the call when its hook is killed or exits with 1, and has no setting against it.
pub(super) const OR_BLOCK: &str = crate::or_exit_2(Platform::HOST);

/// It also runs the call when its hook times out, so the hook's own deadline must come first.
const LEAST_TIMEOUT_MS: f64 = 50_000.0;

const NAME: &str = "subgrant";

pub(super) const HOOKS: HookFile = HookFile {
    host: "gemini",
    comments: Comments::Allowed,
    events: &["BeforeTool", "AfterTool", "BeforeAgent", "AfterAgent", "SessionEnd"],
    hook,
    is_sound,
};

pub(super) fn user_folder() -> Option<PathBuf> {
    let named = std::env::var_os("GEMINI_CLI_HOME").filter(|name| !name.is_empty());
    Some(named.map(PathBuf::from).or_else(std::env::home_dir)?.join(".gemini"))
}

fn users_file() -> PathBuf {
    user_folder().unwrap_or_default().join("settings.json")
}

/// Gemini CLI does not look in the folders above.
pub(super) fn projects_file(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(FILE)).filter(|file| *file != users_file())
}

/// The files that it reads when it starts in `folder`. The last to set a key wins.
pub(super) fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let system = path_in("GEMINI_CLI_SYSTEM_SETTINGS_PATH").unwrap_or(SYSTEM_FILE.into());
    let defaults = path_in("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
        .unwrap_or(system.with_file_name("system-defaults.json"));
    let [defaults, system] = [defaults, system].map(|file| Some(file).filter(|it| is_roots(it)));
    [defaults, Some(users_file()), projects_file(folder), system].into_iter().flatten()
}

/// Whether a search from `folder` may read what git ignores. Any file that says so counts, since
/// one that says otherwise may be newer than the conversation.
pub(super) fn searches_ignored_files(folder: &Path) -> bool {
    files(folder).filter_map(|file| HOOKS.read(&std::fs::read_to_string(file).ok()?).ok()).any(
        |it| it.pointer("/context/fileFiltering/respectGitIgnore") == Some(&Value::Bool(false)),
    )
}

fn hook(event: &str, command: &str) -> Value {
    let command = command.strip_suffix(OR_BLOCK).unwrap_or(command);
    let ending = if event == "BeforeTool" { OR_BLOCK } else { "" };
    json!({"type": "command", "name": NAME, "command": format!("{command}{ending}")})
}

fn is_sound(event: &str, hook: &Value) -> bool {
    let waits = hook.get("timeout").and_then(Value::as_f64).is_none_or(|ms| ms >= LEAST_TIMEOUT_MS);
    let blocks = waits && command_of(hook).ends_with(OR_BLOCK);
    hook.get("type") == Some(&json!("command")) && (blocks || event != "BeforeTool")
}

pub(super) fn disabling_key(settings: &Value) -> Option<&'static str> {
    if settings.pointer("/hooksConfig/enabled") == Some(&json!(false)) {
        return Some("hooksConfig.enabled");
    }
    let disabled = settings.pointer("/hooksConfig/disabled")?.as_array()?;
    disabled.contains(&json!(NAME)).then_some("hooksConfig.disabled")
}

/// Gemini CLI skips a system file that anyone but root could change.
#[cfg(unix)]
fn is_roots(file: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let is_secure = |it: std::fs::Metadata| it.uid() == 0 && it.mode() & 0o022 == 0;
    file.ancestors().all(|path| path.metadata().is_ok_and(is_secure))
}

#[cfg(not(unix))]
fn is_roots(_: &Path) -> bool {
    true
}
