//! The log's files. Writers share nothing but the kernel's promise that appends do not interleave.

use std::fmt::{self, Display};
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::line::{Event, Line};
use super::{RunId, Start};
use crate::dirs::{self, Dirs};
use crate::error::{Context, Result};
use crate::text;

/// The number of files in a full log.
const SEGMENTS: usize = 8;
/// The size at which a file is set aside. The rest of 2 MiB is for appends already under way.
const SEGMENT_SIZE: u64 = (2 << 20) - (128 << 10);

/// Where records go besides the log's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    /// Send each to syslog, or to the journal in its place.
    pub syslog: bool,
}

/// The user's audit log. It holds no descriptor, so a long-lived writer follows rotations.
#[derive(Clone, Debug)]
pub struct Log {
    dir: PathBuf,
    options: Options,
}

impl Log {
    /// The log in `dirs`. Its files are made by the first record.
    pub fn open(dirs: &Dirs) -> Result<Self> {
        Ok(Self { dir: dirs.state.join("log"), options: Options::default() })
    }

    /// The same log, also writing where `options` say.
    pub fn with(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Records that a run begins. A run that cannot be recorded must not begin.
    pub fn start(&self, run: RunId, start: &Start) -> Result<()> {
        self.append(&Line::new(Timestamp::now(), run, Event::from(start)))
    }

    /// Records the status that a run ended with, as a shell would give it.
    pub fn end(&self, run: RunId, status: i32) -> Result<()> {
        self.append(&Line::new(Timestamp::now(), run, Event::End { status }))
    }

    pub(super) fn append(&self, line: &impl Serialize) -> Result<()> {
        let mut text = serde_json::to_vec(line).context("cannot encode a record")?;
        if self.options.syslog {
            #[cfg(unix)]
            syslog(&text);
        }
        text.push(b'\n');
        let path = self.segment(0);
        let file = match open_private(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                dirs::create_private(&self.dir)?;
                open_private(&path)
            }
            opened => opened,
        };
        let size = (file.and_then(|mut file| file.write_all(&text).and_then(|()| file.metadata())))
            .context(format_args!("cannot write the audit log {}", text::show(&path)))?
            .len();
        if size >= SEGMENT_SIZE {
            self.rotate().context(format_args!("cannot rotate {}", text::show(&path)))?;
        }
        Ok(())
    }

    /// The file of this age; 0 is the one being written.
    fn segment(&self, age: usize) -> PathBuf {
        self.dir.join(if age == 0 { "audit.jsonl".into() } else { format!("audit.{age}.jsonl") })
    }

    /// Opens every file, newest first. A rotation under way would hide one, so it is waited for.
    pub(super) fn files(&self) -> io::Result<Vec<File>> {
        let open = |path: PathBuf| match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened),
        };
        let lock = open(self.dir.join("lock")).transpose()?;
        lock.as_ref().map(File::lock_shared).transpose()?;
        (0..SEGMENTS).filter_map(|age| open(self.segment(age))).collect()
    }

    fn rotate(&self) -> io::Result<()> {
        let lock = open_private(&self.dir.join("lock"))?;
        // No writer waits: if the lock is taken, a later append finds the file full again.
        let is_full = || fs::metadata(self.segment(0)).is_ok_and(|now| now.len() >= SEGMENT_SIZE);
        if lock.try_lock().is_ok() && is_full() {
            for age in (1..SEGMENTS).rev() {
                match fs::rename(self.segment(age - 1), self.segment(age)) {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

/// Shows the log's folder.
impl Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::show(&self.dir).fmt(f)
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

/// Sends one line as `user.notice`. A daemon that is absent or stuck does not stop the command.
#[cfg(unix)]
fn syslog(line: &[u8]) {
    let address = if cfg!(target_os = "macos") { "/var/run/syslog" } else { "/dev/log" };
    let message = [format!("<13>vfsbox[{}]: ", std::process::id()).as_bytes(), line].concat();
    let _ = std::os::unix::net::UnixDatagram::unbound().and_then(|socket| {
        socket.set_write_timeout(Some(std::time::Duration::from_millis(20)))?;
        socket.send_to(&message, address)
    });
}
