//! The JSON form of the log, one object a line.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use bstr::{ByteSlice, ByteVec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::{Denial, Op, Origin, Record, Run, RunId, Start, mask};
use crate::policy::{Access, Reason, Source};

/// One line. Readers search for its text, so the order of the fields is part of the format.
#[derive(Serialize, Deserialize)]
pub(super) struct Line<T> {
    v: u8,
    #[serde(serialize_with = "milliseconds")]
    time: Timestamp,
    run: String,
    #[serde(flatten)]
    body: T,
}

fn milliseconds<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.3}"))
}

impl<T> Line<T> {
    pub fn new(time: Timestamp, run: RunId, body: T) -> Self {
        Self { v: 1, time, run: run.to_string(), body }
    }
}

/// The start or the end of a run.
#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub(super) enum Event {
    Start {
        workspace: String,
        cwd: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        cwd_base64: Option<String>,
        command: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        unconfined: bool,
        #[serde(flatten)]
        origin: Origin,
    },
    End {
        status: i32,
    },
}

impl From<&Start> for Event {
    fn from(start: &Start) -> Self {
        let (cwd, cwd_base64) = encode(start.cwd.as_os_str());
        Self::Start {
            workspace: start.workspace.to_string_lossy().into_owned(),
            cwd,
            cwd_base64,
            command: mask::command(&start.command),
            name: start.name.clone(),
            unconfined: start.unconfined,
            origin: start.origin.clone(),
        }
    }
}

/// The fields of a [`Record`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Refused {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    pid: u32,
    program: String,
    op: Op,
    access: Access,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    via: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    via_base64: Option<String>,
    reason: Reason,
    rule: Option<String>,
    source: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    count: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    dropped: u64,
}

impl Record {
    /// The object that `vfsbox log --json` prints, for a run of the server `name` if it is one.
    pub fn json(&self, name: Option<&str>) -> impl Serialize + use<> {
        let denial = self.denial.clone();
        let (text, path_base64) = encode(&denial.path);
        let (path, host) =
            if denial.is_network() { (None, Some(text)) } else { (Some(text), None) };
        let (via, via_base64) = denial.via.as_deref().map(encode).unzip();
        let refused = Refused {
            name: name.map(str::to_owned),
            pid: denial.pid,
            program: denial.program,
            op: denial.op,
            access: denial.access,
            path,
            path_base64,
            host,
            via,
            via_base64: via_base64.flatten(),
            reason: denial.reason,
            rule: denial.rule,
            source: denial.source,
            detail: denial.detail,
            count: self.count,
            dropped: self.dropped,
        };
        Line::new(self.time, self.run, refused)
    }
}

impl Run {
    /// The object that records its start.
    pub fn json(&self) -> impl Serialize + use<> {
        Line::new(self.time, self.id, Event::from(&self.start))
    }
}

/// What a line says.
pub(super) enum Item {
    Start(Start),
    End(i32),
    /// With the name of the server that it happened to.
    Refusal(Record, Option<String>),
}

/// Reads a line, if it is whole.
pub(super) fn parse(line: &[u8]) -> Option<(RunId, Timestamp, Item)> {
    // A torn line has no end, so the next runs on from it. Quotes within strings are escaped, and
    // no object nests, so nothing else looks like a beginning.
    let line = &line[line.find_iter(r#"{"v":"#).last()?..];
    let id = |run: &str| u32::from_str_radix(run, 16).ok().map(RunId);
    if line.contains_str(r#","event":""#) {
        let Line { time, run, body, .. } = serde_json::from_slice(line).ok()?;
        let item = match body {
            Event::End { status } => Item::End(status),
            Event::Start { workspace, cwd, cwd_base64, command, name, unconfined, origin } => {
                Item::Start(Start {
                    command: command.into_iter().map(OsString::from).collect(),
                    cwd: decode(cwd, cwd_base64).into(),
                    workspace: workspace.into(),
                    name,
                    unconfined,
                    origin,
                })
            }
        };
        return Some((id(&run)?, time, item));
    }
    let Line::<Refused> { time, run, body, .. } = serde_json::from_slice(line).ok()?;
    let denial = Denial {
        pid: body.pid,
        program: body.program,
        op: body.op,
        access: body.access,
        path: decode(body.path.or(body.host)?, body.path_base64),
        via: body.via.map(|via| decode(via, body.via_base64)),
        reason: body.reason,
        rule: body.rule,
        source: body.source,
        detail: body.detail,
    };
    let record = Record { run: id(&run)?, time, denial, count: body.count, dropped: body.dropped };
    Some((record.run, time, Item::Refusal(record, body.name)))
}

/// Text that marks the lines of runs whose id begins with `prefix`.
pub(super) fn of_run(prefix: &str) -> String {
    format!(r#""run":"{prefix}"#)
}

/// Text that marks the start of `run`.
pub(super) fn start_of(run: RunId) -> String {
    format!(r#""run":"{run}","event":"start""#)
}

/// Text that marks the starts of runs in `workspace`.
pub(super) fn start_in(workspace: &Path) -> String {
    format!(r#""workspace":{},"#, serde_json::Value::from(workspace.to_string_lossy()))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A name as text, and its exact bytes where the text loses some.
fn encode(name: &OsStr) -> (String, Option<String>) {
    let exact = name.to_str().is_none().then(|| BASE64_STANDARD.encode(name.as_encoded_bytes()));
    (name.to_string_lossy().into_owned(), exact)
}

fn decode(text: String, exact: Option<String>) -> OsString {
    let exact = exact.and_then(|exact| BASE64_STANDARD.decode(exact).ok());
    exact.map_or(text.into(), ByteVec::into_os_string_lossy)
}
