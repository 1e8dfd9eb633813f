//! `wrap` and `unwrap`, on config files as each client keeps them.

use serde_json::{Value, json};

use crate::harness::{Ran, Run, Scratch, VFSBOX};

const VS_CODE: &str = r#"{
	// Shared with the team.
	"inputs": [{ "id": "token", "type": "promptString" }],
	"servers": {
		"files": {
			"type": "stdio",
			"command": "npx", // from npm
			"args": [ // keep -y first
				"-y",
				/* pinned */ "@modelcontextprotocol/server-filesystem",
				"${workspaceFolder}", // the project
			],
			"env": { "API_TOKEN": "${input:token}" },
		},
		"bare": { "command": "my-server" },
		"last": {
			"command": "my\/server" // no arguments
		},
		"empty": { "args": [], "command": "my-server" },
		"port": {"command":"serve","args":[8080,"--"]},
		"github": { "type": "http", "url": "https://example.com/mcp" },
	},
}
"#;

fn wrap(user: &Scratch, file: &str) -> Ran {
    user.vfsbox(&["wrap", &user.abs(file)]).run()
}

/// The arguments of the one server in a config, once it is wrapped.
fn wrapped(user: &Scratch, file: &str, table: &str, server: Value) -> (String, Ran) {
    let config = table.rsplit('|').fold(json!({"s": server}), |inner, key| json!({key: inner}));
    user.write(file, config.to_string());
    let ran = wrap(user, file).ok();
    let config: Value = serde_json::from_str(&user.read(file)).unwrap();
    let server = &table.split('|').fold(&config, |outer, key| &outer[key])["s"];
    assert_eq!(server["command"], VFSBOX);
    let args = server["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
    (args.collect::<Vec<_>>().join(" ").replace(&user.abs("~"), "HOME"), ran)
}

#[test]
fn wrapping_is_idempotent_and_unwrapping_restores_every_byte() {
    let user = Scratch::new();
    let crlf = VS_CODE.replace('\n', "\r\n");
    let utf16 = format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for original in [VS_CODE.into(), format!("\u{feff}{crlf}").into_bytes(), utf16] {
        let path = user.write(".vscode/mcp.json", &original);
        let bytes = || std::fs::read(&path).unwrap();
        let preview = user.vfsbox(&["wrap", "--dry-run", ".vscode/mcp.json"]).run().ok();
        assert!(preview.stdout.contains("--env API_TOKEN"), "{preview}");
        assert_eq!(bytes(), original);

        let ran = wrap(&user, ".vscode/mcp.json").ok();
        assert!(ran.stdout.contains("github: remote") && ran.stdout.contains("no policy"), "{ran}");
        let once = bytes();
        let text = encoding_rs::UTF_8.decode(&once).0;
        assert_eq!(text.matches(VFSBOX).count(), 5, "{text}");
        for comment in ["the team", "from npm", "keep -y", "pinned", "the project", "no arguments"]
        {
            assert!(text.contains(comment), "{text}");
        }
        wrap(&user, ".vscode/mcp.json").ok();
        assert_eq!(bytes(), once);

        user.vfsbox(&["unwrap", ".vscode/mcp.json"]).run().ok();
        assert_eq!(String::from_utf8_lossy(&bytes()), String::from_utf8_lossy(&original));
    }
}

#[test]
fn unwrapping_survives_a_client_that_reformats_the_file() {
    let user = Scratch::new();
    let original = json!({"mcpServers": {
        "a": {"command": "x", "args": ["--", "y"]}, "b": {"command": "x"},
        "c": {"command": "x", "args": []},
    }});
    let parsed = || serde_json::from_str::<Value>(&user.read(".mcp.json")).unwrap();
    user.write(".mcp.json", original.to_string());
    wrap(&user, ".mcp.json").ok();
    user.write(".mcp.json", format!("{:#}", parsed()));
    user.vfsbox(&["unwrap", ".mcp.json"]).run().ok();
    assert_eq!(user.read(".mcp.json"), format!("{original:#}"));
}

#[test]
fn each_client_gets_a_pinned_working_directory() {
    let user = Scratch::new();
    let project = format!("projects|{}|mcpServers", user.abs(""));
    for (file, table, expected) in [
        (".mcp.json", "mcpServers", "mcp --name s -C HOME/project -- x"),
        (".cursor/mcp.json", "mcpServers", "mcp --name s -C HOME/project -- x"),
        (".vscode/settings.json", "mcp|servers", "mcp --name s -C HOME/project -- x"),
        (".github/lsp.json", "lspServers", "lsp --name s -C HOME/project -- x"),
        ("~/.claude.json", &project, "mcp --name s -C HOME/project -- x"),
        ("~/.cursor/mcp.json", "mcpServers", "mcp --name s --no-cwd -- x"),
        ("~/.copilot/mcp-config.json", "mcpServers", "mcp --name s --no-cwd -- x"),
        ("~/.copilot/lsp-config.json", "lspServers", "lsp --name s -- x"),
    ] {
        assert_eq!(wrapped(&user, file, table, json!({"command": "x"})).0, expected, "{file}");
    }
    let server = json!({"command": "x", "cwd": "${workspaceFolder}/api"});
    let pinned = |file| wrapped(&user, file, "servers", server.clone()).0;
    assert_eq!(pinned(".vscode/mcp.json"), "mcp --name s -C HOME/project/api -- x");
    assert_eq!(pinned("~/Code/mcp.json"), "mcp --name s -C ${workspaceFolder}/api -- x");
}

#[test]
fn grants_come_from_arguments_but_never_lift_a_protection() {
    let user = Scratch::new();
    for file in ["~/notes/a", "~/srv/package.json", "~/srv/dist/main.js", "~/.ssh/id", "~/db/x.db"]
    {
        user.write(file, "");
    }
    user.write(".env", "# keys\nexport DB_PASSWORD=1\nKEY=\"-\nc2VjcmV0=\n-\"\n");
    let args =
        ["~/srv/dist/main.js", "--root=~/notes", "~/db/x.db", "~", "~/.ssh", "~/.ssh/id", "."];
    let server = json!({
        "command": "node", "args": args, "env": {"TOKEN": "t"}, "envFile": "${workspaceFolder}/.env",
    });
    let (line, ran) = wrapped(&user, ".mcp.json", "mcpServers", server);
    assert_eq!(
        line.split(" -- ").next().unwrap(),
        "mcp --name s -C HOME/project --ro HOME/srv --rw HOME/notes --rw HOME/db \
         --ro HOME/project/.env --env TOKEN --env DB_PASSWORD --env KEY"
    );
    for shown in ["--rw ~/notes", "~ holds all your files", "~/.ssh is protected"] {
        assert!(ran.stdout.contains(shown), "{ran}");
    }
}

#[test]
fn a_server_cannot_rewrite_how_it_is_started() {
    let user = Scratch::new();
    let server = json!({"command": "docker.sh", "cwd": user.abs("")});
    let (line, _) = wrapped(&user, "servers.json", "mcpServers", server);
    assert!(line.contains("--ro HOME/project/servers.json"), "{line}");
    let server = json!({"command": "x", "args": ["~/client"]});
    let (line, _) = wrapped(&user, "~/client/servers.json", "mcpServers", server);
    assert!(line.contains("--rw HOME/client --ro HOME/client/servers.json"), "{line}");
}

#[test]
fn a_server_with_its_own_home_keeps_the_users_settings() {
    let user = Scratch::new();
    let settings = "~/.config/vfsbox/settings.json";
    let wrap_with = |server| {
        let (line, _) = wrapped(&user, ".mcp.json", "mcpServers", server);
        assert!(line.contains("--settings HOME/.config/vfsbox/settings.json"), "{line}");
        user.read(settings)
    };
    assert_eq!(wrap_with(json!({"command": "x", "env": {"HOME": "/elsewhere"}})), "{}\n");
    user.write(settings, "{} // mine");
    user.write("vars", "XDG_CONFIG_HOME=/elsewhere\n");
    assert_eq!(wrap_with(json!({"command": "x", "envFile": user.abs("vars")})), "{} // mine");
}

#[test]
fn what_cannot_be_wrapped_is_named_and_left_alone() {
    let user = Scratch::new();
    for (config, code, message) in [
        (r#"{"servers": {"s": {"command": "docker", "args": ["run"]}}}"#, 0, "no policy"),
        (r#"{"servers": {"s": {"command": "a", "command": "b"}}}"#, 1, "twice"),
        (r#"{"servers": {"s": {"command": "a", "args": "b"}}}"#, 1, "must be an array"),
        (r#"{"servers": {"s": {"command": "npx -y a"}}}"#, 1, "move the arguments"),
        (r#"{"servers": {"s": {"command": "a", "env": {"LD_PRELOAD": "b"}}}}"#, 1, "vfsbox itself"),
        (r#"{"servers": {"s": {"Command": "a"}}}"#, 1, "needs a \"command\""),
        (r#"{"mcpservers": {"s": {"command": "a"}}}"#, 125, "lists no servers"),
        ("{\n\"servers\": {", 125, ".mcp.json:2"),
    ] {
        user.write(".mcp.json", config);
        let ran = wrap(&user, ".mcp.json").code(code);
        assert!(ran.stdout.contains(message) || ran.stderr.contains(message), "{ran}");
        assert_eq!(user.read(".mcp.json"), config);
    }
    wrap(&user, "missing.json").code(125).says("does not exist");
}
