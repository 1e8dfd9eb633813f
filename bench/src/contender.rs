//! The ways to run a command that are compared, each set up to do the same job: the project and
//! the caches are writable, and the sandboxes deny the same secrets as far as they can.

use std::cell::{RefCell, RefMut};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::json;

use crate::Result;
use crate::client::Client;
use crate::host::{self, CACHES, Host};
use crate::workloads::{PATTERNS, RUN, Workload};

pub const NAMES: [&str; 8] =
    ["native", "vfsbox", "bubblewrap", "mxc", "codex", "srt", "fuse-overlayfs", "bindfs"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Native,
    Vfsbox,
    Bubblewrap,
    Mxc,
    Codex,
    Srt,
    Overlay,
    Bindfs,
}

pub struct Contender {
    pub name: String,
    kind: Kind,
    program: PathBuf,
}

impl Contender {
    /// All of them, installed or not, with one vfsbox for each of `builds`.
    pub fn all(host: &Host, builds: &[PathBuf]) -> Result<Vec<Self>> {
        let new = |kind, program| Self { name: NAMES[kind as usize].into(), kind, program };
        let system = |program| Path::new("/usr/bin").join(program);
        let npm = |file: String| host.downloads.join("peers/node_modules").join(file);
        let cpu = env::consts::ARCH;
        let arch = if cpu == "x86_64" { "x64" } else { "arm64" };
        let codex = format!("@openai/codex-linux-{arch}/vendor/{cpu}-unknown-linux-musl/bin/codex");

        let mut all = vec![new(Kind::Native, system("env"))];
        for (i, build) in builds.iter().enumerate() {
            let program = build.canonicalize().map_err(|e| format!("{}: {e}", build.display()))?;
            let name = if i == 0 { "vfsbox".into() } else { format!("vfsbox-{}", i + 1) };
            all.push(Self { name, kind: Kind::Vfsbox, program });
        }
        all.extend([
            new(Kind::Bubblewrap, system("bwrap")),
            new(Kind::Mxc, npm(format!("@microsoft/mxc-sdk/bin/{arch}/lxc-exec"))),
            new(Kind::Codex, npm(codex)),
            new(Kind::Srt, npm(".bin/srt".into())),
            new(Kind::Overlay, system("fuse-overlayfs")),
            new(Kind::Bindfs, system("bindfs")),
        ]);
        Ok(all)
    }

    /// Its name, which for every build of vfsbox is the same.
    pub fn family(&self) -> String {
        NAMES[self.kind as usize].into()
    }

    pub fn takes_part(&self, workload: &Workload) -> bool {
        self.kind == Kind::Vfsbox || workload.peers.contains(&&*self.name)
    }

    pub fn is_installed(&self) -> bool {
        self.program.exists()
    }
}

/// A contender, set up for one workload.
pub struct Entrant<'a> {
    contender: &'a Contender,
    host: &'a Host,
    workload: &'a Workload,
    project: &'a Path,
    /// Its settings, or its mount point.
    own: PathBuf,
    /// A FUSE peer's daemon, in namespaces of its own.
    daemon: Option<Child>,
    client: RefCell<Option<Client>>,
}

impl<'a> Entrant<'a> {
    pub fn new(
        contender: &'a Contender, host: &'a Host, workload: &'a Workload, project: &'a Path,
    ) -> Result<Self> {
        let own = host.work.join("contenders").join(&contender.name);
        fs::create_dir_all(&own)?;
        let mut entrant =
            Self { contender, host, workload, project, own, daemon: None, client: None.into() };
        let (denied, writable) = (entrant.denied(), entrant.writable());
        match contender.kind {
            Kind::Codex => {
                let table = "permissions.bench.filesystem";
                let mut toml = format!(
                    "default_permissions = 'bench'\ncheck_for_update_on_startup = false\n\
                     analytics.enabled = false\n[{table}]\n':root' = 'read'\n'/tmp' = 'write'\n"
                );
                toml.extend(writable.iter().map(|path| format!("'{path}' = 'write'\n")));
                toml += &format!("[{table}.':workspace_roots']\n");
                toml.extend(denied.iter().map(|pattern| format!("'{pattern}' = 'deny'\n")));
                fs::write(entrant.own.join("config.toml"), toml)?;
            }
            Kind::Srt => {
                let settings = json!({
                    "network": {"allowedDomains": [], "deniedDomains": []},
                    "filesystem": {"denyRead": denied, "allowWrite": writable, "denyWrite": []},
                });
                fs::write(entrant.own.join("settings.json"), settings.to_string())?;
            }
            Kind::Overlay | Kind::Bindfs => entrant.mount()?,
            Kind::Native | Kind::Vfsbox | Kind::Bubblewrap | Kind::Mxc => {}
        }
        if !matches!(contender.kind, Kind::Native | Kind::Overlay | Kind::Bindfs) {
            let probe = "if grep -qs secret .env; then echo leaked; else echo refused; fi";
            if entrant.run(probe)? != "refused\n" {
                return Err("the denied file can be read".into());
            }
        }
        Ok(entrant)
    }

    /// The value of `$OUT`. No two share one, so none finds its cache changed behind its back.
    pub fn out(&self) -> String {
        format!("out-{}", self.contender.name)
    }

    /// What runs `line` in the project's folder `dir`. Only a line that needs a shell gets one.
    pub fn command(&self, dir: &str, line: &str) -> Result<Command> {
        self.command_by(RUN, dir, line)
    }

    fn command_by(&self, subcommand: &[&str], dir: &str, line: &str) -> Result<Command> {
        let line = line.replace("$OUT", &self.out());
        let words = match shlex::split(&line) {
            Some(words) if !line.contains(['|', '&', ';', '*', '$']) => words,
            _ => vec!["sh".into(), "-c".into(), line.clone()],
        };
        let cwd: PathBuf = self.project.join(dir).components().collect();
        let (program, rest) = match (self.contender.kind, &self.daemon) {
            (Kind::Native, _) => (Path::new(&words[0]), &words[1..]),
            (_, Some(_)) => (Path::new("/usr/bin/nsenter"), &words[..]),
            (_, None) => (&*self.contender.program, &words[..]),
        };
        let mut command = self.host.command(program, &cwd);
        command.env("OUT", self.out());
        let secret = self.project.join(".env");
        match self.contender.kind {
            Kind::Native => command.args(rest),
            Kind::Vfsbox => {
                command.args(subcommand).args(self.workload.flags);
                command.args(self.denied().iter().flat_map(|pattern| ["--deny", pattern]));
                command.arg("--").args(rest)
            }
            // Neither this nor MXC has patterns, so both are told the one file that matches.
            Kind::Bubblewrap => {
                command.args(["--unshare-pid", "--unshare-ipc", "--die-with-parent"]);
                command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]);
                command.args(["--tmpfs", "/tmp", "--bind"]).args([self.project, self.project]);
                command.args(["--ro-bind", "/dev/null"]).arg(secret).arg("--").args(rest)
            }
            Kind::Mxc => {
                let env = command.get_envs().filter_map(|(name, value)| {
                    Some(format!("{}={}", name.display(), value?.display()))
                });
                let config = json!({
                    "version": "0.8.0-alpha",
                    "containment": "bubblewrap",
                    "process": {"commandLine": line, "cwd": cwd, "env": env.collect::<Vec<_>>()},
                    "filesystem": {"readwritePaths": self.writable(), "deniedPaths": [secret]},
                    "network": {"defaultPolicy": "allow", "allowLocalNetwork": true},
                });
                let file = self.own.join("config.json");
                fs::write(&file, config.to_string())?;
                command.arg("--config").arg(file)
            }
            Kind::Codex => command.env("CODEX_HOME", &self.own).args(["sandbox", "--"]).args(rest),
            Kind::Srt => {
                command.arg("--settings").arg(self.own.join("settings.json")).args(["-c", &line])
            }
            Kind::Overlay | Kind::Bindfs => {
                let daemon = self.daemon.as_ref().ok_or("not mounted")?.id().to_string();
                command.args(["--user", "--mount", "--preserve-credentials", "--target", &daemon]);
                command.args(["env", "-C"]).arg(self.own.join("mount").join(dir)).args(rest)
            }
        };
        Ok(command)
    }

    /// Runs `line` at the project's root, and gives its output.
    pub fn run(&self, line: &str) -> Result<String> {
        host::stdout(line, self.command(".", line)?.output()?)
    }

    /// The client of the server that `line` starts.
    pub fn client(&self, line: &str) -> Result<RefMut<'_, Client>> {
        let client = match self.client.take() {
            Some(client) => client,
            None => Client::start(self.command_by(self.workload.subcommand, ".", line)?)?,
        };
        Ok(RefMut::map(self.client.borrow_mut(), |kept| kept.insert(client)))
    }

    /// The library's sandbox, with the policy that the other workloads have.
    pub fn sandbox(&self) -> Result<vfsbox::Sandbox> {
        let command = self.host.command(&self.contender.program, self.project);
        let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let builder = vfsbox::Sandbox::builder().environment(variables).cwd(self.project);
        let builder = builder.binary(&self.contender.program);
        Ok(self.denied().iter().fold(builder, vfsbox::Builder::deny).build()?)
    }

    /// Drops what it keeps between commands.
    pub fn cool(&self) -> Result<()> {
        if self.contender.kind == Kind::Vfsbox {
            let mut stop = self.host.command(&self.contender.program, self.project);
            host::stdout("vfsbox stop", stop.args(["stop", "--all"]).output()?)?;
        }
        Ok(())
    }

    fn denied(&self) -> &'static [&'static str] {
        &PATTERNS[..self.workload.patterns]
    }

    fn writable(&self) -> Vec<String> {
        let paths = CACHES.map(|cache| self.host.home.join(cache));
        [self.project.into()].iter().chain(&paths).map(|path| path.display().to_string()).collect()
    }

    fn mount(&mut self) -> Result<()> {
        self.host.sh(&self.own, "mkdir -p mount lower work")?;
        let mount = self.own.join("mount");
        let mut command = self.host.command("unshare", &self.own);
        command.args(["--map-current-user", "--mount", "--keep-caps"]);
        command.arg(&self.contender.program).arg("-f");
        if self.contender.kind == Kind::Bindfs {
            command.arg("--no-allow-other").arg(self.project);
        } else {
            let layers = format!("lowerdir=lower,workdir=work,upperdir={}", self.project.display());
            command.args(["-o", &layers]);
        }
        let daemon = command.arg(&mount).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let table = format!("/proc/{}/mounts", self.daemon.insert(daemon).id());
        for _ in 0..500 {
            if fs::read_to_string(&table)?.contains(&*mount.to_string_lossy()) {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(10));
        }
        Err("it did not mount".into())
    }
}

impl Drop for Entrant<'_> {
    fn drop(&mut self) {
        self.client.take();
        let _ = self.cool();
        if let Some(daemon) = &mut self.daemon {
            let _ = daemon.kill();
            let _ = daemon.wait();
        }
        let _ = fs::remove_dir_all(self.project.join(self.out()));
    }
}
