//! Telling a credential by its name.

/// A name with one of these words, whole or in two parts, holds a secret.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL",
    "CREDENTIALS", "CREDS", "APIKEY", "AUTHTOKEN", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY", "JWT",
    "AUTHORIZATION", "EXTRAHEADER", "SSHPASS", "SIGNINGKEY", "ENCRYPTIONKEY", "KEYPASS",
    "STOREPASS", "SONARLOGIN",
];

/// So does one whose last word is one of these, unless it is the only word.
const LAST_WORDS: &[&str] = &["KEY", "AUTH", "PASS", "PAT", "PWD", "COOKIE"];

/// A name that ends in one of these says where a secret is, or how it is handled.
const ABOUT: &[&str] = &["FILE", "PATH", "DIR", "URL", "HELPER", "PROVIDER", "LIMIT", "STORE"];

/// Whether a variable or a key with this name holds a credential. Names are judged by whole
/// words, which punctuation or a capital letter separates.
pub(crate) fn names_secret(name: &[u8]) -> bool {
    let joined = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    let words: Vec<_> =
        name.chunk_by(joined).filter(|word| word[0].is_ascii_alphabetic()).collect();
    let among = |list: &[&str], word: &[u8]| {
        list.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
    };
    // `PGPASSWORD`, `NPMTOKEN`
    let run_together = |word: &[u8]| {
        let mut ends = (1..word.len()).map(|start| &word[start..]);
        ends.any(|end| among(&["PASSWORD", "TOKEN", "SECRET"], end))
    };
    let Some(last) = words.last().filter(|last| !among(ABOUT, last)) else { return false };
    // These hold the names of settings, and git fails if one is missing.
    if name.starts_with(b"GIT_CONFIG_KEY_") {
        return false;
    }
    words.iter().any(|word| among(WORDS, word) || run_together(word))
        || among(LAST_WORDS, last) && (words.len() > 1 || name[0] == b'_')
        || words.windows(2).any(|pair| among(WORDS, &pair.concat()))
}
