//! A scratch home and project, and ways to run things in them that never hang.

mod process;
mod terminal;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, fs, thread};

use serde_json::Value;
use tempfile::TempDir;

pub use process::{Ran, Run, Running, Shell};
pub use terminal::Terminal;

/// The binary under test.
pub const VFSBOX: &str = env!("CARGO_BIN_EXE_vfsbox");

/// How long anything may take before it counts as hung. Generous, since machines are shared.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A user who has never run vfsbox: an empty home, and an empty project at `~/project`.
///
/// Paths given to its methods start at the project, or at the home with `~/`.
pub struct Scratch {
    /// Holds the home, and is granted by nothing.
    pub root: PathBuf,
    /// `$HOME`.
    pub home: PathBuf,
    /// The working directory of every command.
    pub project: PathBuf,
    env: Vec<(OsString, OsString)>,
    _dir: TempDir,
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Scratch {
    /// A new one outside `/tmp`, which the sandbox treats specially.
    pub fn new() -> Self {
        Self::under(if cfg!(unix) { "/var/tmp".into() } else { env::temp_dir() })
    }

    /// A new one in `parent`.
    pub fn under(parent: impl AsRef<Path>) -> Self {
        let dir = tempfile::Builder::new().prefix("vfsbox-").tempdir_in(parent).unwrap();
        // Windows would give the `\\?\` spelling, which no user types.
        let root = if cfg!(unix) { dir.path().canonicalize().unwrap() } else { dir.path().into() };
        let home = root.join("home");
        let project = home.join("project");
        fs::create_dir_all(&project).unwrap();
        let scratch = Self { root, home: home.clone(), project, env: Vec::new(), _dir: dir };
        let scratch = scratch.env("HOME", &home).env("LANG", "C.UTF-8");
        if cfg!(unix) {
            scratch.env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin")
        } else {
            scratch.env("USERPROFILE", &home).inherit(&["PATH", "PATHEXT", "SystemRoot"])
        }
    }

    /// Sets a variable for every later command.
    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Passes on those of these variables that the test itself has.
    #[must_use]
    pub fn inherit(mut self, names: &[&str]) -> Self {
        self.env.extend(names.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))));
        self
    }

    /// Uses the toolchains of whoever runs the tests, not only the system's programs.
    #[must_use]
    pub fn with_toolchains(self) -> Self {
        let rustup = env::home_dir().unwrap().join(".rustup");
        self.env("RUSTUP_HOME", rustup).inherit(&["PATH", "RUSTUP_HOME", "PYENV_ROOT"])
    }

    /// The absolute form of `path`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match path.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.project.join(path),
        }
        .components()
        .collect()
    }

    /// The absolute form of `path`, for an argument or a script.
    pub fn abs(&self, path: impl AsRef<Path>) -> String {
        self.path(path).into_os_string().into_string().unwrap()
    }

    /// Creates a folder and its parents.
    pub fn mkdir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(&path).unwrap();
        path
    }

    /// Writes a file, creating its parents.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        fs::write(&path, content).unwrap();
        path
    }

    /// A file's text, as the host has it.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Whether the host has this name, be it a dangling link.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// Writes the user's settings file.
    pub fn settings(&self, json: impl fmt::Display) -> PathBuf {
        self.write("~/.config/vfsbox/settings.json", json.to_string())
    }

    /// Makes the project a git repository whose first commit has the files written so far.
    pub fn git_init(&self) {
        let identity = "[user]\nname = Tester\nemail = tester@example.com\n";
        self.write("~/.gitconfig", format!("{identity}[init]\ndefaultBranch = main\n"));
        for args in [&["init"][..], &["add", "."], &["commit", "--allow-empty", "-m", "first"]] {
            self.command("git").args(args).run().ok();
        }
    }

    /// `program`, unconfined, in the project and with only this user's variables.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.iter().cloned()).current_dir(&self.project);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `vfsbox ARGS`.
    pub fn vfsbox(&self, args: &[&str]) -> Command {
        let mut command = self.command(VFSBOX);
        command.args(args);
        command
    }

    /// `vfsbox run FLAGS -- COMMAND`.
    pub fn sandboxed(&self, flags: &[&str], command: &[&str]) -> Command {
        self.vfsbox(&[&["run"], flags, &["--"], command].concat())
    }

    /// Runs a `bash -e` script in the sandbox.
    #[track_caller]
    pub fn inside(&self, flags: &[&str], script: &str) -> Ran {
        self.sandboxed(flags, &["bash", "-ec", script]).run()
    }

    /// Runs a `bash -e` script on the host. `$VFSBOX` names the binary.
    #[track_caller]
    pub fn outside(&self, script: &str) -> Ran {
        self.command("bash").args(["-ec", script]).env("VFSBOX", VFSBOX).run()
    }

    /// Starts a sandboxed shell that stays up while the test changes things around it.
    #[track_caller]
    pub fn shell(&self, flags: &[&str]) -> Shell {
        Shell::start(&mut self.sandboxed(flags, &["bash"]))
    }

    /// The records of the latest run.
    #[track_caller]
    pub fn denials(&self) -> Vec<Value> {
        self.vfsbox(&["log", "--last", "--json"]).run().ok().json_lines()
    }

    /// The latest run's first record for `path`, which must exist.
    #[track_caller]
    pub fn denial(&self, path: impl AsRef<Path>) -> Value {
        let (path, records) = (self.abs(path), self.denials());
        let found = records.iter().find(|record| record["path"] == path);
        found.unwrap_or_else(|| panic!("no record for {path} in {records:#?}")).clone()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // A test that has failed already must not abort here.
        let _ = self.vfsbox(&["stop", "--all"]).current_dir(&self.root).output();
    }
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE / 4, "waited in vain until {what}");
        thread::sleep((start.elapsed() / 4).min(Duration::from_millis(50)));
    }
}

/// The size of a long test: `quick`, or `full` when `VFSBOX_TEST_FULL` is set.
pub fn scale(quick: usize, full: usize) -> usize {
    if env::var_os("VFSBOX_TEST_FULL").is_some() { full } else { quick }
}
