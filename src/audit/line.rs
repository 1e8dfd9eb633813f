//! The JSON form of the log, one object a line.

use std::ffi::OsStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::{Op, Record, RunId, Start, mask};
use crate::policy::{Access, Reason, Source};

/// One line. Readers search for its text, so the order of the fields is part of the format.
#[derive(Serialize, Deserialize)]
pub(super) struct Line<T> {
    v: u8,
    #[serde(serialize_with = "milliseconds")]
    pub time: Timestamp,
    run: String,
    #[serde(flatten)]
    pub body: T,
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
        }
    }
}

/// The fields of a [`Record`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Refused {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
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

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A name as text, and its exact bytes where the text loses some.
fn encode(name: &OsStr) -> (String, Option<String>) {
    let exact = name.to_str().is_none().then(|| BASE64_STANDARD.encode(name.as_encoded_bytes()));
    (name.to_string_lossy().into_owned(), exact)
}
