//! What is timed, against whom, and the target for it.

use crate::fixture::{self, Fixture};
use crate::origin::ADDRESS;

/// One line of the results.
///
/// In its scripts `$OUT` names a folder of the contender's own, which is empty at each sample.
/// Every contender must print what the first one printed, in any order of lines.
pub struct Workload {
    pub name: String,
    pub fixture: Fixture,
    pub steps: Vec<Step>,
    /// Runs through the contender before each sample, untimed.
    pub prepare: &'static str,
    /// Runs on the host after each sample, and fails unless the work was done.
    pub check: &'static str,
    /// Contenders besides vfsbox.
    pub peers: Vec<&'static str>,
    /// The subcommand that is timed.
    pub subcommand: &'static [&'static str],
    /// More flags for it.
    pub flags: &'static [&'static str],
    /// How many of [`PATTERNS`] are denied.
    pub patterns: usize,
    /// How many copies of each step run at once.
    pub copies: usize,
    /// Each sample starts with no view kept.
    pub cold: bool,
    /// vfsbox's time is at most this many times that of `CONTENDER` or `WORKLOAD/CONTENDER`.
    pub targets: Vec<(f64, &'static str)>,
}

pub enum Step {
    /// A timed command line, and the folder of the project that it starts in.
    Run(&'static str, String),
    /// An untimed script on the host.
    Outside(String),
    /// A request, timed this many times over, to the MCP server that a line starts and that is kept.
    Ask { server: &'static str, request: &'static str, times: usize },
    /// A timed launch of a program through the library that the benchmark is built with.
    Spawn(&'static str),
}

pub const PATTERNS: [&str; 15] = [
    "**/.env",
    "**/*.key",
    "**/.env.*",
    "**/*.pem",
    "**/*.p12",
    "**/*.pfx",
    "**/*.jks",
    "**/*.kdbx",
    "**/*.tfstate",
    "**/id_rsa*",
    "**/id_ed25519*",
    "**/secrets.*",
    "**/credentials.json",
    "**/*.keystore",
    "**/.htpasswd",
];

pub const RUN: &[&str] = &["run", "--quiet"];
const SANDBOXES: &[&str] = &["bubblewrap", "mxc", "codex", "srt"];
/// Once started, the mount-based sandboxes cost the same, so bubblewrap stands for them.
const FILESYSTEMS: &[&str] = &["bubblewrap", "fuse-overlayfs", "bindfs"];

pub fn all() -> Vec<Workload> {
    let mut all = launches();
    for (size, tree) in [("10k", fixture::SMALL), ("100k", fixture::LARGE)] {
        let read = |name, line, target| {
            let peers = if size == "10k" { FILESYSTEMS } else { &FILESYSTEMS[..2] };
            work(&format!("{name}-{size}"), tree, line).against(peers).target(target, "native")
        };
        all.push(read("git-status", "git status --porcelain", 1.25));
        all.push(read("find", "find src -type f", 1.25));
        all.push(read("rg", "rg -l needle src", 2.5).target(0.5, "fuse-overlayfs"));
    }
    all.extend(files());
    all.extend(builds());
    all.extend(network());
    all.extend(agents());
    all.push(agents_hour());
    all.extend(untuned());
    all
}

fn launches() -> Vec<Workload> {
    let launch = |name, tree| work(name, tree, "/bin/true");
    let cold = |workload| Workload { flags: &["--no-keep"], ..workload };
    vec![
        launch("launch", fixture::SMALL)
            .against(SANDBOXES)
            .target(0.9, "bubblewrap")
            .target(0.5, "mxc"),
        Workload { patterns: 15, ..launch("launch-300k", fixture::HUGE) }
            .against(SANDBOXES)
            .target(0.9, "bubblewrap"),
        cold(launch("launch-cold", fixture::SMALL))
            .against(&["bubblewrap"])
            .target(3.0, "bubblewrap"),
        cold(work("cold-git-status", fixture::SMALL, "git status --porcelain"))
            .against(&["bubblewrap"]),
    ]
}

fn files() -> Vec<Workload> {
    let opens = |name, file| {
        let script = format!(
            "import os\nrefused = 0\nfor _ in range(100_000):\n \
             try: os.close(os.open('{file}', os.O_RDONLY))\n except PermissionError: refused += 1\n\
             assert refused == ('{file}' == '.env') * 100_000"
        );
        work(name, fixture::SMALL, &format!("python3 -c \"{script}\""))
    };
    vec![
        work("unpack", fixture::ARCHIVE, "tar xf src.tar -C $OUT")
            .check("test $(find $OUT -name '*.txt' | wc -l) = 10000")
            .against(FILESYSTEMS)
            .target(3.0, "native")
            .target(0.5, "fuse-overlayfs")
            .target(0.5, "bindfs"),
        work("delete", fixture::ARCHIVE, "rm -r $OUT/src")
            .prepare("tar xf src.tar -C $OUT")
            .check("test ! -e $OUT/src")
            .against(FILESYSTEMS)
            .target(2.2, "native")
            .target(0.5, "fuse-overlayfs")
            .target(0.5, "bindfs"),
        work(
            "read-1g",
            fixture::GIBIBYTE,
            "dd if=big of=/dev/null bs=1M count=1024 iflag=fullblock",
        )
        .against(FILESYSTEMS)
        .target(1.2, "native"),
        work("write-1g", fixture::EMPTY, "dd if=/dev/zero of=$OUT/big bs=1M count=1024")
            .check("test $(stat -c %s $OUT/big) = 1073741824")
            .against(&FILESYSTEMS[..2])
            .target(2.0, "native"),
        opens("opens-allowed", "src/new.txt"),
        Workload { peers: Vec::new(), ..opens("opens-refused", ".env") }
            .target(3.0, "opens-allowed/vfsbox"),
    ]
}

fn builds() -> Vec<Workload> {
    let pip = "python3 -m venv $OUT && $OUT/bin/pip install -q --no-index *.whl";
    vec![
        work("cargo-build", fixture::CRATE, "cargo build -q --offline --target-dir $OUT")
            .check("$OUT/debug/hello")
            .target(1.05, "native"),
        work("make", fixture::C_PROJECT, "make -s -j2").check("$OUT/app").target(1.05, "native"),
        work("npm-ci", fixture::PACKAGES, "cd $OUT && npm ci --offline --no-audit --silent")
            .prepare("cp .npmrc package*.json $OUT")
            .check("$OUT/node_modules/.bin/tsc --version")
            .target(1.1, "native"),
        work("pip-install", fixture::WHEELS, pip)
            .check("$OUT/bin/python -c 'import flask, requests, rich'")
            .target(1.1, "native"),
    ]
}

fn network() -> [Workload; 3] {
    let restricted = |workload| Workload { flags: &["--allow-host", ADDRESS], ..workload };
    // The aim is no ratio, as loopback outruns any network: 1 GB/s, which is 1,074 ms, is enough.
    let download = |name, how| {
        let line = format!("curl -fsS {how} -o /dev/null -w '%{{size_download}}' {ADDRESS}");
        restricted(work(name, fixture::EMPTY, &line))
    };
    [
        // An open launch has a budget of 3 ms, and restricting it may add as much again.
        restricted(work("launch-proxy", fixture::SMALL, "/bin/true")).target(2.0, "launch/vfsbox"),
        // A tunnel is what carries HTTPS, here without the cost of the cipher at either end.
        download("proxy-tunnel-1g", "--proxytunnel"),
        download("proxy-http-1g", ""),
    ]
}

fn agents() -> [Workload; 3] {
    // It does next to nothing, so whatever vfsbox adds shows in full.
    const SERVER: &str = "python3 -c \"import json, sys\nfor line in sys.stdin:\n id = json.loads(line).get('id')\n \
        if id: print(json.dumps({'id': id, 'result': {}}), flush=True)\"";
    const SHELL: &str =
        r#""method":"tools/call","params":{"name":"shell","arguments":{"command":"true"}}"#;
    let of = |name, subcommand, step| Workload {
        subcommand,
        steps: vec![step],
        ..work(name, fixture::SMALL, "")
    };
    // A launch has a budget of 3 ms, and a call may take as much again.
    let alone = |workload| Workload { peers: Vec::new(), ..workload }.target(2.0, "launch/vfsbox");
    [
        of(
            "mcp-500-pings",
            &["mcp"],
            Step::Ask { server: SERVER, request: r#""method":"ping""#, times: 500 },
        )
        .target(1.05, "native"),
        alone(of("tools-shell", &["tools"], Step::Ask { server: "", request: SHELL, times: 1 })),
        alone(of("library-launch", RUN, Step::Spawn("/bin/true"))),
    ]
}

/// Two hundred commands in the proportions that agents use, with an editor at work outside.
fn agents_hour() -> Workload {
    const COMMANDS: [(&str, &str); 20] = [
        (".", "git status --short"),
        (".", "ls src"),
        (".", "cat Cargo.toml"),
        (".", "rg -n 'fn new' src"),
        ("src", "sed -n 1,80p lib.rs"),
        ("src", "ls policy"),
        ("src", "cat policy/mod.rs"),
        (".", "rg -l Result src platform"),
        (".", "git log --oneline -5"),
        (".", "git diff"),
        ("platform/linux", "cat src/lib.rs"),
        ("platform/linux", "rg -c . src"),
        (".", "sed -n 20,60p src/dirs.rs"),
        (".", "find src -name '*.rs' | xargs wc -l"),
        (".", "python3 -c \"print(len(open('Cargo.lock').readlines()))\""),
        ("src", "git diff --stat"),
        (".", "sed -i s/edit/fix/ src/lib.rs"),
        (".", "tail -n 20 src/lib.rs"),
        ("tests", "ls blackbox"),
        (".", "python3 -m unittest discover -qs tests"),
    ];
    let mut steps = vec![Step::Outside("git checkout -q .".into())];
    for (i, (dir, line)) in COMMANDS.iter().cycle().take(200).enumerate() {
        if i % 10 == 0 {
            steps.push(Step::Outside(format!("echo '// edit {i}' >> src/lib.rs")));
        }
        steps.push(Step::Run(dir, (*line).into()));
    }
    Workload { steps, cold: true, ..work("agents-hour", fixture::SELF, "") }
        .against(SANDBOXES)
        .target(0.5, "codex")
        .target(0.2, "srt")
}

/// Shapes that nothing was tuned for.
fn untuned() -> Vec<Workload> {
    let random_writes = "python3 -c \"import os, random\nrandom.seed(1)\n\
        fd = os.open('$OUT/db', os.O_RDWR | os.O_CREAT)\n\
        for _ in range(20_000): os.pwrite(fd, b'x' * 4096, 4096 * random.randrange(16_384))\n\
        print(os.fstat(fd).st_size)\"";
    let untuned = [
        work("flat-folder", fixture::FLAT, "find src -size 0"),
        work("deep-tree", fixture::DEEP, "find src -type f | xargs cat"),
        work("pnpm-links", fixture::LINKED, "rg -lL needle node_modules"),
        work("random-writes", fixture::EMPTY, random_writes),
        Workload { copies: 16, ..work("16-at-once", fixture::SMALL, "rg -l needle src/d1 src/d2") },
    ];
    untuned.into_iter().map(|workload| workload.against(&FILESYSTEMS[..2])).collect()
}

/// A command line that is timed natively and in vfsbox.
fn work(name: &str, fixture: Fixture, line: &str) -> Workload {
    Workload {
        name: name.into(),
        fixture,
        steps: vec![Step::Run(".", line.into())],
        prepare: "",
        check: "",
        peers: vec!["native"],
        subcommand: RUN,
        flags: &[],
        patterns: 2,
        copies: 1,
        cold: false,
        targets: Vec::new(),
    }
}

impl Workload {
    fn prepare(self, prepare: &'static str) -> Self {
        Self { prepare, ..self }
    }

    fn check(self, check: &'static str) -> Self {
        Self { check, ..self }
    }

    fn against(mut self, peers: &[&'static str]) -> Self {
        self.peers.extend(peers);
        self
    }

    fn target(mut self, at_most: f64, of: &'static str) -> Self {
        self.targets.push((at_most, of));
        self
    }
}

/// The list for `--help`.
pub fn help() -> String {
    let names: Vec<_> = all().into_iter().map(|workload| workload.name).collect();
    let lines: Vec<_> = names.chunks(6).map(|chunk| chunk.join(" ")).collect();
    format!("Workloads:\n  {}", lines.join("\n  "))
}
