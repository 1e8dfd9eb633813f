//! Tool directories, and what the programs in them need in order to run.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::caches::grant_inherited;
use super::disk::Kind;
use super::draft::Draft;
use crate::policy::{Effect, Source};

/// Variables that list folders.
const LISTS: &[&str] = &["PYTHONPATH", "GOPATH", "NODE_PATH", "LD_LIBRARY_PATH", "PSModulePath"];

/// Variables that name one installation.
#[rustfmt::skip]
const ROOTS: &[&str] = &[
    "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "GOROOT", "JAVA_HOME", "NVM_HOME", "NVM_SYMLINK",
    "DOTNET_ROOT", "VCINSTALLDIR", "VSINSTALLDIR", "VCPKG_ROOT", "ASDF_DIR",
];

/// Where version managers install: a variable, its default under the home, and the files that
/// choose a version from a folder above the project.
const MANAGERS: &[(&str, &str, &[&str])] = &[
    ("RUSTUP_HOME", ".rustup", &[]),
    ("PYENV_ROOT", ".pyenv", &[".python-version"]),
    ("RBENV_ROOT", ".rbenv", &[".ruby-version"]),
    ("NVM_DIR", ".nvm", &[]),
    ("FNM_DIR", ".local/share/fnm", &[]),
    ("FNM_DIR", ".fnm", &[]),
    ("VOLTA_HOME", ".volta", &[]),
    ("ASDF_DATA_DIR", ".asdf", &[".tool-versions", ".asdfrc"]),
    (
        "MISE_DATA_DIR",
        ".local/share/mise",
        &[".tool-versions", "mise.toml", ".config/mise/config.toml"],
    ),
    ("SDKMAN_DIR", ".sdkman", &[]),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[]),
    ("UV_TOOL_DIR", ".local/share/uv/tools", &[]),
    ("PIPX_HOME", ".local/share/pipx", &[]),
    ("PIPX_HOME", ".local/pipx", &[]),
];

/// What programs in a `bin` expect beside it.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "share"];

/// A folder with one of these holds one installation and nothing else: a virtual environment,
/// conda, Homebrew, Go, a JDK or Maven.
const MARKERS: &[&str] =
    &["pyvenv.cfg", "conda-meta", "Cellar", "go.env", "lib/jvm.cfg", "bin/m2.conf"];

/// The most entries of the user's own `bin` folders that are looked at for links.
const MAX_PROGRAMS: usize = 256;

pub(super) fn grant(draft: &mut Draft) {
    let host = draft.host;
    for (variable, default, version_files) in MANAGERS {
        let root = host.path_var(variable).unwrap_or_else(|| host.in_home(default));
        if tool(draft, &root).is_some() {
            grant_inherited(draft, version_files);
        }
    }
    let listed = LISTS.iter().flat_map(|name| host.list_var(name));
    let roots = ROOTS.iter().filter_map(|name| host.path_var(name));
    let cargo = host.path_var("CARGO_HOME").map(|dir| dir.join("bin"));
    let windows = host.path_var("LOCALAPPDATA").map(|dir| dir.join("Programs"));
    let installed = windows.iter().flat_map(|dir| host.disk.list(dir).map(|name| dir.join(name)));
    for dir in
        listed.chain(roots).chain(cargo).chain(installed).chain([host.home.join(".local/lib")])
    {
        tool(draft, &dir);
    }
    let own = [host.home.join(".local/bin"), host.home.join("bin")];
    let mut seen = foldhash::HashSet::default();
    for dir in host.list_var("PATH").chain([own[0].clone()]).filter(|dir| seen.insert(dir.clone()))
    {
        let Some(real) = tool(draft, &dir) else { continue };
        grant_installation(draft, &real);
        if own.contains(&dir) {
            grant_linked_programs(draft, &real);
        }
    }
    hide_rehash_hook(draft);
}

/// After each install pyenv rewrites its shims, and fails pip if it cannot. The host runs those
/// shims, so they stay read-only, and pyenv is kept from finding the hook.
fn hide_rehash_hook(draft: &mut Draft) {
    let host = draft.host;
    let root = host.path_var("PYENV_ROOT").unwrap_or_else(|| host.in_home(".pyenv"));
    let shims = host.disk.trace(&root.join("shims"));
    if shims.kind != Kind::Dir || draft.is_writable(&shims.real) {
        return;
    }
    // A package manager keeps pyenv's own files apart from its root.
    let mut programs = host.list_var("PATH").map(|dir| host.disk.trace(&dir.join("pyenv")));
    let program = programs.find(|program| program.kind == Kind::File);
    let installed = program.and_then(|program| Some(program.real.parent()?.parent()?.to_owned()));
    for dir in BTreeSet::from_iter(installed.into_iter().chain([root])) {
        // A refused file is still listed, so it takes the folder, unless that has other hooks.
        let hooks = host.disk.trace(&dir.join("pyenv.d/exec"));
        let is_rehash = |name: OsString| name.as_encoded_bytes().starts_with(b"pip-rehash");
        if hooks.kind == Kind::Dir && host.disk.list(&hooks.real).all(is_rehash) {
            draft.add(&hooks.real, Effect::Protect, Source::DevTools);
        }
    }
}

fn tool(draft: &mut Draft, path: &Path) -> Option<PathBuf> {
    draft.grant(path, Effect::Tool, Source::DevTools)
}

/// Grants what belongs with the programs in the resolved folder `dir`.
fn grant_installation(draft: &mut Draft, dir: &Path) {
    let host = draft.host;
    let Some(prefix) = dir.parent().filter(|prefix| !draft.is_shown(prefix)) else { return };
    let is_bin = ["bin", "sbin", "condabin"].iter().any(|name| dir.ends_with(name));
    // These two hold nothing but ways into their parent.
    if !is_bin && !dir.ends_with("shims") && !dir.ends_with("node_modules/.bin") {
        return;
    }
    // Every program keeps its data in `~/.local/share`, and `~/share` is the user's own.
    let data = host.disk.trace(&host.in_home(".local/share/")).real;
    let is_shared = host.is_too_wide(prefix) || data.starts_with(prefix);
    let is_marked =
        || MARKERS.iter().any(|name| host.disk.trace(&prefix.join(name)).kind != Kind::Missing);
    if !is_shared && (!is_bin || is_marked()) {
        tool(draft, prefix);
    } else if is_bin {
        for name in BESIDE_BIN.iter().filter(|name| !is_shared || **name != "share") {
            tool(draft, &prefix.join(name));
        }
    }
}

/// Installers put a link in the user's `bin`, and the program elsewhere.
fn grant_linked_programs(draft: &mut Draft, bin: &Path) {
    let host = draft.host;
    for link in host.disk.links(bin).take(MAX_PROGRAMS) {
        if host.disk.trace(&link).kind == Kind::File
            && let Some(program) = tool(draft, &link)
            && let Some(dir) = program.parent().filter(|dir| dir.ends_with("bin") && *dir != bin)
        {
            tool(draft, dir);
            grant_installation(draft, dir);
        }
    }
}
