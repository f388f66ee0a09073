//! `subgrant init mcp`, on the shapes of real clients' files.

use super::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_subgrant");

fn init(sandbox: &Sandbox, file: &str, text: impl ToString) -> String {
    sandbox.write(file, text.to_string());
    let ran = sandbox.run(&["init", "mcp", file]);
    assert_eq!(ran.code, 0, "{ran:?}");

    let written = [file, "subgrant.yaml"].map(|file| sandbox.read(file));
    let again = sandbox.run(&["init", "mcp", file]);
    assert!(again.code == 0 && !again.out.contains("Wr"), "{again:?}");
    assert_eq!([file, "subgrant.yaml"].map(|file| sandbox.read(file)), written);
    ran.out
}

fn parsed(sandbox: &Sandbox, file: &str) -> Value {
    serde_json::from_str(&sandbox.read(file)).unwrap()
}

/// What follows the options that every proxy has.
fn tail(words: &Value) -> Vec<&str> {
    let words = words.as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    words.skip_while(|word| *word != "--pins").skip(2).collect()
}

#[test]
fn commands_and_urls_are_wrapped_and_secrets_stay_off_command_lines() {
    let sandbox = Sandbox::new();
    let servers = json!({
        "My Files": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "${HOME}"],
                     "env": {"A": "b"}, "autoApprove": ["read_file"]},
        "My.Files": {"command": "uvx mcp-server-git -r 'a b'"},
        "hub": {"type": "http", "url": "https://api.githubcopilot.com/mcp/",
                "headers": {"Authorization": "Bearer s3cret", "X-Team": "s3cret"}},
        "keyed": {"serverUrl": "https://tools.example/mcp?key=s3cret"},
        "pathed": {"httpUrl": "https://tools.example/s/s3cret-41b2/mcp"},
        "web": {"command": "docker", "args": ["run", "-i", "mcp/fetch"]},
    });
    let out = init(&sandbox, "c.json", json!({"theme": 1.50, "mcpServers": servers}));
    let config = parsed(&sandbox, "c.json");
    let servers = config["mcpServers"].as_object().unwrap();
    for server in servers.values() {
        assert_eq!(server["command"], PROGRAM);
        assert!(!server["args"].to_string().contains("s3cret"), "{server}");
    }
    assert!(!out.contains("s3cret") && !sandbox.read("subgrant.yaml").contains("s3cret"));

    let files = &servers["My Files"];
    assert_eq!(
        tail(&files["args"]),
        ["--", "npx", "-y", "@modelcontextprotocol/server-filesystem", "${HOME}"]
    );
    assert_eq!((&files["env"], &files["autoApprove"]), (&json!({"A": "b"}), &json!(["read_file"])));
    assert_eq!(tail(&servers["My.Files"]["args"]), ["--", "uvx", "mcp-server-git", "-r", "a b"]);
    let hub = &servers["hub"];
    assert_eq!(
        (&hub["type"], &hub["url"], &hub["headers"]),
        (&json!("stdio"), &json!(null), &json!(null))
    );
    for line in [
        "as My-Files: the filesystem server",
        "as My-Files-2: the git server",
        "as hub: the GitHub server",
        "as keyed: a server with no preset",
        "as web: the fetch server",
    ] {
        assert!(out.contains(line), "{out}");
    }
    let checked = sandbox.run(&["check", "--strict"]);
    assert_eq!(checked.code, 0, "{checked:?}");
}

#[test]
fn a_wrapped_url_gets_its_headers_from_any_folder() {
    let (sandbox, site) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/mcp?key=k", site.local_addr().unwrap());
    let entry = json!({"url": url, "headers": {"Authorization": "Bearer a b", "X-Team": "t"}});
    init(&sandbox, "c.json", json!({"servers": {"crm": entry}}));

    let entry = &parsed(&sandbox, "c.json")["servers"]["crm"];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = std::process::Command::new(text(&entry["command"]));
    command.args(entry["args"].as_array().unwrap().iter().map(text)).current_dir("/").env_clear();
    command.envs(entry["env"].as_object().unwrap().iter().map(|(name, it)| (name, text(it))));
    let mut proxy =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    writeln!(proxy.stdin.take().unwrap(), "{}", ask("initialize", json!({}))).unwrap();
    site.set_nonblocking(true).unwrap();
    let stream = eventually(|| site.accept().ok()).0;
    stream.set_nonblocking(false).unwrap();
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    for line in ["POST /mcp?key=k HTTP/1.1", "authorization: Bearer a b", "x-team: t"] {
        assert!(head.iter().any(|it| it == line), "{head:?}");
    }
    proxy.wait().unwrap();
}

#[test]
fn what_cannot_be_wrapped_is_named_and_left_as_it_was() {
    let sandbox = Sandbox::new();
    let left = [
        (json!({"type": "sse", "url": "https://a.example/events"}), "HTTP+SSE"),
        (json!({"url": "https://a.example/sse"}), "HTTP+SSE"),
        (json!({"type": "ws", "url": "wss://a.example"}), "WebSocket"),
        (json!({"url": "https://a.example/mcp", "oauth": {"clientId": "c"}}), "OAuth"),
        (json!({"url": "https://api.githubcopilot.com/mcp/"}), "OAuth"),
        (json!({"source": "extension", "settings": {}}), "no command or URL"),
        (json!({"command": "run", "args": [1]}), "list of text"),
    ];
    let mut config = json!({"mcpServers": {"ok": {"command": "run"}}});
    for (at, (entry, _)) in left.iter().enumerate() {
        config["mcpServers"][at.to_string()] = entry.clone();
    }
    let out = init(&sandbox, "c.json", config);
    for (at, (entry, words)) in left.iter().enumerate() {
        let start = format!("\"{at}\" is NOT guarded");
        assert!(out.lines().any(|line| line.starts_with(&start) && line.contains(words)), "{out}");
        assert_eq!(parsed(&sandbox, "c.json")["mcpServers"][at.to_string()], *entry);
    }
}

#[test]
fn each_clients_layout_is_found_and_the_rest_of_the_file_stays() {
    let one = r#"{"a": {"command": "run", "args": ["it"],},}"#;
    for layout in [
        format!(r#""mcp": {{"servers": {one}}}"#),
        format!(r#""context_servers": {one}"#),
        format!(r#""projects": {{"/p": {{"mcpServers": {one}}}}}"#),
        r#""mcp": {"a": {"type": "local", "command": ["run", "it"]}}"#.into(),
    ] {
        let sandbox = Sandbox::new();
        let (start, end) =
            ("\u{feff}// mine\r\n{\r\n\t\"z\": 1.50, /* kept */\r\n\t", ",\r\n}\r\n");
        init(&sandbox, "settings.json", format!("{start}{layout}{end}"));
        let text = sandbox.read("settings.json");
        assert!(text.starts_with(start) && text.ends_with(end), "{text}");
        assert!(
            text.contains(r#""mcp", "--name", "a""#) && text.contains(r#""--", "run", "it"]"#),
            "{text}"
        );
    }
}

#[test]
fn codexs_toml_is_wrapped_with_the_variables_that_it_names() {
    let sandbox = Sandbox::new();
    let config = "model = 'm' # mine\n\n[mcp_servers.a]\ncommand = \"run\" # why\ntool_timeout_sec = 5\n\n\
        [mcp_servers.b]\nurl = \"https://b.example/mcp\"\nbearer_token_env_var = \"TOKEN\"\n\
        http_headers = { X-Key = \"s3cret\" }\nenv_vars = [\"KEEP\"]\n";
    init(&sandbox, "config.toml", config);
    let text = sandbox.read("config.toml");
    for part in [
        "model = 'm' # mine\n",
        "subgrant\" # why\ntool_timeout_sec = 5\n",
        r#""--", "run"]"#,
        r#""--header", "Authorization: Bearer env:TOKEN", "--url", "https://b.example/mcp"]"#,
        r#"env_vars = ["KEEP", "TOKEN"]"#,
        r#"env = { SUBGRANT_MCP_HEADER_1 = "s3cret" }"#,
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
    assert!(
        !text.contains("url =") && !text.contains("bearer_token") && !text.contains("http_headers")
    );
}

#[test]
fn a_server_that_is_added_later_joins_the_same_edited_policy_from_any_folder() {
    let sandbox = Sandbox::new();
    init(&sandbox, "c.json", json!({"mcpServers": {"git": {"command": "mcp-server-git"}}}));
    let edited = sandbox.read("subgrant.yaml").replace("git.write:\n", "git.write: {ask: true}\n");
    sandbox.write("subgrant.yaml", edited);
    let mut config = parsed(&sandbox, "c.json");
    config["mcpServers"]["web"] = json!({"command": "python", "args": ["-m", "mcp_server_fetch"]});
    sandbox.write("c.json", config.to_string());
    sandbox.write("elsewhere/a", "");
    let mut again = sandbox.command(&["init", "mcp", "../c.json"]);
    assert!(again.current_dir(sandbox.path("elsewhere")).output().unwrap().status.success());

    let servers = &parsed(&sandbox, "c.json")["mcpServers"];
    let files = |name: &str| servers[name]["args"].as_array().unwrap()[3..9].to_vec();
    assert_eq!(files("web"), files("git"));
    let policy = sandbox.read("subgrant.yaml");
    assert!(policy.contains("git.write: {ask: true}") && policy.contains("web.fetch: {scope"));
    assert_eq!(sandbox.run(&["check", "--strict"]).code, 0);
}

#[test]
fn a_policy_about_something_else_is_left_alone() {
    let sandbox = project();
    let config = json!({"mcpServers": {"a": {"command": "run"}}});
    assert!(init(&sandbox, "c.json", &config).contains("subgrant.mcp.yaml"));
    sandbox.write("d.json", config.to_string());
    let named = sandbox.run(&["init", "mcp", "d.json", "--policy", "subgrant.yaml"]);
    assert!(named.out.contains("all of that server's are denied"), "{named:?}");
    assert_eq!(sandbox.read("subgrant.yaml"), POLICY);
}

#[test]
fn a_coding_agents_policy_is_not_taken_for_the_servers() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&["init", "claude-code"]).code, 0);
    let hooks_policy = sandbox.read("subgrant.yaml");
    init(&sandbox, ".mcp.json", json!({"mcpServers": {"a": {"command": "run"}}}));
    assert!(sandbox.read(".mcp.json").contains("subgrant.mcp.yaml"));
    assert!(sandbox.read("subgrant.mcp.yaml").contains("a.*"));
    assert_eq!(sandbox.read("subgrant.yaml"), hooks_policy);
}

#[test]
fn a_file_that_is_not_understood_is_not_touched() {
    for (file, text, words) in [
        ("c.json", "{\"mcpServers\": {\n\"a\": {\"command\": s3cret}}}", "line 2"),
        ("c.json", "{\"hooks\": {}}", "lists no server"),
        ("c.json", &"[".repeat(100_000), "not JSON"),
        ("c.toml", "[mcp_servers.a]\ncommand = s3cret\n", "line 2"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(file, text);
        let ran = sandbox.run(&["init", "mcp", file]);
        assert!(ran.code == 1 && ran.err.contains(words) && !ran.err.contains("s3cret"), "{ran:?}");
        assert_eq!(
            (sandbox.read(file).as_str(), sandbox.path("").read_dir().unwrap().count()),
            (text, 1)
        );
    }
}
