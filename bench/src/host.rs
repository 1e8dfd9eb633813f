//! The folders and the environment that every contender shares.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fmt};

use crate::Result;

/// Where the benchmark works. Only one runs there at a time.
pub struct Host {
    /// Holds the fixtures, which are kept between runs.
    pub work: PathBuf,
    /// What `bench/setup` fetched.
    pub downloads: PathBuf,
    /// `$HOME` for every command.
    pub home: PathBuf,
    env: Vec<(&'static str, OsString)>,
    _lock: File,
}

impl Host {
    pub fn enter() -> Result<Self> {
        let var = |name| env::var_os(name).ok_or(format!("{name} is not set; use bench/run"));
        let work = PathBuf::from(var("VFSBOX_BENCH_WORK")?);
        let downloads = PathBuf::from(var("VFSBOX_BENCH_DOWNLOADS")?);
        let lock = File::create(work.join("lock"))?;
        lock.lock()?;
        let home = work.join("home");
        for cache in CACHES {
            fs::create_dir_all(home.join(cache))?;
        }
        // The system's tools come first: a version manager's shim would be timed too.
        let mut path = OsString::from("/usr/local/bin:/usr/bin:/bin:");
        path.push(var("PATH")?);
        let rustup = env::home_dir().unwrap_or_default().join(".rustup");
        let env = vec![
            ("PATH", path),
            ("HOME", home.clone().into()),
            ("LANG", "C.UTF-8".into()),
            ("RUSTUP_HOME", env::var_os("RUSTUP_HOME").unwrap_or(rustup.into())),
            ("DOWNLOADS", downloads.clone().into()),
            ("REPO", var("VFSBOX_BENCH_REPO")?),
        ];
        Ok(Self { work, downloads, home, env, _lock: lock })
    }

    /// `program`, unconfined, in `dir`.
    pub fn command(&self, program: impl AsRef<OsStr>, dir: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.iter().cloned()).current_dir(dir);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a script, unconfined, in `dir`.
    pub fn sh(&self, dir: &Path, script: &str) -> Result<String> {
        stdout(script, self.command("sh", dir).args(["-ec", script]).output()?)
    }

    /// The machine, in a line.
    pub fn describe(&self) -> Result<String> {
        let script = r#"echo "$(nproc) cores,$(grep -m1 'model name' /proc/cpuinfo | cut -d: -f2)," \
            "$(uname -sr | cut -d- -f1), $(findmnt -no FSTYPE -T .)""#;
        Ok(self.sh(&self.work, script)?.trim().into())
    }
}

/// The folders of the home that builds write to.
pub const CACHES: [&str; 3] = [".cache", ".cargo", ".npm"];

/// The output of a command that must have succeeded.
pub fn stdout(what: impl fmt::Display, output: Output) -> Result<String> {
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let start: String = stderr.trim().chars().take(600).collect();
        return Err(format!("`{what}` ended with {}: {start}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}
