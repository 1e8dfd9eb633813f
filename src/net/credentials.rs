//! Stand-ins, and the real values that replace them on the way out.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use hyper::header::{self, HeaderMap, HeaderValue};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::OnceCell;

use super::authority::Authority;
use super::gate::Failure;
use super::helpers::{Helpers, Login};
use super::mask::Mask;
use crate::error::{Context, Result};
use crate::policy::network::{Credential, Endpoint, Origin, Secret};
use crate::resolve::Resolved;

const URL_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The credentials of one run.
pub(super) struct Vault {
    pub authority: Authority,
    pub entries: Vec<Entry>,
    helpers: Helpers,
    /// Every spelling of the real values known so far, and the mask that finds them.
    known: Mutex<(BTreeSet<String>, Option<Mask>)>,
}

pub(super) struct Entry {
    pub credential: Credential,
    pub stand_in: String,
    /// A helper is asked when its credential is first used, so a launch does not wait for it.
    real: OnceCell<Result<Login>>,
}

impl Vault {
    /// The vault for `resolved`, if it has any credentials.
    pub fn new(resolved: &Resolved) -> Result<Option<Self>> {
        let credentials = &resolved.network.credentials;
        if credentials.is_empty() {
            return Ok(None);
        }
        let entry = |credential: &Credential| {
            Ok(Entry {
                credential: credential.clone(),
                stand_in: stand_in()?,
                real: OnceCell::new(),
            })
        };
        let vault = Self {
            authority: Authority::new().context("cannot make a certificate authority")?,
            entries: credentials.iter().map(entry).collect::<Result<_>>()?,
            helpers: Helpers::new(resolved),
            known: Mutex::default(),
        };
        for credential in credentials {
            if let Origin::Variable(_, Secret(value)) = &credential.origin {
                vault.learn(value)?;
            }
        }
        Ok(Some(vault))
    }

    /// Whether any credential is for `target`.
    pub fn serves(&self, target: &Endpoint) -> bool {
        self.entries.iter().any(|entry| entry.serves(target))
    }

    /// Hides every real value that has been sent or could have been.
    pub fn mask(&self) -> Option<Mask> {
        self.known.lock().1.clone()
    }

    /// Replaces the stand-ins that are for `target`, in the headers of a request to it.
    pub async fn swap_in(&self, target: &Endpoint, headers: &mut HeaderMap) -> Result<(), Failure> {
        for entry in self.entries.iter().filter(|entry| entry.serves(target)) {
            for (_, value) in headers.iter_mut().filter(|(name, _)| *name != header::HOST) {
                let swapped = self.swap(entry, value).await;
                swapped.map_err(|why| Failure::Unreachable(format!("{target}: {why}")))?;
            }
        }
        // The mask cannot see into a compressed response.
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.remove(header::TE);
        headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        Ok(())
    }

    async fn swap(&self, entry: &Entry, value: &mut HeaderValue) -> Result<()> {
        let Ok(text) = str::from_utf8(value.as_bytes()) else { return Ok(()) };
        let basic = decode_basic(text);
        if !basic.as_deref().unwrap_or(text).contains(&entry.stand_in) {
            return Ok(());
        }
        let fetch = || async {
            let login = self.helpers.fetch(&entry.credential.origin).await?;
            self.learn(&login.password.0).map(|()| login)
        };
        let Login { user, password: Secret(real) } =
            entry.real.get_or_init(fetch).await.as_ref().map_err(Clone::clone)?;
        let swapped = match (basic, user) {
            (Some(_), Some(user)) => encode_basic(&format!("{user}:{real}")),
            (Some(pair), None) => encode_basic(&pair.replace(&entry.stand_in, real)),
            (None, _) => text.replace(&entry.stand_in, real),
        };
        *value = swapped.try_into().context("the credential cannot be sent in a header")?;
        Ok(())
    }

    fn learn(&self, real: &str) -> Result<()> {
        let (known, mask) = &mut *self.known.lock();
        known.extend(spellings(real).filter(|spelling| !spelling.is_empty()));
        *mask =
            Some(Mask::new(known.iter().cloned().collect()).context("cannot hide a credential")?);
        Ok(())
    }
}

impl Entry {
    fn serves(&self, target: &Endpoint) -> bool {
        self.credential.hosts.iter().any(|rule| rule.matches(&target.host, target.port))
    }
}

fn stand_in() -> Result<String> {
    let mut random = [0; 24];
    getrandom::fill(&mut random).context("cannot make a stand-in")?;
    Ok(format!("vfsbox_{}", BASE64_URL_SAFE_NO_PAD.encode(random)))
}

fn decode_basic(header: &str) -> Option<String> {
    let (_, pair) =
        header.split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(BASE64_STANDARD.decode(pair.trim()).ok()?).ok()
}

fn encode_basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

/// The forms in which a server is likely to repeat `real`: as it is, in JSON, in a URL, in Base64.
fn spellings(real: &str) -> impl Iterator<Item = String> {
    let json = serde_json::Value::from(real).to_string();
    let json = json[1..json.len() - 1].to_owned();
    // Base64 depends on where in a group of three bytes the value starts. Keep the characters
    // that its neighbours have no part in.
    let base64 = (0..3).map(move |offset| {
        let encoded = BASE64_STANDARD.encode(" ".repeat(offset) + real);
        let own = (offset * 4).div_ceil(3)..(offset + real.len()) * 4 / 3;
        encoded.get(own).unwrap_or_default().to_owned()
    });
    let url = utf8_percent_encode(real, URL_ESCAPED).to_string();
    [real.to_owned(), json.replace('/', "\\/"), json, url].into_iter().chain(base64)
}
