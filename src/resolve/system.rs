//! What every command gets: the operating system, a `/tmp` of its own, and agents' skills.

use std::path::Path;

use super::draft::Draft;
use super::host::KERNEL_TREES;
use crate::policy::{Effect, Source};

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/snap",
    "/nix/store", "/nix/var/nix/profiles", "/gnu/store", "/run/current-system",
    "/var/lib/snapd/snap", "/var/cache/fontconfig", "/home/linuxbrew/.linuxbrew",
    "/var/lib/dpkg", "/var/lib/apt/lists", "/var/lib/rpm", "/var/lib/pacman", "/var/cache/man",
];

/// Names in those trees that are often links out of them.
#[rustfmt::skip]
const LINKED: &[&str] = &[
    "/usr/local", "/etc/resolv.conf", "/etc/hosts", "/etc/localtime", "/etc/ssl/certs",
    "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
];

/// The system's configuration that may hold a registry's login.
const CONFIG: &[&str] = &["/etc/gitconfig", "/etc/pip.conf", "/etc/npmrc", "/etc/uv/uv.toml"];

/// Variables that name certificates to trust.
#[rustfmt::skip]
const CERTIFICATES: &[&str] = &[
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE", "DENO_CERT", "npm_config_cafile", "NPM_CONFIG_CAFILE",
];

const SKILLS: &[&str] = &[".agents/skills", ".copilot/skills", ".claude/skills"];

pub(super) fn grant(draft: &mut Draft) {
    let host = draft.host;
    for path in SYSTEM {
        let trace = host.disk.trace(Path::new(path));
        // `/bin` is a link into `/usr` on most systems, and needs no grant of its own there.
        let effect = if trace.hops.is_empty() { Effect::Read } else { Effect::Tool };
        draft.grant(Path::new(path), effect, Source::System);
    }
    for tree in crate::os::system_trees() {
        draft.grant(&tree, Effect::Read, Source::System);
    }
    draft.notes.extend(crate::os::DEPARTURES.iter().map(|&note| note.into()));
    for path in LINKED {
        draft.grant(Path::new(path), Effect::Tool, Source::System);
    }
    for path in CERTIFICATES.iter().flat_map(|name| host.list_var(name)) {
        draft.grant(&path, Effect::Tool, Source::System);
    }
    for path in CONFIG {
        draft.grant(Path::new(path), Effect::Blank, Source::System);
    }
    for tree in KERNEL_TREES {
        draft.add(Path::new(tree), Effect::Passage, Source::System);
    }
    let (home, tmp) = (host.disk.trace(&host.home), host.disk.trace(Path::new("/tmp")));
    draft.show_way(&home, Source::System);
    draft.add(&home.real, Effect::Passage, Source::System);
    draft.show_way(&tmp, Source::Session);
    draft.add(&tmp.real, Effect::Private, Source::Session);
    for path in SKILLS {
        draft.grant(&host.home.join(path), Effect::Read, Source::Skills);
    }
}
