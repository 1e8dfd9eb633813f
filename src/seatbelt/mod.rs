//! A policy as a Seatbelt profile, and Seatbelt's reports as denials. This is all of the macOS back
//! end's judgement; it does no I/O, and is tested on every system.
//!
//! Where Seatbelt cannot say what the policy says, the profile allows less.

mod files;
mod moves;
mod profile;
mod regex;
pub mod report;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use crate::Result;
use crate::policy::{Effect, Policy, Rule, Source, Target};

pub use profile::Profile;

/// What a command may reach beyond this machine's files.
#[derive(Clone, Copy, Debug)]
pub enum Network {
    /// Any address.
    Open,
    /// vfsbox's proxy, on this port of the loopback interface.
    Proxy(u16),
}

/// Everything that goes into a profile.
pub struct Confinement<'a> {
    /// The rules for files.
    pub policy: &'a Policy,
    /// Whether a file that the policy would blank has nothing to blank, and so may be read as it is.
    pub has_no_secrets: &'a dyn Fn(&Path) -> bool,
    /// The session's temporary folder.
    pub tmp: &'a Path,
    /// The run's own folder, which holds the [`Canary`] and any CA bundle.
    pub run_dir: &'a Path,
    /// Where the workspace is mounted, if a view serves it.
    pub view: Option<Mount<'a>>,
    /// Host sockets that may be connected to.
    pub sockets: &'a [PathBuf],
    /// What else may be connected to.
    pub network: Network,
    /// Whether the keychain's services may be asked.
    pub keychain: bool,
    /// Ends each report of a refusal. It is written into the profile as it is.
    pub tag: &'a str,
}

/// A folder that is served through the FUSE view, which then judges all access to it.
#[derive(Clone, Copy, Debug)]
pub struct Mount<'a> {
    /// The folder on the host.
    pub real: &'a Path,
    /// Where the view is mounted.
    pub at: &'a Path,
}

/// Files in the run's folder by which the sandbox's first process tests its own confinement.
pub struct Canary {
    /// Exists. A pattern in another case denies it inside a grant, as a user's pattern would.
    pub unreadable: PathBuf,
    /// Cannot be created.
    pub unwritable: PathBuf,
    /// Is created when both have been refused, and cannot be removed.
    pub passed: PathBuf,
}

impl Canary {
    /// The canary in `run_dir`.
    pub fn at(run_dir: &Path) -> Self {
        let [unreadable, unwritable, passed] =
            ["Unreadable.CANARY", "unwritable", "passed"].map(|name| run_dir.join(name));
        Self { unreadable, unwritable, passed }
    }
}

impl Confinement<'_> {
    /// The profile. Of the rules that match an access, Seatbelt obeys the last.
    pub fn compile(&self) -> Result<Profile> {
        let mut profile = Profile::new(self.tag);
        let mut emit = |policy: &Policy| files::emit(&mut profile, policy, self.has_no_secrets);
        emit(&moves::spread(self.policy))?;
        // These two lie in vfsbox's state folder, which the policy denies.
        emit(&moves::scratch(self.policy, self.tmp))?;
        emit(&self.run_dir_policy()?)?;
        moves::pin(&mut profile, self.policy)?;

        if let Some(Mount { real, at }) = self.view {
            let (real, mounted) = (profile.path("subpath", real), profile.path("subpath", at));
            profile.deny(&[files::READ, files::WRITE].join(" "), &[real]);
            profile.allow(&[files::STAT, files::READ, files::WRITE].join(" "), &[mounted]);
            files::allow_passages(&mut profile, at.ancestors());
        }
        let passed = profile.path("literal", &Canary::at(self.run_dir).passed);
        profile.allow("file-write-create file-write-data", &[passed]);

        profile.push(include_str!("base.sb"));
        self.connections(&mut profile);
        profile.check_room(0)?;
        Ok(profile)
    }

    fn run_dir_policy(&self) -> Result<Policy> {
        let rule = |target, effect| Rule::new(target, effect, Source::BuiltIn);
        let canaries = Target::anywhere().join("*.canary").map_err(crate::Error::new)?;
        let rules = (canaries.into_iter().map(|target| rule(target, Effect::Deny)))
            .chain([rule(Target::path(self.run_dir), Effect::Read)]);
        Ok(Policy::new(rules.collect(), [self.run_dir]))
    }

    fn connections(&self, profile: &mut Profile) {
        match self.network {
            Network::Open => profile.push(include_str!("network.sb")),
            Network::Proxy(port) => {
                profile.allow("network-outbound", &[format!("(remote ip \"localhost:{port}\")")]);
            }
        }
        // Seatbelt cannot tell who made a socket, so only those in the session's folder count as
        // the command's own.
        let own = profile.path("subpath", self.tmp);
        profile.allow("network-bind network-inbound", &[format!("(local unix-socket {own})")]);
        let granted = self.sockets.iter().map(|socket| profile.path("literal", socket));
        let reachable: Vec<_> =
            granted.chain([own]).map(|path| format!("(remote unix-socket {path})")).collect();
        profile.allow("network-outbound", &reachable);
        files::allow_passages(profile, self.sockets.iter().flat_map(|socket| socket.ancestors()));

        if self.keychain {
            let services = ["com.apple.SecurityServer", "com.apple.securityd.xpc"];
            profile.allow("mach-lookup", &services.map(|name| format!("(global-name \"{name}\")")));
        }
    }
}
