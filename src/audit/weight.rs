//! Telling the refusals that matter from the probes that programs make as a habit.

use std::path::Path;

use super::{Denial, Op, Record};
use crate::policy::{Access, Reason, Source};

pub(crate) const SHELLS: &[&str] = &["sh", "ash", "bash", "dash", "fish", "ksh", "zsh"];
/// What a shell reads when it starts, wherever the home is.
#[rustfmt::skip]
const START_UP: &[&str] = &[
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
    ".bash_completion", ".inputrc", ".kshrc", ".zshenv", ".zshrc", ".zprofile", ".zlogin",
    ".zlogout", "fish", ".hushlogin", ".sudo_as_admin_successful",
];
/// How the names start of programs that keep a history, and of its files.
#[rustfmt::skip]
const HISTORIES: &[(&str, &str)] = &[
    ("bash", ".bash_history"), ("zsh", ".zsh_history"), ("py", ".python_history"),
    ("node", ".node_repl_history"), ("irb", ".irb_history"), ("sqlite", ".sqlite_history"),
    ("psql", ".psql_history"), ("mysql", ".mysql_history"), ("wget", ".wget-hsts"),
    ("vi", ".viminf"), ("editor", ".viminf"), ("less", ".lesshs"), ("less", "lesshs"),
    ("pager", ".lesshs"), ("pager", "lesshs"),
];
/// What tools look for in every folder above the one they work in.
#[rustfmt::skip]
const MARKERS: &[&str] = &[
    ".git", ".hg", ".jj", ".gitignore", ".ignore", ".rgignore", ".editorconfig", "package.json",
    "node_modules", "tsconfig.json", "Cargo.toml", "go.mod", "go.work", "pyproject.toml",
    "setup.cfg", "setup.py", "tox.ini", "pytest.ini", "conftest.py",
];

/// The sockets of name services.
#[rustfmt::skip]
const SERVICES: &[&str] = &[
    "/run/nscd", "/var/run/nscd", "/run/systemd/userdb", "/run/systemd/resolve/io.systemd.Resolve",
    "/run/avahi-daemon", "/var/run/avahi-daemon", "/var/lib/sss",
];

/// How much a refusal is likely to matter, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// A write, a connection or a denied path: worth a word even if the command succeeded.
    Serious,
    /// A read that may be why a command failed.
    Ordinary,
    /// Something that a program tries by habit, and does without.
    Probe,
    /// A service that the C library asks on every program's behalf, before it reads `/etc`, or a
    /// tool's hook that is hidden so that the tool works.
    Background,
}

impl Denial {
    /// How much this is likely to matter to a command that started in `cwd`.
    pub fn weight(&self, cwd: &Path) -> Weight {
        let is_service = SERVICES.iter().any(|service| Path::new(&self.path).starts_with(service));
        match (self.access, self.reason) {
            (Access::Read, Reason::NotGranted) if is_service => Weight::Background,
            (Access::Read, Reason::Protected) if self.source == Some(Source::DevTools) => {
                Weight::Background
            }
            // It only asked whether it might.
            _ if self.op == Op::Access => Weight::Ordinary,
            (_, Reason::NotGranted | Reason::ReadOnly) if self.is_probe(cwd) => Weight::Probe,
            (Access::Read, Reason::NotGranted | Reason::Redacted) => Weight::Ordinary,
            _ => Weight::Serious,
        }
    }

    /// Whether the sandbox's first process made it, looking for the command. That process is closed
    /// to inspection, so the path goes only as far as the first folder that is hidden.
    pub fn is_search_for_program(&self) -> bool {
        self.program == "init" && self.op == Op::Lookup
    }

    fn is_probe(&self, cwd: &Path) -> bool {
        let path = Path::new(&self.path);
        let is_among = |names: &[&str], path: &Path| {
            path.file_name().is_some_and(|name| names.iter().any(|known| name == *known))
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let by_shell = SHELLS.contains(&self.program.as_str());
        let is_history = (HISTORIES.iter())
            .any(|(program, file)| self.program.starts_with(program) && name.starts_with(file));
        let is_bytecode = path.iter().any(|name| name == "__pycache__");
        // Whatever draws text tries to bring it up to date.
        let is_font_cache = (path.ancestors())
            .any(|dir| dir.ends_with(".cache/fontconfig") || dir.ends_with(".fontconfig"));
        let is_above = |path: &Path| path.parent().is_some_and(|folder| cwd.starts_with(folder));
        is_history
            || is_font_cache
            || self.is_search_for_program()
            || is_bytecode && self.program.starts_with("py")
            || self.access == Access::Read
                && (path.ancestors()).any(|path| {
                    by_shell && is_among(START_UP, path)
                        || is_among(MARKERS, path) && is_above(path)
                })
    }
}

/// `records` with their weights, the weightiest first and otherwise in their own order.
pub fn by_weight<'a>(records: &'a [Record], cwd: &Path) -> Vec<(Weight, &'a Record)> {
    let mut weighed: Vec<_> =
        records.iter().map(|record| (record.denial.weight(cwd), record)).collect();
    weighed.sort_by_key(|(weight, _)| *weight);
    weighed
}
