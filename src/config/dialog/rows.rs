//! What each tab lists.

use std::path::Path;

use crate::config::Config;
use crate::policy::Source;
use crate::resolve::Resolved;
use crate::settings::edit::Value;
use crate::settings::{List, Setting, Shape, Sources, Switch, Text};
use crate::suggest::{Advice, Grant, Hint};
use crate::text::{quote_path, show};

pub(super) struct Tab {
    pub title: &'static str,
    settings: &'static [(Shape, &'static str)],
    /// Whether it lists the refusals of hosts or those of files, if any.
    refusals_are_hosts: Option<bool>,
}

#[rustfmt::skip]
pub(super) const TABS: [Tab; 4] = [
    Tab { title: "General", refusals_are_hosts: None, settings: &[
        (Shape::Switch(Switch::Enabled), "Run commands in the sandbox"),
        (Shape::Switch(Switch::AllowBypass), "Allow bypassing the sandbox"),
        (Shape::Switch(Switch::AddCurrentWorkingDirectory), "Grant the working directory"),
        (Shape::Switch(Switch::AllowDevToolAccess), "Grant developer tools and caches"),
        (Shape::Switch(Switch::SandboxMcpServers), "Sandbox MCP servers"),
        (Shape::Switch(Switch::SandboxLspServers), "Sandbox language servers"),
        (Shape::Switch(Switch::AuditSyslog), "Send refusals to syslog"),
    ]},
    Tab { title: "Filesystem", refusals_are_hosts: Some(false), settings: &[
        (Shape::List(List::ReadwritePaths), "Read-write"),
        (Shape::List(List::ReadonlyPaths), "Read-only"),
        (Shape::List(List::DeniedPaths), "Denied"),
        (Shape::List(List::SocketPaths), "Sockets"),
    ]},
    Tab { title: "Network", refusals_are_hosts: Some(true), settings: &[
        (Shape::Switch(Switch::AllowOutbound), "Allow outbound connections"),
        (Shape::Switch(Switch::AllowLocalNetwork), "Allow the local network"),
        (Shape::List(List::AllowedHosts), "Allowed hosts"),
        (Shape::List(List::BlockedHosts), "Blocked hosts"),
        (Shape::Text(Text::ProxyUrl), "Proxy URL"),
        (Shape::Text(Text::ProxyUsername), "Proxy user name"),
        (Shape::Text(Text::ProxyPassword), "Proxy password"),
    ]},
    Tab { title: "Credentials", refusals_are_hosts: None, settings: &[
        (Shape::Switch(Switch::AuthGit), "Sign git in to the workspace's remotes"),
        (Shape::Switch(Switch::AuthGh), "Sign gh in to GitHub"),
        (Shape::Switch(Switch::KeychainAccess), "Allow the macOS keychain"),
        (Shape::InjectHosts, "Usable but unreadable variables"),
        (Shape::List(List::PassEnv), "Variables passed as they are"),
    ]},
];

/// One line of a tab.
pub(super) struct Row {
    pub text: String,
    /// What follows the text, less prominently.
    pub aside: String,
    /// The line of help while it is selected.
    pub about: String,
    /// The source that keeps the user from changing it.
    pub lock: Option<Source>,
    pub kind: Kind,
}

pub(super) enum Kind {
    Switch(Setting, bool),
    /// A value that is typed, and what it is now.
    Field(Field, String),
    /// The heading of a list, and the way to add to it.
    Heading(Field),
    /// The grants that would lift a refusal; none, if it is only listed.
    Refusal(Vec<Grant>),
    Title,
}

/// Where typed text goes.
#[derive(Clone)]
pub(super) enum Field {
    Text(Setting),
    Entry(Setting),
    /// A variable's name, then its hosts.
    Credential,
}

impl Row {
    fn new(text: impl AsRef<str>, about: &str, kind: Kind) -> Self {
        let text = show(text.as_ref()).to_string();
        Self { text, aside: String::new(), about: about.into(), lock: None, kind }
    }
}

impl Tab {
    pub fn rows(&self, config: &Config, resolved: &Resolved, hints: &[Hint]) -> Vec<Row> {
        let sources = &resolved.sources;
        let mut rows = Vec::new();
        for &(shape, label) in self.settings {
            match config.settings().find(|setting| setting.key.shape == shape) {
                Some(_)
                    if shape == Shape::Switch(Switch::KeychainAccess)
                        && !cfg!(target_os = "macos") => {}
                Some(setting) => rows.extend(setting_rows(setting, label, sources)),
                None if shape == Shape::InjectHosts && config.server.is_none() => {
                    rows.extend(credential_rows(label, sources));
                }
                None => {}
            }
        }
        let is_ours =
            |hint: &&Hint| Some(hint.record.denial.is_network()) == self.refusals_are_hosts;
        if hints.iter().any(|hint| is_ours(&hint)) {
            let about = "What was refused in this workspace and still would be, latest first.";
            rows.push(Row::new("Recent refusals", about, Kind::Title));
            rows.extend(hints.iter().filter(is_ours).map(|hint| refusal_row(hint, &resolved.home)));
        }
        rows
    }
}

fn setting_rows(setting: Setting, label: &str, sources: &Sources) -> Vec<Row> {
    let (about, lock) = (setting.key.about, setting.fixed_by(sources));
    let row = |text: String, kind| vec![Row { lock, ..Row::new(text, about, kind) }];
    match (setting.key.shape, setting.get(sources).ok().flatten()) {
        (Shape::List(list), Some(Value::List(own))) => {
            let field = Field::Entry(setting);
            let entry = |text: &str| {
                Row::new(format!("  {text}"), about, Kind::Field(field.clone(), text.into()))
            };
            let mut rows = row(label.into(), Kind::Heading(field.clone()));
            rows.extend(own.iter().map(|text| entry(text)));
            for (file, items) in sources.lists(list).filter(|(file, _)| file.source != Source::User)
            {
                let limits = !list.denies()
                    && (file.source == Source::Managed || list == List::AllowedHosts);
                let (prefix, lock) = (if limits { "only within " } else { "" }, Some(file.source));
                let about = format!("From {}", show(&*file.file));
                let locked = |text: &str| Row { lock, about: about.clone(), ..entry(text) };
                rows.extend(items.iter().map(|item| locked(&format!("{prefix}{}", item.text))));
                if items.is_empty() && limits && file.source == Source::Managed {
                    rows.push(locked("none permitted"));
                }
            }
            rows
        }
        (_, Some(Value::Switch(on))) => {
            row(format!("[{}] {label}", if on { 'x' } else { ' ' }), Kind::Switch(setting, on))
        }
        (_, value) => {
            let text = if let Some(Value::Text(text)) = value { text } else { String::new() };
            let shown = if setting.is_secret() && !text.is_empty() {
                "••••••••"
            } else {
                &text
            };
            row(format!("{label}: {shown}"), Kind::Field(Field::Text(setting), text.clone()))
        }
    }
}

fn credential_rows(label: &str, sources: &Sources) -> Vec<Row> {
    let about = "Commands see a stand-in; only the hosts named after the variable get its value.";
    let entries = sources.user.credentials.iter().map(|(name, hosts)| {
        let hosts: Vec<_> = hosts.iter().map(|host| &*host.text).collect();
        let kind = Kind::Field(Field::Credential, format!("{name} {}", hosts.join(" ")));
        Row::new(format!("  {name} → {}", hosts.join(", ")), about, kind)
    });
    [Row::new(label, about, Kind::Heading(Field::Credential))].into_iter().chain(entries).collect()
}

fn refusal_row(hint: &Hint, home: &Path) -> Row {
    let denial = &hint.record.denial;
    let access = denial.access.label();
    let (about, grants) = match &hint.advice {
        Advice::Propose(grants) => {
            let flags: Vec<_> = grants.iter().map(|grant| grant.flag(home)).collect();
            (format!("Enter saves {}", flags.join(" ")), grants.clone())
        }
        Advice::ByHand(_, caution) => (format!("Not offered, as {caution}"), Vec::new()),
        Advice::Decline(objection) => (format!("Not offered: {objection}"), Vec::new()),
        Advice::Respect | Advice::Allowed => {
            let source = denial.source.map_or("the policy", Source::label);
            let rule = denial.rule.as_deref().unwrap_or("a rule");
            (format!("Refused on purpose, by {} ({source})", show(rule)), Vec::new())
        }
    };
    let text = format!("  {access:7} {}", quote_path(denial.path.as_ref(), home));
    Row {
        aside: show(&denial.program).to_string(),
        ..Row::new(text, &about, Kind::Refusal(grants))
    }
}
