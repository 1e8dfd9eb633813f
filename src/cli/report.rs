//! `run --report`: one JSON object for the program that called vfsbox.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use super::FAILED;
use crate::error::{Context, Error, Result};
use crate::launch::{Exit, Outcome};
use crate::resolve::{Resolved, canonical};
use crate::suggest::{self, Advice, Hint};
use crate::{os, text};

/// How long a named pipe's reader may take to arrive.
const PATIENCE: Duration = Duration::from_secs(3);

/// Where the report goes.
pub enum Report {
    /// A pipe or a descriptor, which is open from the start.
    Stream(File),
    /// A file, in a folder whose links were resolved before the command started. The command may
    /// be able to write there, so whatever has that name at the end is replaced and not followed.
    File(PathBuf),
}

impl Report {
    /// Fails now if the report could not be written later.
    pub fn prepare(path: &Path) -> Result<Self> {
        let prepare = || {
            let path = std::path::absolute(path)?;
            let is_special =
                path.symlink_metadata().is_ok_and(|found| !found.is_file() && !found.is_symlink());
            if is_special
                || path.parent().is_some_and(|folder| {
                    folder == "/dev"
                        || folder.ends_with("fd")
                            && (folder.starts_with("/dev") || folder.starts_with("/proc"))
                })
            {
                return open_stream(path).map(Self::Stream);
            }
            let folder = canonical(path.parent().unwrap_or(&path));
            if !os::is_writable(&folder) {
                return Err(io::Error::other("its folder is missing or read-only"));
            }
            Ok(Self::File(folder.join(path.file_name().unwrap_or_default())))
        };
        prepare().context(format_args!("cannot write the report {}", text::show(path)))
    }

    /// Reports a run, which vfsbox ends with `exit`.
    pub fn ended(self, resolved: &Resolved, outcome: &Outcome, exit: Exit) -> Result<()> {
        let refusal = |Hint { record, advice, .. }| {
            let mut json = json!(record.json(None));
            json["fix"] = match advice {
                Advice::Propose(grants) => {
                    grants.iter().map(|grant| grant.flag(&resolved.home)).collect()
                }
                _ => Value::Null,
            };
            json
        };
        let is_commands = exit == outcome.exit && matches!(exit, Exit::Code(_) | Exit::Signal(_));
        self.write(&json!({
            "v": 1,
            "run": outcome.run.to_string(),
            "status": exit.status(),
            "statusOf": if is_commands { "command" } else { "vfsbox" },
            "signal": if let Exit::Signal(signal) = exit { Some(signal) } else { None },
            "unconfined": !resolved.enabled,
            "refusals": suggest::hints(resolved, &outcome.refusals).into_iter().map(refusal).collect::<Value>(),
        }))
    }

    /// Reports that vfsbox itself failed.
    pub fn failed(self, error: &Error) -> Result<()> {
        self.write(&json!({
            "v": 1,
            "run": null,
            "status": FAILED,
            "statusOf": "vfsbox",
            "error": error.to_string(),
            "refusals": [],
        }))
    }

    fn write(self, report: &Value) -> Result<()> {
        let line = format!("{}\n", text::show_json(&report.to_string()));
        let write = || match self {
            Self::Stream(mut stream) => stream.write_all(line.as_bytes()),
            Self::File(path) => {
                let folder = path.parent().filter(|folder| canonical(folder) == *folder);
                let folder = folder.ok_or(io::Error::other("its folder was replaced by a link"))?;
                let mut file = tempfile::NamedTempFile::new_in(folder)?;
                file.write_all(line.as_bytes())?;
                Ok(file.persist(&path).map(drop)?)
            }
        };
        write().context("cannot write the report")
    }
}

/// Opening a named pipe waits for a reader, and one that an earlier command left will never have any.
fn open_stream(path: PathBuf) -> io::Result<File> {
    let (sender, opened) = mpsc::channel();
    let opener = std::thread::spawn(move || sender.send(File::options().append(true).open(path)));
    let file = opened.recv_timeout(PATIENCE).map_err(|_| {
        io::Error::other("it is a pipe that nothing reads; start its reader first, or remove it")
    })?;
    let _ = opener.join();
    file
}
