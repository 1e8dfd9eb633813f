//! The variables that send tools to the proxy, and give them their stand-ins.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::credentials::Vault;
use crate::dial::tls::BUNDLE_VARIABLES;
use crate::policy::network::Origin;
use crate::text::quote;

/// `ALL_PROXY` is HTTP too: given a SOCKS URL, Python's httpx fails for want of a module. The
/// tools' own variables are here since they outrank a proxy named in a configuration file.
const PROXY_VARIABLES: [&str; 12] = [
    "http_proxy",
    "HTTP_PROXY",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
    "PIP_PROXY",
    "CARGO_HTTP_PROXY",
];

/// An environment being adjusted, and the files that it comes to name.
pub(super) struct Setup<'a> {
    pub env: BTreeMap<OsString, OsString>,
    pub files: Vec<(PathBuf, Vec<u8>)>,
    folder: &'a Path,
}

impl<'a> Setup<'a> {
    pub fn new(env: BTreeMap<OsString, OsString>, folder: &'a Path) -> Self {
        Self { env, files: Vec::new(), folder }
    }

    pub fn use_proxy(&mut self, port: u16) {
        // The user's own proxy is out of reach, and its URL may hold a password. With no
        // exceptions, `localhost` can mean the command's own servers as well as the host's.
        self.env.retain(|name, _| {
            let is = |known: &&str| name.eq_ignore_ascii_case(known);
            !PROXY_VARIABLES.iter().chain(&["no_proxy", "npm_config_noproxy", "ftp_proxy"]).any(is)
        });
        let url = format!("http://127.0.0.1:{port}");
        for name in PROXY_VARIABLES {
            self.set(name, &url);
        }
        self.git_config("http.proxy", &url);
        if !self.env.contains_key(OsStr::new("GIT_SSH")) {
            let script = self.file(".vfsbox-ssh", include_str!("ssh-proxy.bash"));
            let option = format!("ProxyCommand=bash {} {port} %h %p", quote(&script));
            self.env.entry("GIT_SSH_COMMAND".into()).or_insert("ssh".into());
            self.append("GIT_SSH_COMMAND", &format!("-o {}", quote(&option)));
        }
        self.set("NODE_USE_ENV_PROXY", "1");
        let source = include_str!("fetch.cjs").replace("%PORT%", &port.to_string());
        let script = self.file(".vfsbox-fetch.cjs", source);
        self.append("NODE_OPTIONS", &format!("--require {:?}", script.display().to_string()));
        let java = ["http", "https"]
            .map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"))
            .join(" ");
        self.append("GRADLE_OPTS", &java);
        self.append("MAVEN_OPTS", &(java + " -Daether.connector.http.useSystemProperties=true"));
    }

    pub fn use_stand_ins(&mut self, vault: &Vault) {
        let bundle = self.file(".vfsbox-ca.pem", vault.authority.bundle());
        for name in BUNDLE_VARIABLES {
            self.set(name, &bundle);
        }
        // wget has no variable for the bundle, but one for its configuration.
        if !self.env.contains_key(OsStr::new("WGETRC")) {
            let file =
                self.file(".vfsbox-wgetrc", format!("ca_certificate = {}\n", bundle.display()));
            self.set("WGETRC", file);
        }
        for entry in &vault.entries {
            match &entry.credential.origin {
                Origin::Variable(name, _) => self.set(name, &entry.stand_in),
                Origin::Gh => self.set("GH_TOKEN", &entry.stand_in),
                Origin::Git(url) => {
                    let key = format!("credential.{}.helper", url.origin().ascii_serialization());
                    let answer = format!("username=vfsbox\\npassword={}\\n", entry.stand_in);
                    // An empty helper drops the user's own, which would store the stand-in.
                    self.git_config(&key, "");
                    self.git_config(&key, &format!("!printf '{answer}'; :"));
                }
            }
        }
    }

    fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.into(), value.as_ref().into());
    }

    fn append(&mut self, name: &str, words: &str) {
        let value = self.env.entry(name.into()).or_default();
        value.push(if value.is_empty() { "" } else { " " });
        value.push(words);
    }

    fn git_config(&mut self, key: &str, value: &str) {
        let count = self.env.get(OsStr::new("GIT_CONFIG_COUNT"));
        let index: u32 = count.and_then(|count| count.to_str()?.parse().ok()).unwrap_or(0);
        self.set(&format!("GIT_CONFIG_KEY_{index}"), key);
        self.set(&format!("GIT_CONFIG_VALUE_{index}"), value);
        self.set("GIT_CONFIG_COUNT", index.saturating_add(1).to_string());
    }

    fn file(&mut self, name: &str, content: impl Into<Vec<u8>>) -> PathBuf {
        let path = self.folder.join(name);
        self.files.push((path.clone(), content.into()));
        path
    }
}
