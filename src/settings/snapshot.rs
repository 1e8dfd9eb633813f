//! Telling whether the settings of a running server have changed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Item, Locations, Sources};
use crate::dirs::Dirs;

/// Where some settings came from, and a digest of what they said.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    dirs: Dirs,
    cwd: OsString,
    settings: Option<OsString>,
    managed: Vec<OsString>,
    server: Option<String>,
    digest: [u8; 32],
}

impl Snapshot {
    /// Of `sources`, which were loaded from `at`.
    pub fn new(at: &Locations, sources: &Sources) -> Self {
        Self {
            dirs: at.dirs.clone(),
            cwd: at.cwd.into(),
            settings: at.settings.map(Into::into),
            managed: at.managed.iter().map(Into::into).collect(),
            server: at.server.map(Into::into),
            digest: digest(sources),
        }
    }

    /// Whether the same places now say something else, or cannot be read.
    pub fn is_stale(&self) -> bool {
        let managed: Vec<_> = self.managed.iter().map(PathBuf::from).collect();
        let now = Sources::load(&Locations {
            dirs: &self.dirs,
            cwd: self.cwd.as_ref(),
            settings: self.settings.as_deref().map(Path::new),
            managed: &managed,
            server: self.server.as_deref(),
        });
        !now.is_ok_and(|now| digest(&now) == self.digest)
    }
}

/// Comments, layout and other servers' sections are no part of it.
fn digest(sources: &Sources) -> [u8; 32] {
    let texts = |items: &[Item]| items.iter().map(|item| item.text.clone()).collect::<Vec<_>>();
    let mut hash = Sha256::new();
    for (file, section) in sources.sections().filter(|(_, section)| **section != Default::default())
    {
        let lists: Vec<_> =
            section.lists.iter().map(|(list, items)| (list, texts(items))).collect();
        let proxy = &section.proxy;
        let proxy = (texts(proxy.url.as_slice()), &proxy.username, &proxy.password);
        hash.update(format!("{:?}", (&file.file, &section.switches, lists, proxy)));
    }
    for (name, hosts) in &sources.user.credentials {
        hash.update(format!("{:?}", (name, texts(hosts))));
    }
    hash.finalize().into()
}
