//! Managed settings from a server, and the copy that spares most launches the trip.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use serde::{Deserialize, Serialize};

use super::{Item, Settings, jsonc, rewrite};
use crate::dirs::Dirs;
use crate::policy::Source;
use crate::text::show;
use crate::{Result, dial};

/// How long a copy serves before the server is asked again.
const FRESH: Duration = Duration::from_secs(3600);
/// How long a server that failed is left alone, so that offline launches do not each wait for it.
const RETRY: Duration = Duration::from_secs(300);
/// How long a launch waits for a server. It is longer when there is no copy to fall back on.
const PATIENCE: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(3)];

/// What asking servers has taught. A launch saves it; a preview leaves the disk alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Downloads(Vec<(PathBuf, Vec<u8>)>);

impl Downloads {
    /// Keeps the answers for later launches. With none, this costs nothing.
    pub fn save(&self) -> Result<()> {
        self.0.iter().try_for_each(|(file, content)| rewrite::replace(file, content))
    }
}

/// The settings at `url`: a fresh copy, else the server's, else the last copy.
pub(super) fn load(url: &Item, dirs: &Dirs, downloads: &mut Downloads) -> Result<Settings> {
    let name = crate::text::hex(&Sha256::digest(&url.text)[..16]);
    let copy_file = dirs.state.join("managed").join(name).with_extension("json");
    let failure_file = copy_file.with_extension("failed");
    // A query may hold a token, and this name appears in reports.
    let origin = Path::new(url.text.split('?').next().unwrap_or_default());
    let parse = |bytes: &[u8]| {
        let mut settings = Settings::parse(bytes, origin, Source::Managed)?;
        if let Some(next) = settings.server_url.take() {
            settings.notes.push(format!("{next}: a server cannot name another server"));
        }
        Ok(settings)
    };

    let copy = jsonc::read(&copy_file).ok().filter(|bytes| !bytes.is_empty());
    let copy = match copy.and_then(|bytes| parse(&bytes).ok()) {
        Some(copy) if is_younger(&copy_file, FRESH) => return Ok(copy),
        stale => stale,
    };
    let failure = if copy.is_some() && is_younger(&failure_file, RETRY) {
        String::from_utf8_lossy(&jsonc::read(&failure_file)?).into_owned()
    } else {
        let patience = PATIENCE[usize::from(copy.is_some())];
        let failure = match dial::get(&url.text, jsonc::MAX_BYTES, patience) {
            // An empty file sets nothing, but an empty answer is likelier a fault than a policy.
            Ok(bytes) if bytes.trim_ascii().is_empty() => "its answer is empty".into(),
            Ok(bytes) => return parse(&bytes).inspect(|_| downloads.0.push((copy_file, bytes))),
            Err(failure) => failure.to_string(),
        };
        downloads.0.push((failure_file, failure.clone().into()));
        failure
    };
    let problem = format!("cannot get managed settings from {}: {}", show(origin), show(&failure));
    let none = || crate::Error::new(format_args!("{url}: {problem}, and there is no earlier copy"));
    let mut copy = copy.ok_or_else(none)?;
    copy.notes.push(format!("{problem}; the last copy applies"));
    Ok(copy)
}

/// A time in the future counts as old, or a clock that was once wrong would stop all updates.
fn is_younger(file: &Path, limit: Duration) -> bool {
    let written = file.metadata().and_then(|found| found.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < limit))
}
