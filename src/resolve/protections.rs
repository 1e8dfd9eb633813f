//! Built-in protections: credentials, files that the host runs unasked, and vfsbox's own files.

use std::path::Path;

use super::draft::{Draft, beneath, built_in};
use crate::dirs::Dirs;
use crate::os;
use crate::policy::{Effect, Rule, Source, Target};
use crate::settings::{PROJECT_FILE, Sources};

/// Under the home, denied.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config/gcloud", ".config/gh",
    ".netrc", ".git-credentials", ".config/git/credentials", ".pypirc", ".pgpass", ".vault-token",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
    ".local/share/gem/credentials", ".config/pypoetry/auth.toml", ".local/share/uv/credentials",
    ".m2/settings-security.xml", ".terraform.d/credentials.tfrc.json",
    // Keyrings
    ".local/share/keyrings", ".local/share/kwalletd", ".password-store", ".pki",
    // Browsers
    ".mozilla", ".config/mozilla", ".config/google-chrome", ".config/chromium",
    ".config/microsoft-edge", ".config/BraveSoftware", "snap/firefox", "snap/chromium",
    ".var/app/org.mozilla.firefox",
    // Agents
    ".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".copilot/config.json",
    ".config/github-copilot", ".gemini/oauth_creds.json", ".local/share/opencode/auth.json",
];

/// Variables that move credentials, with the file beneath each if it names a folder of more.
const MOVED_CREDENTIALS: &[(&str, &str)] = &[
    ("CARGO_HOME", "credentials"),
    ("CARGO_HOME", "credentials.toml"),
    ("GNUPGHOME", ""),
    ("GH_CONFIG_DIR", ""),
    ("DOCKER_CONFIG", ""),
    ("AWS_SHARED_CREDENTIALS_FILE", ""),
];

const SYSTEM_CREDENTIALS: &str =
    "etc/{shadow,shadow-,gshadow,gshadow-,ssh/ssh_host_*_key,ssl/private}";

/// Under the home, read-only.
#[rustfmt::skip]
const START_UP: &[&str] = &[
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
    ".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout", ".xprofile", ".config/fish",
    ".config/autostart", ".config/environment.d", ".config/systemd", ".local/share/systemd",
];

/// At the workspace's root, read-only. With a `HEAD`, git could take it for a bare repository.
#[rustfmt::skip]
const RUN_BY_THE_HOST: &[&str] = &[
    "HEAD", ".mcp.json", ".vscode/tasks.json", ".vscode/settings.json", ".vscode/mcp.json",
    ".cursor/mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".github/hooks",
    ".github/lsp.json",
];

pub(super) fn add(draft: &mut Draft) {
    let host = draft.host;
    for (names, effect) in [
        (CREDENTIALS, Effect::Protect),
        (os::CREDENTIALS, Effect::Protect),
        (START_UP, Effect::ProtectWrites),
        (os::START_UP, Effect::ProtectWrites),
    ] {
        for name in names {
            let written = ["~/", name].concat();
            let moved = host.moved_by_xdg(name);
            for path in host.homes.iter().map(|home| home.join(name)).chain(moved) {
                draft.protect(&path, effect, &written);
            }
        }
    }
    for (variable, name) in MOVED_CREDENTIALS {
        let path = host.path_var(variable).map(|dir| dir.join(name));
        if let Some(path) = path.filter(|path| !host.cwd.starts_with(path)) {
            draft.protect(&path, Effect::Protect, format!("${variable}/{name}"));
        }
    }
    for target in beneath(&Target::path("/"), SYSTEM_CREDENTIALS) {
        let written = target.to_path().to_string_lossy().into_owned();
        draft.rules.push(Rule { target, ..built_in(Effect::Protect, written) });
    }

    let target = beneath(&Target::anywhere(), PROJECT_FILE).remove(0);
    draft.rules.push(Rule { target, ..built_in(Effect::ProtectWrites, PROJECT_FILE) });
    for name in RUN_BY_THE_HOST {
        draft.protect(&host.workspace.join(name), Effect::ProtectWrites, *name);
    }
    let rule = built_in(Effect::ProtectWrites, ".claude/settings*.json");
    draft.restrict(&host.workspace.join(".claude"), &rule, |dir| beneath(&dir, "settings*.json"));
}

/// Puts vfsbox's folders, its program and its settings out of reach of any grant.
pub(super) fn add_own(draft: &mut Draft, sources: &Sources, binary: Option<&Path>) {
    let host = draft.host;
    // A later run may be started without this one's variables.
    let defaults = host.homes.iter().map(|home| Dirs::new(home, |_| None));
    for dirs in defaults.filter(|dirs| *dirs != host.dirs).chain([host.dirs.clone()]) {
        for dir in [&dirs.config, &dirs.state, &dirs.runtime] {
            draft.protect(dir, Effect::Deny, "vfsbox's own folders");
        }
    }
    // A server's settings have its address for a name.
    for settings in sources.files().filter(|settings| settings.file.is_absolute()) {
        match settings.source {
            // The rule for this name does not reach what it may link to.
            Source::Project => draft.protect(&settings.file, Effect::ProtectWrites, PROJECT_FILE),
            _ => draft.protect(&settings.file, Effect::Seal, "vfsbox's settings"),
        }
    }
    let running = std::env::current_exe().ok();
    for program in running.as_deref().into_iter().chain(binary).filter(|file| file.is_absolute()) {
        draft.protect(program, Effect::Seal, "vfsbox's program");
    }
}
