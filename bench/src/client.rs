//! A client of a long-running MCP server, for timing requests without the server's start.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::Result;

pub struct Client {
    server: Child,
    answers: BufReader<ChildStdout>,
    id: u64,
}

impl Client {
    /// Starts the server, and completes the handshake.
    pub fn start(mut command: Command) -> Result<Self> {
        let mut server =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let answers = BufReader::new(server.stdout.take().ok_or("no output")?);
        let mut client = Self { server, answers, id: 0 };
        let who = json!({"name": "bench", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": who});
        client.ask(&format!(r#""method":"initialize","params":{hello}"#))?;
        client.send(r#""method":"notifications/initialized""#)?;
        Ok(client)
    }

    /// Makes the request that has these fields, and fails unless it succeeds.
    pub fn ask(&mut self, fields: &str) -> Result<()> {
        self.id += 1;
        self.send(&format!(r#""id":{},{fields}"#, self.id))?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let answer: Value = serde_json::from_str(&line)?;
        let result = &answer["result"];
        let succeeded = answer["id"] == self.id && result.is_object() && result["isError"] != true;
        if succeeded { Ok(()) } else { Err(line.into()) }
    }

    fn send(&mut self, fields: &str) -> Result<()> {
        let input = self.server.stdin.as_mut().ok_or("no input")?;
        Ok(input.write_all(format!("{{\"jsonrpc\":\"2.0\",{fields}}}\n").as_bytes())?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.server.wait();
    }
}
