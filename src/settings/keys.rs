//! The one description of every setting. Parsing, merging, the schema and the dialog all read it.

use serde::{Deserialize, Serialize};

/// A setting that is on or off. [`Key::about`] says what each does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Switch {
    /// `enabled`
    Enabled,
    /// `addCurrentWorkingDirectory`
    AddCurrentWorkingDirectory,
    /// `allowDevToolAccess`
    AllowDevToolAccess,
    /// `allowBypass`
    AllowBypass,
    /// `sandboxMcpServers`
    SandboxMcpServers,
    /// `sandboxLspServers`
    SandboxLspServers,
    /// `userPolicy.network.allowOutbound`
    AllowOutbound,
    /// `userPolicy.network.allowLocalNetwork`
    AllowLocalNetwork,
    /// `userPolicy.seatbelt.keychainAccess`
    KeychainAccess,
    /// `auth.git`
    AuthGit,
    /// `auth.gh`
    AuthGh,
    /// `audit.syslog`
    AuditSyslog,
}

impl Switch {
    /// Its value where no source sets it.
    pub fn default_value(self) -> bool {
        !matches!(self, Self::KeychainAccess | Self::AuthGit | Self::AuthGh | Self::AuditSyslog)
    }

    /// The value that confines more, which is the only one a project or managed source can set.
    pub fn strict_value(self) -> bool {
        matches!(
            self,
            Self::Enabled | Self::SandboxMcpServers | Self::SandboxLspServers | Self::AuditSyslog
        )
    }

    /// Its names under `sandbox`, outermost first.
    pub fn path(self) -> Vec<&'static str> {
        Shape::Switch(self).locate().0
    }
}

/// A setting that is an array of strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum List {
    /// `userPolicy.filesystem.readwritePaths`
    ReadwritePaths,
    /// `userPolicy.filesystem.readonlyPaths`
    ReadonlyPaths,
    /// `userPolicy.filesystem.deniedPaths`
    DeniedPaths,
    /// `userPolicy.filesystem.socketPaths`
    SocketPaths,
    /// `userPolicy.network.allowedHosts`
    AllowedHosts,
    /// `userPolicy.network.blockedHosts`
    BlockedHosts,
    /// `passEnv`
    PassEnv,
}

impl List {
    /// Whether its entries only ever take access away.
    pub fn denies(self) -> bool {
        matches!(self, Self::DeniedPaths | Self::BlockedHosts)
    }

    /// Whether its entries are paths.
    pub fn holds_paths(self) -> bool {
        !matches!(self, Self::AllowedHosts | Self::BlockedHosts | Self::PassEnv)
    }

    /// Its names under `sandbox`, outermost first.
    pub fn path(self) -> Vec<&'static str> {
        Shape::List(self).locate().0
    }
}

/// A setting that is one string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text {
    /// `userPolicy.network.proxy.url`
    ProxyUrl,
    /// `userPolicy.network.proxy.username`
    ProxyUsername,
    /// `userPolicy.network.proxy.password`
    ProxyPassword,
    /// `serverUrl`
    ServerUrl,
}

/// What a key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// An object with these keys.
    Group(&'static [Key]),
    /// An object whose keys the user chooses, each holding an object with these keys.
    Named(&'static [Key]),
    /// `true` or `false`.
    Switch(Switch),
    /// An array of strings.
    List(List),
    /// The array of hosts that one credential may be sent to.
    InjectHosts,
    /// A string.
    Text(Text),
    /// Anything: a key of Copilot CLI's that means nothing here.
    Ignored,
}

impl Shape {
    /// The path and the key of the setting with this shape, outside any server's section.
    pub(crate) fn locate(self) -> (Vec<&'static str>, &'static Key) {
        let found = all().into_iter().find(|(_, key)| key.shape == self);
        found.expect("every setting is in the table")
    }
}

/// One key of a settings file.
#[derive(Debug, PartialEq, Eq)]
pub struct Key {
    /// As it is spelt in the file.
    pub name: &'static str,
    /// What it holds.
    pub shape: Shape,
    /// What it does, in a sentence.
    pub about: &'static str,
}

/// Stands in a path for a name that the user chooses.
pub(super) const ANY_NAME: &str = "NAME";

/// Every key with its path under `sandbox`, parents first.
pub(super) fn all() -> Vec<(Vec<&'static str>, &'static Key)> {
    fn under(
        parent: &[&'static str], keys: &'static [Key],
    ) -> Vec<(Vec<&'static str>, &'static Key)> {
        let with_children = |key: &'static Key| {
            let path = [parent, &[key.name]].concat();
            let children = match key.shape {
                Shape::Group(keys) => under(&path, keys),
                Shape::Named(keys) => under(&[&path[..], &[ANY_NAME]].concat(), keys),
                _ => Vec::new(),
            };
            std::iter::once((path, key)).chain(children)
        };
        keys.iter().flat_map(with_children).collect()
    }
    under(&[], SANDBOX)
}

const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about }
}

const fn ignored(name: &'static str) -> Key {
    key(name, Shape::Ignored, "A Copilot CLI setting that has no effect in vfsbox.")
}

/// The keys under `sandbox`.
#[rustfmt::skip]
pub(super) const SANDBOX: &[Key] = &[
    key("enabled", Shape::Switch(Switch::Enabled), "Run commands in the sandbox."),
    key("addCurrentWorkingDirectory", Shape::Switch(Switch::AddCurrentWorkingDirectory),
        "Grant the working directory read-write, and its repository read-only."),
    key("allowDevToolAccess", Shape::Switch(Switch::AllowDevToolAccess),
        "Grant tool folders, and the caches and configuration of the tools in use."),
    key("allowBypass", Shape::Switch(Switch::AllowBypass),
        "Let --bypass and `disable --session` run commands unconfined."),
    key("sandboxMcpServers", Shape::Switch(Switch::SandboxMcpServers),
        "Confine servers started by `vfsbox mcp`."),
    key("sandboxLspServers", Shape::Switch(Switch::SandboxLspServers),
        "Confine servers started by `vfsbox lsp`."),
    USER_POLICY,
    PASS_ENV,
    key("auth", Shape::Group(&[
        key("git", Shape::Switch(Switch::AuthGit),
            "Let git sign in to the workspace's HTTPS remotes without seeing the secret."),
        key("gh", Shape::Switch(Switch::AuthGh),
            "Let commands use GH_TOKEN with GitHub's hosts without seeing it."),
    ]), "Sign-ins that commands can use but not read."),
    key("credentials", Shape::Group(&[
        key("envVars", Shape::Named(&[
            key("injectHosts", Shape::InjectHosts,
                "The hosts that get the variable's real value; commands see a stand-in."),
        ]), "Variables that hold a stand-in inside the sandbox, by name."),
    ]), "Secrets that commands can use but not read."),
    key("audit", Shape::Group(&[
        key("syslog", Shape::Switch(Switch::AuditSyslog),
            "Also send audit records to syslog or the journal."),
    ]), "Where refusals are recorded."),
    key("servers", Shape::Named(&[USER_POLICY, PASS_ENV]),
        "Additions to the policy for one MCP or language server, by name."),
    SERVER_URL,
    ignored("sandboxExtensions"),
    ignored("failIfUnavailable"),
    ignored("learningMode"),
    ignored("allowDevToolCaches"),
    ignored("gitAuth"),
    ignored("ghAuth"),
    ignored("enumeratePaths"),
    ignored("clearPolicyOnExit"),
];

pub(super) const SERVER_URL: Key = key(
    "serverUrl",
    Shape::Text(Text::ServerUrl),
    "In managed settings only: the HTTPS address of more managed settings.",
);

const PASS_ENV: Key = key(
    "passEnv",
    Shape::List(List::PassEnv),
    "Variables to pass although their names look like credentials.",
);

#[rustfmt::skip]
const USER_POLICY: Key = key("userPolicy", Shape::Group(&[
    key("filesystem", Shape::Group(&[
        key("readwritePaths", Shape::List(List::ReadwritePaths),
            "Paths that commands may read and change."),
        key("readonlyPaths", Shape::List(List::ReadonlyPaths),
            "Paths that commands may read, and paths or patterns they may not change."),
        key("deniedPaths", Shape::List(List::DeniedPaths),
            "Paths or patterns that commands may not touch, whatever is granted."),
        key("socketPaths", Shape::List(List::SocketPaths),
            "Host sockets that commands may connect to."),
        ignored("enumeratePaths"),
        ignored("clearPolicyOnExit"),
    ]), "Rules for files."),
    key("network", Shape::Group(&[
        key("allowOutbound", Shape::Switch(Switch::AllowOutbound),
            "Let commands reach public addresses."),
        key("allowLocalNetwork", Shape::Switch(Switch::AllowLocalNetwork),
            "Let commands reach loopback, link-local and private addresses."),
        key("allowedHosts", Shape::List(List::AllowedHosts),
            "If any are listed, the only hosts to reach: a name, *.domain or a CIDR range."),
        key("blockedHosts", Shape::List(List::BlockedHosts),
            "Hosts never to reach. A domain includes its subdomains."),
        key("proxy", Shape::Group(&[
            key("url", Shape::Text(Text::ProxyUrl), "The proxy that connections go through."),
            key("username", Shape::Text(Text::ProxyUsername), "The user name for the proxy."),
            key("password", Shape::Text(Text::ProxyPassword), "The password for the proxy."),
        ]), "An upstream HTTP proxy."),
        ignored("extraCaCertificates"),
    ]), "Rules for hosts."),
    key("seatbelt", Shape::Group(&[
        key("keychainAccess", Shape::Switch(Switch::KeychainAccess),
            "On macOS, let commands use the keychain."),
    ]), "Settings for macOS."),
    ignored("experimental"),
]), "Rules for files and hosts.");
