//! Just enough of an MCP and an LSP client.

use std::io::{BufRead, BufReader, Read};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use crate::harness::{PATIENCE, Run, Running};

/// A JSON-RPC peer on the streams of a server.
pub struct Client {
    pub server: Running,
    messages: Receiver<Value>,
    has_headers: bool,
    last_id: u64,
}

impl Client {
    /// Starts an MCP server and completes the handshake.
    #[track_caller]
    pub fn mcp(command: Command) -> Self {
        let mut client = Self::start(command, false);
        let who = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": who});
        assert!(client.request("initialize", hello)["serverInfo"]["name"].is_string());
        client.notify("notifications/initialized", json!({}));
        client
    }

    /// Starts a language server and completes the handshake, as the process `pid`.
    #[track_caller]
    pub fn lsp(command: Command, root: &str, pid: u32) -> Self {
        let mut client = Self::start(command, true);
        let uri = format!("file://{root}");
        let folders = json!([{"uri": uri, "name": "project"}]);
        let hello = json!({
            "processId": pid, "rootUri": uri, "workspaceFolders": folders, "capabilities": {},
        });
        assert!(client.request("initialize", hello)["capabilities"].is_object());
        client.notify("initialized", json!({}));
        client
    }

    fn start(mut command: Command, has_headers: bool) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let server = command.stdout(writer).start();
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let mut reader = BufReader::new(reader);
            while let Some(body) = read_body(&mut reader, has_headers) {
                // Anything but a message on stdout ends the conversation, and so fails the test.
                let _ = sender.send(serde_json::from_slice(&body).unwrap());
            }
        });
        Self { server, messages, has_headers, last_id: 0 }
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Sends a request, and gives its id.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        id
    }

    /// The result of a request.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        loop {
            let Ok(mut message) = self.messages.recv_timeout(PATIENCE) else {
                let _ = self.server.child.kill();
                loop {
                    eprintln!("{}", self.server.error_line());
                }
            };
            match (message.get("id"), message.get("method")) {
                (Some(asked), Some(_)) => {
                    self.send(&json!({"jsonrpc": "2.0", "id": asked, "result": null}));
                }
                (Some(answered), None) if *answered == id => {
                    assert!(message.get("error").is_none(), "{method}: {message}");
                    return message["result"].take();
                }
                _ => {}
            }
        }
    }

    /// The text of a tool's result, as an error if it is marked as one.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let parts = result["content"].as_array().unwrap().iter();
        let text = parts.filter_map(|part| part["text"].as_str()).collect();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    fn send(&mut self, message: &Value) {
        let body = message.to_string();
        self.server.send(match self.has_headers {
            true => format!("Content-Length: {}\r\n\r\n{body}", body.len()),
            false => body + "\n",
        });
    }
}

fn read_body(reader: &mut (impl BufRead + ?Sized), has_headers: bool) -> Option<Vec<u8>> {
    let mut lines = reader.lines().map_while(Result::ok);
    if !has_headers {
        return lines.next().map(Into::into);
    }
    let headers: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = headers.first()?.strip_prefix("Content-Length: ").unwrap().parse().unwrap();
    let mut body = Vec::new();
    reader.take(length).read_to_end(&mut body).ok().map(|_| body)
}
