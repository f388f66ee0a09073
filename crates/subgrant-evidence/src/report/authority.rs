//! Each agent's authority beside its parent's and its own request, with what was trimmed marked.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use subgrant_core::authority::{Authority, Binds, Ceiling};
use subgrant_core::scope::Scope;

use super::sections::link;
use super::{Html, Page, clipped};
use crate::story::Agent;

/// The most chips in one cell.
const MOST_CHIPS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Parent,
    Requested,
    Granted,
}

/// A scope, bound or rule, and whether it differs from what it is compared with.
type Chip = (String, bool);

struct Comparison<'a> {
    parent: Option<&'a Authority>,
    requested: Option<&'a Authority>,
    granted: &'a Authority,
}

impl Page<'_> {
    pub(super) fn authorities(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(
            "<section id=authority><h2>Authority</h2><p class=lead>An agent gets no more than its parent holds, \
             and no more than was asked for. <span class=legend><span class=chip>kept</span> <del class='chip withheld'>not passed down</del> \
             <del class='chip trimmed'>asked for, and trimmed</del> <span class='chip wider'>wider than the parent</span></span></p>",
        )?;
        self.agents().try_for_each(|(place, agent)| self.card(f, place, agent))?;
        f.write_str("</section>\n")
    }

    fn card(&self, f: &mut Formatter<'_>, place: usize, agent: &Agent) -> fmt::Result {
        let class = if self.fails(agent) { " failing" } else { "" };
        write!(f, "<article id=agent-{place} class='panel{class}'><h3>{}", Html(&agent.name))?;
        if let Some(ended) = agent.ended {
            write!(
                f,
                " <span class='badge {}'>{ended}</span>",
                if ended == "revoked" { "bad" } else { "" }
            )?;
        }
        write!(
            f,
            "<small><code>{}</code>, entry {}</small></h3>",
            Html(&agent.node),
            link(agent.seq)
        )?;
        if !agent.task.is_empty() && agent.parent.is_some() {
            write!(f, "<p class=task>{}</p>", Html(&clipped(&agent.task, 2000)))?;
        }
        let Some(granted) = &agent.authority else {
            return f.write_str("<p class=task>Its authority cannot be read.</p></article>\n");
        };
        let parent = agent.parent.and_then(|at| self.story.agents.get(at)?.authority.as_ref());
        let comparison = Comparison { parent, requested: agent.requested.as_ref(), granted };
        f.write_str("<table class=compare>")?;
        if parent.is_some() {
            write!(f, "<thead><tr><th><th>Parent: {}", Html(self.name(agent.parent)))?;
            f.write_str(if agent.requested.is_some() {
                "<th>Asked for<th>Granted"
            } else {
                "<th>Granted"
            })?;
        }
        f.write_str("<tbody>")?;
        comparison.rows(f)?;
        f.write_str("</table></article>\n")
    }
}

impl Comparison<'_> {
    fn rows(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.row(f, "Scopes", "none", |own, other| scopes(own.parts().scopes.iter(), other))?;
        self.row(f, "Hands down", "none", |own, other| {
            scopes(own.parts().hands_down.iter(), other)
        })?;

        let all = self.columns().flat_map(|(_, authority)| &authority.parts().ceilings);
        for (key, ceiling) in all.map(|c| (&c.key, c)).collect::<BTreeMap<_, _>>() {
            let kind = if ceiling.total().is_some() { "Total" } else { "Limit on" };
            let of_key = |authority: &Authority| -> Vec<Ceiling> {
                authority.parts().ceilings.iter().filter(|c| c.key == *key).cloned().collect()
            };
            self.row(f, &format!("{kind} {}", ceiling.field), "no limit", |own, other| {
                let own = of_key(own);
                let is_kept = |bound: &Ceiling| own.iter().any(|ceiling| ceiling.implies(bound));
                let looser = other.is_some_and(|other| !of_key(other).iter().all(is_kept));
                bounds(own.iter().map(Ceiling::to_string), looser)
            })?;
        }

        self.row(f, "Rules", "none", |own, _| {
            let whom = |binds| if binds == Binds::Descendants { " for sub-agents" } else { "" };
            let blocks = own.parts().blocks.iter();
            blocks.map(|b| (format!("{}{}: {}", b.scope, whom(b.binds), b.rules), false)).collect()
        })?;
        self.row(f, "Lifetime", "no limit", |own, other| {
            let (ttl, most) = (own.parts().ttl, other.and_then(|other| other.parts().ttl));
            let longer = most.is_some_and(|most| ttl.is_none_or(|ttl| ttl > most));
            bounds(ttl.iter().map(|ttl| duration(ttl.get())), longer)
        })
    }

    /// `chips(own, other)` marks whatever `own` holds beyond `other`.
    fn row(
        &self,
        f: &mut Formatter<'_>,
        label: &str,
        nothing: &str,
        chips: impl Fn(&Authority, Option<&Authority>) -> Vec<Chip>,
    ) -> fmt::Result {
        if label != "Scopes" && self.columns().all(|(_, own)| chips(own, None).is_empty()) {
            return Ok(());
        }
        write!(f, "<tr><th>{}", Html(label))?;
        for (column, own) in self.columns() {
            let (other, tag, class) = match column {
                Column::Parent => (Some(self.granted), "del", "withheld"),
                Column::Requested => (Some(self.granted), "del", "trimmed"),
                Column::Granted => (self.parent, "span", "wider"),
            };
            // A request that names no bound inherits its parent's, and so is not trimmed.
            let is_silent = column == Column::Requested && chips(own, None).is_empty();
            let mut chips = if is_silent { Vec::new() } else { chips(own, other) };
            chips.sort_by_key(|(_, differs)| column == Column::Granted && !differs);
            f.write_str("<td>")?;
            if chips.is_empty() {
                write!(
                    f,
                    "<span class=none>{}</span>",
                    if is_silent { "not stated" } else { nothing }
                )?;
            }
            for (text, differs) in chips.iter().take(MOST_CHIPS) {
                let (tag, class) = if *differs { (tag, class) } else { ("span", "") };
                write!(f, "<{tag} class='chip {class}'>{}</{tag}> ", Html(&clipped(text, 600)))?;
            }
            if chips.len() > MOST_CHIPS {
                write!(f, "<span class=none>and {} more</span>", chips.len() - MOST_CHIPS)?;
            }
        }
        f.write_str("\n")
    }

    fn columns(&self) -> impl Iterator<Item = (Column, &Authority)> {
        let requested = self.requested.filter(|_| self.parent.is_some());
        let all = [
            (Column::Parent, self.parent),
            (Column::Requested, requested),
            (Column::Granted, Some(self.granted)),
        ];
        all.into_iter().filter_map(|(column, authority)| Some((column, authority?)))
    }
}

fn scopes<'a>(own: impl Iterator<Item = &'a Scope>, other: Option<&Authority>) -> Vec<Chip> {
    own.map(|scope| (scope.to_string(), other.is_some_and(|other| !other.holds(scope.as_str()))))
        .collect()
}

fn bounds(texts: impl Iterator<Item = String>, looser: bool) -> Vec<Chip> {
    let chips: Vec<Chip> = texts.map(|text| (text, looser)).collect();
    if chips.is_empty() && looser { vec![("no limit".into(), true)] } else { chips }
}

fn duration(seconds: f64) -> String {
    let whole = [(3600.0, "h"), (60.0, "min")]
        .into_iter()
        .find(|(unit, _)| seconds > 0.0 && seconds % unit == 0.0);
    let (unit, name) = whole.unwrap_or((1.0, "s"));
    format!("{} {name}", seconds / unit)
}
