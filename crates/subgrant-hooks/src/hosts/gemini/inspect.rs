//! Whether Gemini CLI would run our hook, from its settings and its list of trusted folders.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Gemini;
use super::settings::{self, HOOKS};
use crate::doctor::{FoundHook, Inspection, hooks_on};
use crate::hosts::hook_file::{command_of, covers_every_tool};
use crate::places::path_in;

pub(super) fn inspect(folder: &Path) -> Inspection {
    let mut found = Inspection::default();
    let project = settings::projects_file(folder);
    let layers: Vec<(PathBuf, Value)> = settings::files(folder)
        .map(|file| (file.clone(), found.settings(&file, |text| HOOKS.read(text))))
        .collect();
    let is_off = |key: &str, skipped: Option<&PathBuf>| {
        let mut layers = layers.iter().rev().filter(|(file, _)| Some(file) != skipped);
        let last = layers.find_map(|(file, settings)| Some((file, settings.pointer(key)?)));
        last.filter(|(_, value)| **value == false).map(|(file, _)| file.display())
    };
    let lists = layers.iter().filter_map(|(_, it)| it.pointer("/hooksConfig/disabled")?.as_array());
    let disabled: Vec<&Value> = lists.flatten().collect();

    let mut is_any_disabled = false;
    for (file, settings) in &layers {
        for (group, hook) in hooks_on(settings, "BeforeTool").filter(|(_, it)| HOOKS.is_ours(it)) {
            if hook.get("name").or(hook.get("command")).is_some_and(|it| disabled.contains(&it)) {
                is_any_disabled = true;
                continue;
            }
            let is_sound = covers_every_tool(group) && (HOOKS.is_sound)("BeforeTool", hook);
            let (is_projects, line) = (Some(file) == project.as_ref(), command_of(hook).into());
            let hook = FoundHook { file: file.clone(), is_projects, line, start: folder.into() };
            found.add(&Gemini, hook, is_sound);
        }
    }
    if found.hooks.is_empty() {
        if is_any_disabled {
            found.fail(
                "`hooksConfig.disabled` lists it",
                "Take it off that list in each settings.json.",
            );
        }
        return found;
    }
    if let Some(file) = is_off("/hooksConfig/enabled", None) {
        found.fail(format!("`hooksConfig.enabled` is false in {file}"), "Take that setting out.");
    }
    let asks_for_trust = is_off("/security/folderTrust/enabled", project.as_ref()).is_none();
    if !is_trusted(&mut found, folder, asks_for_trust) {
        let text = "Gemini CLI does not trust this folder, so it runs no hook here";
        found.fail(text, "Start `gemini` here, and trust the folder.");
    }
    found
}

fn is_trusted(found: &mut Inspection, folder: &Path, asks_for_trust: bool) -> bool {
    let is = |name, value: &str| std::env::var_os(name).is_some_and(|it| it == value);
    if is("GEMINI_RESTRICTED_MODE", "true") || is("GEMINI_CLI_TRUST_WORKSPACE", "false") {
        return false;
    }
    if is("GEMINI_CLI_TRUST_WORKSPACE", "true") || !asks_for_trust {
        return true;
    }
    let file = path_in("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
        .unwrap_or(settings::user_folder().unwrap_or_default().join("trustedFolders.json"));
    let rules = found.settings(&file, |text| HOOKS.read(text));
    let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
    let applies = |(path, level): &(&String, &Value)| {
        let path = Path::new(path);
        let top = path.parent().filter(|_| *level == "TRUST_PARENT").unwrap_or(path);
        real(folder).starts_with(real(top))
    };
    let nearest =
        rules.as_object().into_iter().flatten().filter(applies).max_by_key(|(path, _)| path.len());
    nearest.is_some_and(|(_, level)| level == "TRUST_FOLDER" || level == "TRUST_PARENT")
}
