//! One server in a client's configuration, and the edits that put the proxy in front of it.

use std::path::Path;

use serde_json::Value;

use super::document::{Edit, Settings};
use super::starter::Preset;
use crate::options::{HEADER_VARIABLE, ServerUrl};

const URL_VARIABLE: &str = "SUBGRANT_MCP_URL";

/// Clients' names for the same settings.
const URL_KEYS: &[&str] = &["httpUrl", "serverUrl", "url"];
const TYPE_KEYS: &[&str] = &["type", "transport", "transportType"];
const HEADER_KEYS: &[&str] = &["headers", "http_headers"];
const SIGN_IN_KEYS: &[&str] =
    &["oauth", "auth", "authProviderType", "headersHelper", "oauth_resource", "scopes"];

/// Codex names the variables that hold headers, and those that a command inherits.
const BEARER_FROM: &str = "bearer_token_env_var";
const HEADERS_FROM: &str = "env_http_headers";
const INHERITED: &str = "env_vars";

const SSE: &str = "it uses the retired HTTP+SSE transport (`sse`), which the proxy does not speak. \
    Give it its Streamable HTTP URL, which often ends in /mcp, and run this again";
const SIGNS_IN: &str = "the client signs in to it, and the proxy runs no OAuth flow. \
    Give it a token in an Authorization header instead, and run this again";

/// How a client reaches a server.
pub(super) enum Entry {
    /// Through the proxy already, which is started by these words.
    Wrapped(Vec<String>),
    Command(Vec<String>),
    Remote(Remote),
}

pub(super) struct Remote {
    url: String,
    headers: Vec<(String, String)>,
    /// Each header whose value is in a variable of the client's: the text before it, and its name.
    from_variables: Vec<(String, String)>,
    inherited: Vec<String>,
}

impl Entry {
    /// The entry with these `settings`, or why the proxy cannot stand in front of it.
    pub(super) fn read(settings: &Settings) -> Result<Entry, &'static str> {
        let text = |keys: &[&str]| keys.iter().find_map(|key| settings.get(*key)?.as_str());
        let kind = text(TYPE_KEYS).map(str::to_lowercase);
        match (kind.as_deref(), settings.get("command"), text(URL_KEYS)) {
            (Some("sse"), ..) => Err(SSE),
            (Some("ws" | "websocket"), ..) => Err("the proxy does not speak WebSocket"),
            (_, Some(_), Some(_)) => Err("it has both a command and a URL: remove one"),
            (_, Some(command), None) => {
                let words = command_words(command, settings.get("args"))
                    .ok_or("its `command` and `args` are not text and a list of text")?;
                let is_proxy = |pair: &[String]| matches!(pair, [program, mcp] if mcp == "mcp" && is_subgrant(program));
                let is_wrapped = words.windows(2).any(is_proxy);
                Ok(if is_wrapped { Entry::Wrapped(words) } else { Entry::Command(words) })
            }
            (kind, None, Some(url)) => {
                let is_streamable = kind.is_some_and(|kind| kind.contains("http"));
                let path = url.split(['?', '#']).next().unwrap_or_default();
                if !is_streamable && path.trim_end_matches('/').ends_with("/sse") {
                    return Err(SSE);
                }
                Remote::read(url, settings).map(Entry::Remote)
            }
            (_, None, None) => Err("it has no command or URL, so the client runs it itself"),
        }
    }

    pub(super) fn preset(&self) -> Preset {
        match self {
            Entry::Command(words) => Preset::of(words),
            Entry::Remote(remote) => Preset::of(std::slice::from_ref(&remote.url)),
            Entry::Wrapped(words) => {
                let own = words.iter().position(|word| word == "--" || word == "--url");
                Preset::of(own.and_then(|end| words.get(end..)).unwrap_or_default())
            }
        }
    }

    /// The value of one of the proxy's options, in an entry that is already wrapped.
    pub(super) fn option(&self, flag: &str) -> Option<&str> {
        let Entry::Wrapped(words) = self else { return None };
        let mut own = words.iter().take_while(|word| *word != "--");
        own.find(|word| *word == flag).and(own.next()).map(String::as_str)
    }

    /// Whether it is reached with no credential that we can see, so perhaps by the client's OAuth.
    pub(super) fn may_sign_in(&self) -> bool {
        matches!(self, Entry::Remote(remote) if !remote.has_headers() && !may_hold_secret(&remote.url))
    }

    /// The edits after which the client runs the `proxy` words, with these `variables` set.
    pub(super) fn edits(
        &self,
        settings: &Settings,
        mut proxy: Vec<String>,
        mut variables: Vec<(String, String)>,
    ) -> Vec<Edit> {
        // OpenCode has the program and its arguments in one list.
        let is_one_list = settings.get("command").is_some_and(Value::is_array)
            || settings.get("type").is_some_and(|kind| kind == "remote");
        let mut edits = Vec::new();
        match self {
            Entry::Wrapped(_) => return edits,
            Entry::Command(words) => proxy.extend(["--".into()].into_iter().chain(words.clone())),
            Entry::Remote(remote) => {
                remote.add_options(&mut proxy, &mut variables);
                for key in TYPE_KEYS.iter().filter(|key| settings.contains_key(**key)) {
                    edits.push(Edit::Text(key, if is_one_list { "local" } else { "stdio" }.into()));
                }
                if !remote.inherited.is_empty() {
                    edits.push(Edit::List(INHERITED, remote.inherited.clone()));
                }
            }
        }
        if is_one_list {
            edits.push(Edit::List("command", proxy));
        } else {
            edits.extend([Edit::Text("command", proxy.remove(0)), Edit::List("args", proxy)]);
        }
        let key = if is_one_list { "environment" } else { "env" };
        edits.extend(variables.into_iter().map(|(name, value)| Edit::Variable(key, name, value)));
        if matches!(self, Entry::Remote(_)) {
            let gone = [URL_KEYS, HEADER_KEYS, &[BEARER_FROM, HEADERS_FROM, "oauth"]].concat();
            edits.extend(gone.into_iter().map(Edit::Remove));
        }
        edits
    }
}

impl Remote {
    fn read(url: &str, settings: &Settings) -> Result<Remote, &'static str> {
        let is_off = |it: &Value| it.is_null() || *it == false || it["enabled"] == false;
        if SIGN_IN_KEYS.iter().any(|key| settings.get(*key).is_some_and(|it| !is_off(it))) {
            return Err(SIGNS_IN);
        }
        // The client fills in a variable before it starts the proxy.
        if !url.contains(['$', '{']) && url.parse::<ServerUrl>().is_err() {
            return Err("its URL is not http or https");
        }
        let unreadable = "its headers are not a mapping of text";
        let headers = HEADER_KEYS.iter().find_map(|key| settings.get(*key));
        let mut from_variables = pairs(settings.get(HEADERS_FROM)).ok_or(unreadable)?;
        for (header, _) in &mut from_variables {
            header.push(':');
        }
        if let Some(name) = settings.get(BEARER_FROM).and_then(Value::as_str) {
            from_variables.push(("Authorization: Bearer".into(), name.into()));
        }
        let mut inherited: Vec<String> = Vec::new();
        if let Some(listed) = settings.get(INHERITED) {
            inherited = serde_json::from_value(listed.clone())
                .map_err(|_| "its `env_vars` is not a list of names")?;
        }
        for (_, name) in &from_variables {
            inherited.extend((!inherited.contains(name)).then(|| name.clone()));
        }
        let remote = Remote {
            url: url.into(),
            headers: pairs(headers).ok_or(unreadable)?,
            inherited,
            from_variables,
        };
        if remote.headers.iter().any(|(name, _)| name.to_lowercase().starts_with("mcp-")) {
            return Err("it sets an `Mcp-` header, which the proxy writes itself: remove that");
        }
        let has_token = !remote.from_variables.is_empty()
            || remote.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        if url.starts_with("https://api.githubcopilot.com/") && !has_token {
            return Err(SIGNS_IN);
        }
        Ok(remote)
    }

    fn has_headers(&self) -> bool {
        !(self.headers.is_empty() && self.from_variables.is_empty())
    }

    /// Other accounts can read a command line, so whatever may be secret goes in a variable.
    fn add_options(&self, proxy: &mut Vec<String>, variables: &mut Vec<(String, String)>) {
        for (at, (header, value)) in (1..).zip(&self.headers) {
            let name = format!("{HEADER_VARIABLE}_{at}");
            proxy.extend(["--header".into(), format!("{header}: env:{name}")]);
            variables.push((name, value.clone()));
        }
        for (start, name) in &self.from_variables {
            proxy.extend(["--header".into(), format!("{start} env:{name}")]);
        }
        if may_hold_secret(&self.url) {
            proxy.extend(["--url".into(), format!("env:{URL_VARIABLE}")]);
            variables.push((URL_VARIABLE.into(), self.url.clone()));
        } else {
            proxy.extend(["--url".into(), self.url.clone()]);
        }
    }
}

/// Services put keys in a URL's query, before its host, and in its path.
fn may_hold_secret(url: &str) -> bool {
    let is_plain = |segment: &str| {
        let digits = segment.chars().filter(char::is_ascii_digit).count();
        segment.len() <= 12 && digits <= 1 && !segment.contains(char::is_uppercase)
    };
    url.contains(['?', '#', '@', '$', '{']) || !url.split('/').skip(3).all(is_plain)
}

fn is_subgrant(program: &str) -> bool {
    let name = program.rsplit(['/', '\\']).next().unwrap_or_default();
    name.split(['.', '@']).next() == Some("subgrant")
}

fn command_words(command: &Value, args: Option<&Value>) -> Option<Vec<String>> {
    let list = |list: &Value| -> Option<Vec<String>> {
        list.as_array()?.iter().map(|word| word.as_str().map(String::from)).collect()
    };
    let args = args.filter(|args| !args.is_null()).map_or(Some(Vec::new()), list)?;
    let mut words = match command.as_str() {
        Some(line) if args.is_empty() && is_whole_line(line) => shlex::split(line)?,
        Some(program) => vec![program.into()],
        None => list(command)?,
    };
    words.extend(args);
    words.first().is_some_and(|program| !program.is_empty()).then_some(words)
}

/// Cursor takes `npx -y server` as a command. A path with a space in it is one word.
fn is_whole_line(command: &str) -> bool {
    command.split_once(' ').is_some_and(|(first, _)| {
        !first.contains(['/', '\\']) || (Path::new(first).is_file() && !Path::new(command).exists())
    })
}

fn pairs(mapping: Option<&Value>) -> Option<Vec<(String, String)>> {
    let Some(mapping) = mapping.filter(|it| !it.is_null()) else { return Some(Vec::new()) };
    mapping
        .as_object()?
        .iter()
        .map(|(name, it)| Some((name.clone(), it.as_str()?.into())))
        .collect()
}
