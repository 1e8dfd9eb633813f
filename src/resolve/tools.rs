//! Tool directories, and what the programs in them need in order to run.

use std::path::Path;

use super::draft::Draft;
use crate::policy::{Effect, Source};

const LISTS: &[&str] = &["PYTHONPATH", "GOPATH", "NODE_PATH", "LD_LIBRARY_PATH", "PSModulePath"];

#[rustfmt::skip]
const ROOTS: &[&str] = &[
    "PYTHONHOME", "VIRTUAL_ENV", "PYENV_ROOT", "CONDA_PREFIX", "GOROOT", "RUSTUP_HOME", "JAVA_HOME",
    "NVM_HOME", "NVM_SYMLINK", "DOTNET_ROOT", "VCINSTALLDIR", "VSINSTALLDIR", "VCPKG_ROOT",
];

pub(super) fn grant(draft: &mut Draft) {
    let host = draft.host;
    let listed = LISTS.iter().flat_map(|name| host.list_var(name));
    let roots = ROOTS.iter().filter_map(|name| host.path_var(name));
    for dir in listed.chain(roots).chain(host.list_var("PATH")) {
        tool(draft, &dir);
    }
}

fn tool(draft: &mut Draft, dir: &Path) {
    draft.grant(dir, Effect::Tool, Source::DevTools);
}
