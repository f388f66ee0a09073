//! The policy that a project starts with. One serves every host.
//!
//! `policy.yaml` is its text. There, `#+ NAME` is a place for what a [`Survey`] found, and the lines
//! between `#if strict`, `#else` and `#end` belong to one [`Style`].

use serde_json::json;
use subgrant::Policy;

const TEMPLATE: &str = include_str!("policy.yaml");

/// The agent of a policy that stands for each type of sub-agent which it does not list.
pub(crate) const ANY_OTHER: &str = "any-other";

/// The agents that the template lists itself.
const LISTED: &[&str] = &["main", "general-purpose", "claude", "Explore", "Plan", ANY_OTHER];

/// Which kind of starter to write.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// It stops what is listed, and is silent otherwise.
    Protective,
    /// It also asks before whatever is not listed.
    Strict,
}

/// What a host's own files say of a project.
#[derive(Clone, Default)]
pub struct Survey {
    /// What the policy should take over.
    pub seeds: Vec<Seed>,
    /// The project's skills, which the starter allows.
    pub skills: Vec<String>,
    /// Its MCP servers.
    pub servers: Vec<String>,
    /// The files and rules that could not be used, each with the reason.
    pub left_out: Vec<String>,
}

/// One thing for the starter to list. Its text is in the policy's own syntax.
#[derive(Clone, PartialEq)]
pub enum Seed {
    /// A sub-agent that may work as the main thread does.
    Worker(String),
    /// A sub-agent that only reads.
    Reader(String),
    /// A glob of files that are never read.
    Secret(String),
    /// A glob of files that are never changed.
    Protected(String),
    /// A folder to work in, beside the project's.
    Folder(String),
    /// A command that never runs.
    Forbidden(String),
    /// A command that asks.
    Asked(String),
    /// A command that a strict policy runs without asking.
    Command(String),
    /// A tool, or a pattern of tools, that a strict policy calls without asking.
    Tool(String),
    /// A host that may be sent data.
    Host(String),
}

/// The starter's text. A seed that a policy cannot hold is moved to the survey's `left_out`.
pub(crate) fn written(style: Style, survey: &mut Survey) -> String {
    let mut kept: Vec<Seed> = Vec::new();
    for seed in survey.seeds.drain(..) {
        let is_listed = match &seed {
            Seed::Worker(name) | Seed::Reader(name) => {
                LISTED.contains(&name.as_str()) || kept.iter().any(|it| it.agent() == Some(name))
            }
            Seed::Command(_) | Seed::Tool(_) => style == Style::Protective,
            _ => false,
        };
        if !is_listed && !kept.contains(&seed) {
            kept.push(seed);
        }
    }
    let loads = |seeds: &[Seed]| {
        Policy::parse(&filled(style, seeds)).is_ok_and(|policy| policy.doubts().is_empty())
    };
    if !loads(&kept) {
        for seed in kept.extract_if(.., |seed| !loads(std::slice::from_ref(seed))) {
            survey.left_out.push(format!("{}: a policy cannot say it so", json!(seed.text())));
        }
    }
    survey.seeds = kept;
    filled(style, &survey.seeds)
}

fn filled(style: Style, seeds: &[Seed]) -> String {
    let (mut text, mut only_for) = (String::new(), None);
    for line in TEMPLATE.lines() {
        match line {
            "#if strict" => only_for = Some(Style::Strict),
            "#else" => only_for = Some(Style::Protective),
            "#end" => only_for = None,
            _ if only_for.is_some_and(|only| only != style) => {}
            _ => match line.split_once("#+ ") {
                Some((indent, place)) => {
                    for item in seeds.iter().filter_map(|seed| seed.line_in(place)) {
                        text.extend([indent, &item, "\n"]);
                    }
                }
                None => text.extend([line, "\n"]),
            },
        }
    }
    text
}

impl Seed {
    /// The name, glob or pattern that it lists.
    pub fn text(&self) -> &str {
        let (Seed::Worker(text)
        | Seed::Reader(text)
        | Seed::Secret(text)
        | Seed::Protected(text)
        | Seed::Folder(text)
        | Seed::Forbidden(text)
        | Seed::Asked(text)
        | Seed::Command(text)
        | Seed::Tool(text)
        | Seed::Host(text)) = self;
        text
    }

    /// The name of the sub-agent that it lists, if it lists one.
    pub fn agent(&self) -> Option<&String> {
        if let Seed::Worker(name) | Seed::Reader(name) = self { Some(name) } else { None }
    }

    fn line_in(&self, place: &str) -> Option<String> {
        // JSON's quoting is YAML's too, so a project's text stays one value.
        let text = json!(self.text());
        match (self, place) {
            (Seed::Worker(_), "agents") => Some(format!("{text}: *worker")),
            (Seed::Reader(_), "agents") => Some(format!("{text}: *reader")),
            (Seed::Tool(_), "tools") => Some(format!(
                "{text}: {{scope: tool.call, marks: [private], empty_is_absent: true}}"
            )),
            (Seed::Worker(_) | Seed::Reader(_), "team")
            | (Seed::Secret(_), "secrets")
            | (Seed::Protected(_), "protected")
            | (Seed::Folder(_), "folders")
            | (Seed::Forbidden(_), "forbidden")
            | (Seed::Asked(_), "asked")
            | (Seed::Command(_), "commands")
            | (Seed::Host(_), "hosts") => Some(format!("- {text}")),
            _ => None,
        }
    }
}
