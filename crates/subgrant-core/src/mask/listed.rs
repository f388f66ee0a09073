//! The fields that a tool lists in `secret` and `keep`.

use super::with;
use crate::Text;
use crate::field::{FieldPath, keys_of};
use crate::json::{Object, Value};
use crate::reason::quoted;
use crate::tool::Tool;

/// What is left of each path of `secret` and of `keep`, at some place in an argument.
#[derive(Default)]
pub(super) struct Listed {
    pub(super) secret: Vec<Vec<Text>>,
    pub(super) keep: Vec<Vec<Text>>,
}

impl Listed {
    #[inline]
    pub(super) fn of(tool: &Tool, own: &str) -> Listed {
        if tool.secret.is_empty() && tool.keep.is_empty() {
            return Listed::default();
        }
        let keys = |field| keys_of(&tool.own_field(field)).map(Text::from).collect();
        let (secret, keep) = (tool.secret.iter().map(keys), tool.keep.iter().map(keys));
        Listed { secret: secret.collect(), keep: keep.collect() }.inside(own)
    }

    #[inline]
    pub(super) fn inside(&self, name: &str) -> Listed {
        let follow = |path: &Vec<Text>| {
            let mut rest = path.as_slice();
            for key in keys_of(name) {
                // A name with dots may go on past the end of the path.
                let Some((first, more)) = rest.split_first() else { break };
                // Some tools ignore case.
                rest = (first == "*" || first.eq_ignore_ascii_case(key)).then_some(more)?;
            }
            Some(rest.to_vec())
        };
        // Only its own name in `keep` says that a field is no credential.
        let by_name = |path: &&Vec<Text>| !path.is_empty() && path.last().is_some_and(|k| k != "*");
        Listed {
            secret: self.secret.iter().filter_map(follow).collect(),
            keep: self.keep.iter().filter(by_name).filter_map(follow).collect(),
        }
    }
}

impl Tool {
    /// The fields that `keep` names, each under its path. `args` have the tool's own names.
    pub fn kept(&self, args: &Object) -> Object {
        let (mut kept, none) = (Object::new(), Object::new());
        for field in self.keep.iter().map(|field| self.own_field(field)) {
            if field.as_str() == "*" {
                kept = with(&kept, args.clone().into_iter().collect());
                continue;
            }
            let field = FieldPath::new(field.strip_suffix(".*").unwrap_or(&field));
            let Ok(found) = field.find(args, &none, Default::default()) else { continue };
            let mut values: Vec<Value> = found.values().flatten().cloned().collect();
            let is_one = values.len() == 1 && !field.contains("[]");
            let value = if is_one { values.swap_remove(0) } else { values.into() };
            if !value.is_missing() {
                kept.insert(field.as_str(), value);
            }
        }
        kept
    }

    /// Why `field` cannot be in `secret`: something else makes the ledger record it.
    pub fn bars_secret(&self, field: &FieldPath) -> Option<String> {
        let secret = self.own_field(field);
        let covers = |other: &FieldPath| {
            let mut theirs = keys_of(other);
            keys_of(&secret).all(|key| theirs.next().is_some_and(|it| key == "*" || key == it))
        };
        let reason = if let Some((name, _)) = self.reported_args().find(|(_, it)| covers(it)) {
            format!("`context` reports it as {}, which the ledger must hold", quoted(name))
        } else if self.cwd_arg.iter().any(|folder| covers(&self.own_field(folder))) {
            "`cwd` names it, and the ledger holds where each path led".into()
        } else if self.keep.iter().any(|kept| covers(&self.own_field(kept))) {
            "`keep` records it".into()
        } else {
            return None;
        };
        Some(format!("`{field}` cannot be secret, because {reason}"))
    }
}
