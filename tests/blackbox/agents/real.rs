//! Real servers, started by `npx` and `uvx` from the packages that `scripts/fetch-servers` keeps.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::client::Client;
use crate::harness::{Run, Scratch, VFSBOX, scale};

const FILESYSTEM: &str = "@modelcontextprotocol/server-filesystem@2026.8.31";

fn fetched(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/servers").join(name);
    assert!(path.exists(), "{} is missing; run scripts/setup", path.display());
    path
}

fn copy(user: &Scratch, from: &str, to: &str) {
    user.command("cp").arg("-R").arg(fetched(from)).arg(user.mkdir(to)).run().ok();
}

/// A user whose npm has the packages in its cache, and has installed none.
fn npm_user() -> Scratch {
    let user = Scratch::new().with_toolchains().env("npm_config_offline", "true");
    let user = user.env("npm_config_update_notifier", "false");
    copy(&user, "npm/_cacache", "~/.npm");
    user
}

#[test]
fn the_filesystem_server_pointed_at_the_home_reads_only_what_is_granted() {
    let user = npm_user();
    user.write("notes.txt", "granted");
    for secret in [".env", "~/diary.txt", "~/.ssh/id_ed25519"] {
        user.write(secret, "hush");
    }
    user.settings(json!({"sandbox": {"userPolicy": {"filesystem": {"deniedPaths": ["**/.env"]}}}}));
    // As a client would: from the entry that `wrap` wrote, in a folder of the client's choosing.
    let entry = json!({"command": "npx", "args": ["-y", FILESYSTEM, user.abs("~")]});
    user.write(".mcp.json", json!({"mcpServers": {"files": entry}}).to_string());
    user.vfsbox(&["wrap", ".mcp.json"]).run().ok();
    let config: Value = serde_json::from_str(&user.read(".mcp.json")).unwrap();
    let entry = &config["mcpServers"]["files"];
    let mut command = user.command(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().filter_map(Value::as_str));
    command.current_dir(&user.root);
    let mut client = Client::mcp(command);

    let mut read = |path| client.call("read_text_file", json!({"path": user.abs(path)}));
    assert_eq!(read("notes.txt").unwrap(), "granted");
    assert!(read(".env").unwrap_err().contains("EACCES"));
    for hidden in ["~/diary.txt", "~/.ssh/id_ed25519"] {
        assert!(!read(hidden).unwrap_err().contains("hush"));
    }
    let mut write =
        |path| client.call("write_file", json!({"path": user.abs(path), "content": "x"}));
    write("new.txt").unwrap();
    write("~/new.txt").unwrap_err();
    assert!(user.read("new.txt") == "x" && !user.exists("~/new.txt"));
    let home = client.call("list_directory", json!({"path": user.abs("~")})).unwrap();
    assert!(home.contains("project") && !home.contains("diary"), "{home}");
    client.server.finish().ok().says("denied by **/.env");
}

#[test]
fn the_git_server_commits() {
    let user = Scratch::new().env("UV_OFFLINE", "1").env("UV_PYTHON", "/usr/bin/python3");
    user.write("a.txt", "one\n");
    user.git_init();
    copy(&user, "wheels", ".");
    copy(&user, "uv/bin", "~/.local");
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", user.abs("~/.local/bin"));
    let user = user.env("PATH", path).env("UV_FIND_LINKS", "wheels");
    let server = ["mcp", "--", "uvx", "mcp-server-git==2026.10.19", "--repository", "."];
    let mut client = Client::mcp(user.vfsbox(&server));

    user.write("a.txt", "two\n");
    let repo = user.abs("");
    let status = client.call("git_status", json!({"repo_path": repo})).unwrap();
    assert!(status.contains("modified:   a.txt"), "{status}");
    client.call("git_add", json!({"repo_path": repo, "files": ["a.txt"]})).unwrap();
    client.call("git_commit", json!({"repo_path": repo, "message": "second"})).unwrap();
    client.server.finish().ok();
    user.outside("git fsck --no-progress >&2; git show HEAD:a.txt").prints("two\n");
}

/// Opens `file`, whose second line starts with a name from another file, and hovers over that
/// before and after the server would have missed its client.
fn hover_lasts(user: &Scratch, server: &[&str], file: &str, language: &str) {
    let command = user.vfsbox(&[&["lsp", "--", "npx", "-y"], server, &["--stdio"]].concat());
    let mut client = Client::lsp(command, &user.abs(""), std::process::id());
    let uri = format!("file://{}", user.abs(file));
    let document =
        json!({"uri": uri, "languageId": language, "version": 1, "text": user.read(file)});
    client.notify("textDocument/didOpen", json!({"textDocument": document}));
    let at = json!({"textDocument": {"uri": uri}, "position": {"line": 1, "character": 1}});
    // The servers look for their client every three seconds.
    for pause in [0, scale(7, 60)] {
        std::thread::sleep(Duration::from_secs(pause as u64));
        crate::harness::eventually("the server has read the other file", || {
            client.request("textDocument/hover", at.clone()).to_string().find("from_the_disk")
        });
    }
    client.request("shutdown", Value::Null);
    client.notify("exit", Value::Null);
    client.server.finish().ok();
}

#[test]
fn pyright_answers_and_stays_up() {
    let user = npm_user();
    user.write("other.py", "def greet(from_the_disk: int) -> None: ...\n");
    user.write("main.py", "from other import greet\ngreet(1)\n");
    hover_lasts(&user, &["-p", "pyright@1.1.414", "pyright-langserver"], "main.py", "python");
}

#[test]
fn the_typescript_server_answers_and_stays_up() {
    let user = npm_user();
    user.write("other.ts", "export function greet(from_the_disk: number): void {}\n");
    user.write("main.ts", "import { greet } from './other';\ngreet(1);\n");
    let packages = ["-p", "typescript@5.9.3", "-p", "typescript-language-server@5.1.2"];
    let server = [&packages[..], &["typescript-language-server"]].concat();
    hover_lasts(&user, &server, "main.ts", "typescript");
}

#[test]
fn the_official_sdk_client_drives_the_tool_server() {
    let script = r#"
        const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
        const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
        (async () => {
            const client = new Client({ name: "test", version: "1" });
            const [command, calls] = process.argv.slice(1);
            await client.connect(new StdioClientTransport({ command, args: ["tools", "--deny", ".env"] }));
            console.log(JSON.stringify((await client.listTools()).tools.map(tool => tool.name).sort()));
            for (const [name, args] of JSON.parse(calls)) {
                const { isError, content } = await client.callTool({ name, arguments: args });
                console.log(JSON.stringify([!isError, content[0].text]));
            }
            await client.close();
        })();"#;
    let calls = [
        ("write", json!({"path": "src/a.txt", "content": "one\n"}), true, "4 bytes"),
        ("edit", json!({"path": "src/a.txt", "old_text": "one", "new_text": "two"}), true, "1"),
        ("read", json!({"path": "src/a.txt"}), true, "two\n"),
        ("shell", json!({"command": "tr a-z A-Z <src/a.txt"}), true, "TWO\n"),
        ("list", json!({"path": "."}), true, "src/"),
        ("grep", json!({"pattern": "tw."}), true, "src/a.txt:1:two"),
        ("glob", json!({"pattern": "**/*.txt"}), true, "src/a.txt"),
        ("explain", json!({"path": ".env"}), true, "denied by .env"),
        ("read", json!({"path": ".env"}), false, "denied by .env"),
    ];
    let user = Scratch::new().with_toolchains().env("NODE_PATH", fetched("client/node_modules"));
    user.write(".env", "hush");
    let asked: Value = calls.iter().map(|(tool, arguments, ..)| json!([tool, arguments])).collect();
    let ran = user.command("node").args(["-e", script, VFSBOX, &asked.to_string()]).run().ok();
    let lines = ran.json_lines();
    let tools = ["edit", "explain", "glob", "grep", "list", "read", "shell", "write"];
    assert_eq!((&lines[0], lines.len()), (&json!(tools), calls.len() + 1));
    for ((tool, _, ok, text), answer) in calls.iter().zip(&lines[1..]) {
        assert!(answer[0] == *ok && answer[1].as_str().unwrap().contains(text), "{tool}: {answer}");
    }
}
