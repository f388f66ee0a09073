//! The files of a command line, put to the rules on the scopes that `reads` and `writes` name.

use std::collections::BTreeMap;

use super::{After, Ask, Authority, Block};
use crate::call::JudgedCall;
use crate::field::Search;
use crate::json::{Object, Value};
use crate::origin::Grounds;
use crate::reason::quoted;
use crate::rule::{Access, ArgRule, Cause, FileUse, Key, Miss, PathFacts, PathRule, Reach};
use crate::scope::Scope;
use crate::{Format, Text};

/// The argument whose rule judges a file.
const PATH: &str = "path";

/// Which rules on a scope a line's files are put to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demands {
    /// Those of `args`.
    Allowed,
    /// Those of `ask_unless`.
    Unasked,
    Both,
}

/// What one agent's blocks on a scope demand of a file.
struct FileRules<'a> {
    key: Key,
    scope: &'a Scope,
    /// Why no file passes, as a clause.
    barred: Option<&'static str>,
    /// The rules of `args`.
    allowed: Vec<&'a ArgRule>,
    /// The rules of `ask_unless`.
    unasked: Vec<&'a ArgRule>,
}

impl Block {
    /// The scopes that judge the files of its command lines.
    pub fn file_scopes(&self) -> impl Iterator<Item = &Scope> {
        let shells = self.rules.all().filter_map(|(_, rule)| rule.commands());
        shells.flat_map(|commands| commands.file_scopes().map(|(_, scope)| scope))
    }
}

impl Authority {
    /// What must be looked for on the disk before `call` is judged, and the rules that will read it.
    pub fn files_to_find(&self, call: &JudgedCall) -> BTreeMap<FileUse, Vec<&PathRule>> {
        let mut wanted: BTreeMap<FileUse, Vec<&PathRule>> = BTreeMap::new();
        let none = Object::new();
        let blocks = self.own_blocks().filter(|block| block.applies_to(&call.scope));
        for (name, rule) in blocks.flat_map(|block| block.rules.all()) {
            if rule.commands().is_none() {
                continue;
            }
            let Ok(lines) = name.find(&call.args, &none, Search::default()) else { continue };
            if rule.check_size(lines.values().flatten()).is_err() {
                continue;
            }
            let all = lines.values().filter_map(|line| rule.touched(line?)?.ok());
            let uses: Vec<FileUse> = all.flat_map(|touched| touched.uses.clone()).collect();
            // Another call may set a mark before this one is decided.
            for rules in self.file_rules(rule, None) {
                for file in uses.iter().filter(|file| rules.judges(file.access)) {
                    let each = rules.on(file.access).flat_map(ArgRule::with_alternatives);
                    for path in each.filter_map(ArgRule::path_rule) {
                        let known = wanted.entry(file.clone()).or_default();
                        if !known.contains(&path) {
                            known.push(path);
                        }
                    }
                }
            }
        }
        wanted
    }

    /// Judges the files of the command line `value`, if `rule` names scopes for them.
    pub(super) fn check_files(
        &self,
        grounds: Grounds<'_>,
        rule: &ArgRule,
        value: &Value,
        found: &PathFacts,
        demands: Demands,
    ) -> Result<(), Miss> {
        let Some(touched) = rule.touched(value) else { return Ok(()) };
        for mut rules in self.file_rules(rule, Some(grounds.marks)) {
            match demands {
                Demands::Allowed => rules.unasked.clear(),
                Demands::Unasked => rules.allowed.clear(),
                Demands::Both => {}
            }
            let touched = touched.as_ref().map_err(|why| rules.miss(why))?;
            for file in touched.uses.iter().filter(|file| rules.judges(file.access)) {
                rules.check(grounds.format, file, found).map_err(|why| rules.miss(&why))?;
            }
            let unknown = touched.unknown.iter().find(|(access, _)| rules.judges(*access));
            if let Some((_, why)) = unknown.filter(|_| !rules.admits_every_file()) {
                return Err(rules.miss(why));
            }
        }
        Ok(())
    }

    /// With no `marks`, the rules of every item of `after` are among them.
    fn file_rules<'a>(&'a self, rule: &'a ArgRule, marks: Option<&[Text]>) -> Vec<FileRules<'a>> {
        let scopes = rule.commands().into_iter().flat_map(|commands| commands.file_scopes());
        scopes.map(|(key, scope)| FileRules::of(self, key, scope, marks)).collect()
    }
}

impl<'a> FileRules<'a> {
    fn of(
        holder: &'a Authority,
        key: Key,
        scope: &'a Scope,
        marks: Option<&[Text]>,
    ) -> FileRules<'a> {
        let mut found = FileRules { key, scope, barred: None, allowed: vec![], unasked: vec![] };
        let blocks = || holder.blocks_on(scope.as_str()).map(|block| &*block.rules);
        let applies = |after: &&After| marks.is_none_or(|marks| after.applies(marks));
        let later = || blocks().flat_map(|rules| &rules.after).filter(applies);
        for rules in blocks().chain(later().map(|after| &after.rules)) {
            found.allowed.extend(rules.args.iter().filter_map(|mapping| mapping.rule_on(PATH)));
            match rules.args.as_slice() {
                [only] if only.rule_on(PATH).is_some() || !only.is_closed() => {}
                [_] => found.barred = Some("that scope takes no `path`"),
                // Which mapping applies turns on arguments that a line does not have.
                _ => found.barred = Some("that scope's `args` is a list: use its own tool"),
            }
            match &rules.ask {
                Ask::Never => {}
                Ask::Unless(named)
                    if named
                        .rules()
                        .iter()
                        .all(|(name, it)| name.as_str() == PATH || it.is_any())
                        && named.may_take(PATH) =>
                {
                    found.unasked.extend(named.rules().iter().map(|(_, rule)| rule));
                }
                Ask::Always | Ask::Unless(_) => {
                    found.barred = Some("that scope needs a person's approval: use its own tool");
                }
            }
        }
        if later().any(|after| after.deny) {
            found.barred = Some("that scope is denied after what this run has read");
        }
        if !holder.parts().scopes.covers(scope.as_str()) {
            found.barred = Some("this agent does not hold that scope");
        }
        found
    }

    fn judges(&self, access: Access) -> bool {
        match access {
            Access::Read | Access::MayRead => self.key == Key::Reads,
            Access::Write | Access::MayWrite => self.key == Key::Writes,
            Access::Mention => true,
        }
    }

    fn on(&self, access: Access) -> impl Iterator<Item = &'a ArgRule> {
        let unasked = self.unasked.iter().filter(move |_| !access.is_guess());
        self.allowed.iter().chain(unasked).copied()
    }

    fn admits_every_file(&self) -> bool {
        self.barred.is_none()
            && self.allowed.iter().chain(&self.unasked).all(|it| it.admits_every_file())
    }

    fn check(&self, format: Format, file: &FileUse, found: &PathFacts) -> Result<(), String> {
        let fact = found.get(&file.to_string());
        let barred =
            self.barred.filter(|_| !file.access.is_guess()).map(|why| format!("and {why}"));
        let mut faults = self.on(file.access).filter_map(|rule| rule.fault_of(format, file, fact));
        let Some(why) = barred.or_else(|| faults.next()) else { return Ok(()) };
        let verb = match file.access {
            Access::Read => "reads",
            Access::Write => "writes",
            Access::Mention | Access::MayRead | Access::MayWrite => "names",
        };
        let path =
            file.into.as_ref().filter(|_| file.reach != Reach::Patched).unwrap_or(&file.path);
        Err(format!("it {verb} {}, {why}", quoted(&path.to_string())))
    }

    #[cold]
    fn miss(&self, why: &str) -> Miss {
        let verb = if self.key == Key::Reads { "read" } else { "write" };
        let message = format!("may {verb} only the files that `{}` admits, but {why}", self.scope);
        Miss { cause: Cause::Key(self.key), limit: self.scope.as_str().into(), message }
    }
}
