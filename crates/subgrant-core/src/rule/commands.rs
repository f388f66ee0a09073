//! The side of an argument rule that deals with command lines, and with the files in them.

use std::rc::Rc;

use super::remote::Depth;
use super::shell::{Lists, Touched};
use super::{Access, ArgRule, Condition, FileUse, PathFact, Reach, RemotePaths, ShellCommands};
use crate::Format;
use crate::json::Value;
use crate::reason::quoted;

impl ArgRule {
    /// The part that reads a command line.
    pub fn commands(&self) -> Option<&ShellCommands> {
        self.shell.as_ref().map(|(commands, _)| &**commands)
    }

    /// Whether all that passes this passes the `shell` of `other`. Never wrongly true.
    pub fn keeps_commands_of(&self, other: &ArgRule) -> bool {
        let Some((theirs, their_lists)) = &other.shell else { return true };
        if let Some((ours, lists)) = &self.shell
            && ours.implies(theirs)
            && (lists == their_lists || *lists == Lists::Lines && theirs.is_plain())
        {
            return true;
        }
        // Listed values can each be tried, but not what they come to as one command's words.
        let passes = |value: &Value| theirs.check(Format::LATEST, Lists::Lines, value).is_ok();
        let all_pass =
            |condition| matches!(condition, Condition::OneOf(all) if all.iter().all(passes));
        theirs.is_plain() && self.conditions().any(all_pass)
    }

    /// What the command line `value` does with files. None unless this rule judges them.
    pub(crate) fn touched(&self, value: &Value) -> Option<Result<Rc<Touched>, &'static str>> {
        let (commands, lists) = self.shell.as_ref()?;
        commands.file_scopes().next()?;
        if !super::fits(value, &mut (super::MAX_ITEMS, self.most_bytes()), super::MAX_LIST_DEPTH) {
            return Some(Err("it is too large to judge"));
        }
        Some(commands.files(*lists, value))
    }

    /// Whether a line is held where the scope of one of its files would ask a person.
    #[inline]
    pub(crate) fn holds_for_files(&self) -> bool {
        self.commands().is_some_and(|it| it.is_best_effort() && it.judges_files())
    }

    /// Whether, as a rule on a path, it confines nothing.
    pub(crate) fn admits_every_file(&self) -> bool {
        self.tests.is_empty()
            && self.shell.is_none()
            && self.remote_paths().is_none()
            && self.path_rule().is_none_or(|path| path.admits_every_file())
            && (self.any_of.is_empty() || self.any_of.iter().any(ArgRule::admits_every_file))
    }

    /// Why, as a rule on a path, it refuses a file of a command line. The clause follows that path.
    pub(crate) fn fault_of(
        &self,
        format: Format,
        file: &FileUse,
        fact: Option<&PathFact>,
    ) -> Option<String> {
        // A guess of which the disk holds nothing is left out of the record.
        if file.reach == Reach::IfThere && fact.is_none() {
            return None;
        }
        let faults = self.any_of.iter().filter_map(|rule| rule.fault_of(format, file, fact));
        let faults: Vec<String> = faults.collect();
        // A word that one alternative excepts is not made harmless by another that reads no path.
        if !faults.is_empty() && (faults.len() == self.any_of.len() || file.access.is_guess()) {
            return faults.into_iter().next();
        }
        if let Some(path) = self.path_rule() {
            let Some(fact) = fact.filter(|_| path.is_anchored()) else {
                return Some("which could not be resolved".into());
            };
            let fault = match file.access {
                Access::Mention | Access::MayRead | Access::MayWrite => path.exception_in(fact),
                Access::Read | Access::Write => path.fault_of(fact),
            };
            if let Some(fault) = fault {
                let advice = file.filter.advice(&path.held_names(fact));
                let advice = advice.filter(|_| fact.refused.is_none());
                return Some(advice.map_or(fault.clone(), |advice| format!("{fault}: {advice}")));
            }
        }
        if let Some(fault) = self.remote_paths().and_then(|remote| remote_fault(remote, file)) {
            return Some(fault);
        }
        if file.access.is_guess() || self.tests.is_empty() && self.shell.is_none() {
            return None;
        }
        // Keys such as `prefix` read a path's text, so they can judge only one that is written out.
        let is_one_file =
            file.reach == Reach::Itself && file.into.is_none() && self.shell.is_none();
        let Some(text) = file.path.literal().filter(|_| is_one_file) else {
            return Some("which must be one file, with its path written out".into());
        };
        let miss = self.tests.iter().find_map(|test| test.check(format, &text.into()).err())?;
        Some(format!("which {}", miss.message))
    }
}

/// No disk can say what a wildcard stands for on another machine, so a path must be written out.
fn remote_fault(remote: &RemotePaths, file: &FileUse) -> Option<String> {
    let text = file.path.literal();
    if file.access.is_guess() {
        return Some(format!("a file that {} excepts", quoted(remote.exception_named(text?)?)));
    }
    let depth = match file.reach {
        Reach::Itself | Reach::IfThere => Some(Depth::Itself),
        Reach::Below | Reach::ThroughLinks | Reach::Tracked => Some(Depth::Below),
        Reach::Repository | Reach::Untracked | Reach::Patched => None,
    };
    let Some((text, depth)) = text.zip(depth).filter(|_| file.into.is_none()) else {
        return Some("which is remote, and so must be one path that is written out".into());
    };
    Some(format!("which {}", remote.check(&text.into(), depth).err()?.message))
}
