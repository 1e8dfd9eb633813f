//! Sessions. Each owns a private `/tmp`, grants given for it, and a switch.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Result;
use crate::dirs::{Dirs, create_private};
use crate::error::Context;
use crate::text::{raw_path, show};

const DAY: Duration = Duration::from_hours(24);
/// How long an unused session is kept.
const LIFETIME: Duration = Duration::from_hours(7 * 24);
/// How long the switch holds.
const SWITCH_LIFETIME: Duration = Duration::from_hours(12);

/// Live runs share a lock on this file, and its time of change is the session's last use.
const LOCK: &str = "lock";
const STATE: &str = "state.json";
/// The format of that file. A session in use outlives a release, so later ones must read this one.
const FORMAT: u32 = 1;

/// One session. Naming it creates nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    /// Its name; without one it is the workspace's.
    pub name: Option<String>,
    #[serde(with = "raw_path")]
    dir: PathBuf,
}

/// What the user has decided for a session.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// Paths granted for this session.
    pub grants: Vec<Grant>,
    switch: Option<(bool, SystemTime)>,
}

/// [`State`] on disk. With `()` for it, this reads the version of any format.
#[derive(Serialize, Deserialize)]
struct Stored<T> {
    v: u32,
    #[serde(flatten)]
    state: T,
}

/// A grant that lasts as long as its session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// Absolute, with links resolved, and never a pattern.
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    /// Whether it may be changed too.
    pub writable: bool,
}

impl State {
    fn parse(content: &[u8]) -> io::Result<Self> {
        match serde_json::from_slice::<Stored<()>>(content)?.v {
            FORMAT => Ok(serde_json::from_slice::<Stored<Self>>(content)?.state),
            _ => Err(io::Error::other("another release of vfsbox wrote it; upgrade, or remove it")),
        }
    }

    /// Whether the sandbox was switched on or off for the session, unless that has lapsed.
    pub fn switch(&self) -> Option<bool> {
        let (on, since) = self.switch?;
        since.elapsed().is_ok_and(|age| age < SWITCH_LIFETIME).then_some(on)
    }
}

/// Keeps a session from being cleared.
#[derive(Debug)]
pub struct SessionHold(File);

impl Drop for SessionHold {
    fn drop(&mut self) {
        // At worst, the session's week counts from the start of this run.
        let _ = self.0.set_modified(SystemTime::now());
    }
}

impl Session {
    /// The session called `name`, or else the workspace's.
    pub fn new(dirs: &Dirs, name: Option<String>, workspace: &Path) -> Self {
        let key = match &name {
            Some(name) => folder_name(name, &[b"name:", name.as_bytes()].concat()),
            None => {
                let label = workspace.file_name().unwrap_or_default().to_string_lossy();
                folder_name(&label, workspace.as_os_str().as_encoded_bytes())
            }
        };
        Self { name, dir: dirs.state.join("sessions").join(key) }
    }

    /// The folder that serves as `/tmp` for the session's commands, or for one of its servers.
    pub fn tmp(&self, server: Option<&str>) -> PathBuf {
        match server {
            Some(name) => self.dir.join(format!("tmp-{}", folder_name(name, name.as_bytes()))),
            None => self.dir.join("tmp"),
        }
    }

    /// Its grants and its switch.
    pub fn state(&self) -> Result<State> {
        let file = self.dir.join(STATE);
        let read = || match fs::read(&file) {
            Ok(_) if unused_lock(&self.dir).is_some() => Ok(State::default()),
            Ok(content) => State::parse(&content),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::default()),
            Err(error) => Err(error),
        };
        read().context(format_args!("cannot read the session's state in {}", show(&file)))
    }

    /// Grants a resolved path for as long as the session lasts.
    pub fn grant(&self, path: &Path, writable: bool) -> Result<()> {
        self.update(|state| {
            state.grants.retain(|grant| grant.path != path);
            state.grants.push(Grant { path: path.into(), writable });
        })
    }

    /// Switches the sandbox on or off for twelve hours; `None` leaves it to the settings again.
    pub fn set_switch(&self, on: Option<bool>) -> Result<()> {
        self.update(|state| state.switch = on.map(|on| (on, SystemTime::now())))
    }

    fn update(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        let _hold = self.hold(&self.dir)?;
        let failed = format!("cannot save the session in {}", show(&self.dir));
        let editing = open(&self.dir.join("edit")).context(&failed)?;
        editing.lock().context(&failed)?;
        let mut state = self.state()?;
        change(&mut state);
        let mut file = tempfile::NamedTempFile::new_in(&self.dir).context(&failed)?;
        let content = serde_json::to_vec(&Stored { v: FORMAT, state }).context(&failed)?;
        file.write_all(&content).context(&failed)?;
        file.as_file().sync_all().context(&failed)?;
        file.persist(self.dir.join(STATE)).map(drop).context(&failed)
    }

    /// Marks the session as in use and makes its folder `dir`. A session's first use on any day
    /// also clears those that have gone unused.
    pub(crate) fn hold(&self, dir: &Path) -> Result<SessionHold> {
        let (path, now) = (self.dir.join(LOCK), SystemTime::now());
        let day = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH)
                .map_or(0, |age| age.as_secs() / DAY.as_secs())
        };
        let last_use = fs::metadata(&path).and_then(|lock| lock.modified());
        if !last_use.is_ok_and(|time| day(time) == day(now)) {
            // What cannot be cleared now is tried again tomorrow, and is no reason not to run.
            let _ = self.dir.parent().map(clear_unused);
        }
        create_private(dir)?;
        let lock = open(&path).and_then(|lock| {
            lock.set_modified(now)?;
            lock.lock_shared().map(|()| lock)
        });
        lock.map(SessionHold).context(format_args!("cannot lock {}", show(&path)))
    }
}

/// A name that a person can recognise, and that is safe and distinct whatever `identity` holds.
fn folder_name(label: &str, identity: &[u8]) -> String {
    let label: String = label.chars().filter(char::is_ascii_alphanumeric).take(24).collect();
    let digest = crate::text::hex(&Sha256::digest(identity)[..8]);
    format!("{}-{digest}", if label.is_empty() { "session" } else { &label })
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// The lock of the session in `dir`, taken, if it has gone unused and has no live run.
fn unused_lock(dir: &Path) -> Option<File> {
    let lock = File::open(dir.join(LOCK)).ok()?;
    let is_old = || Some(lock.metadata().ok()?.modified().ok()?.elapsed().ok()? > LIFETIME);
    (is_old()? && lock.try_lock().is_ok() && is_old()?).then_some(lock)
}

fn clear_unused(sessions: &Path) -> io::Result<()> {
    // One at a time, so that no run takes up a session that another has begun to clear.
    let clearing = open(&sessions.with_extension("lock"))?;
    clearing.lock()?;
    for dir in fs::read_dir(sessions)?.flatten().map(|entry| entry.path()) {
        if let Some(_lock) = unused_lock(&dir) {
            let _ = fs::remove_file(dir.join(STATE));
            let _ = remove_tree(&dir);
        }
    }
    Ok(())
}

/// Removes a tree that may hold read-only folders, as Go's module cache does. Follows no link.
fn remove_tree(root: &Path) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(dir) = pending.pop() {
        if fs::symlink_metadata(&dir).is_ok_and(|found| found.is_dir()) {
            let _ = crate::os::make_private(&dir);
            let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            pending.extend(folders.map(|entry| entry.path()));
        }
    }
    fs::remove_dir_all(root)
}
