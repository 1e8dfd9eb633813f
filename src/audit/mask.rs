//! Keeping the secrets in a command line out of the log.

use std::ffi::OsString;

use crate::guard;

const MASK: &str = "***";
/// About how much of a command line is kept.
const MAX_BYTES: usize = 2048;

/// How the tokens of well-known services begin.
#[rustfmt::skip]
const TOKEN_PREFIXES: &[&str] = &[
    "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-", "sk-",
    "sk_live_", "rk_live_", "xoxb-", "xoxp-", "hf_", "AKIA", "ASIA", "AIza", "eyJ",
];

/// The words of `command` with their secrets masked, cut short if there are very many.
pub(super) fn command(command: &[OsString]) -> Vec<String> {
    let (mut words, mut room, mut flag) = (Vec::new(), MAX_BYTES, String::new());
    for word in command.iter().map(|word| word.to_string_lossy()) {
        // Cut between words, since part of a secret might not be known for one.
        let kept = &word[..word.floor_char_boundary(room)];
        let is_cut = kept.len() < word.len();
        let kept = if is_cut { kept.trim_end_matches(|c: char| !c.is_whitespace()) } else { kept };
        let masked = match kept.split_once('=') {
            _ if takes_secret(&flag) && !kept.starts_with("--") => MASK.into(),
            Some((flag, _)) if takes_secret(flag) => format!("{flag}={MASK}"),
            _ if takes_login(&flag)
                && let Some((user, _)) = kept.split_once(':') =>
            {
                format!("{user}:{MASK}")
            }
            _ => text(kept),
        };
        if is_cut || room == 0 {
            words.push(masked + "...");
            break;
        }
        words.push(masked);
        room = room.saturating_sub(word.len() + 1);
        flag = word.into_owned();
    }
    words
}

fn names_secret(name: &str) -> bool {
    guard::names_secret(name.as_bytes()) || name.eq_ignore_ascii_case("cookie")
}

/// Whether the word after this one is a secret: `--token`, or npm's `//host/:_authToken`.
fn takes_secret(word: &str) -> bool {
    let is_name = !word.contains(|c: char| c == '=' || c.is_whitespace());
    is_name && (word.starts_with('-') || word.contains(":_")) && names_secret(word)
}

/// Whether the word after this one may be `user:password`, as curl's is.
fn takes_login(word: &str) -> bool {
    matches!(word, "-u" | "--user" | "--proxy-user")
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// Masks the secrets in free text: a line of shell, a header, a URL or JSON.
fn text(mut rest: &str) -> String {
    let mut masked = String::new();
    while let Some(start) = rest.find(is_word_part) {
        let end = rest[start..].find(|c| !is_word_part(c)).map_or(rest.len(), |len| start + len);
        let (before, word, after) = (&rest[..start], &rest[start..end], &rest[end..]);
        masked.push_str(before);
        masked.push_str(if is_token(word) { MASK } else { word });
        rest = after;
        if let Some((start, len)) = secret_after(before, word, after).filter(|(_, len)| *len > 0) {
            masked.extend([&after[..start], MASK]);
            rest = &after[start + len..];
        }
    }
    masked + rest
}

fn is_token(word: &str) -> bool {
    word.len() >= 20
        && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
        && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}

/// The offset and length of a secret in `after` that `word` announces.
fn secret_after(before: &str, word: &str, after: &str) -> Option<(usize, usize)> {
    let until = |text: &str, ends: &str| text.find(|c| ends.contains(c)).unwrap_or(text.len());
    if let Some(url) = after.strip_prefix("://") {
        let user = &url[..url[..until(url, "/ \n'\"")].rfind('@')?];
        let start = user.find(':').map_or(0, |colon| colon + 1);
        return Some((3 + start, user.len() - start));
    }
    if takes_login(word) {
        let login = after.strip_prefix([' ', '='])?;
        let (user, password) = login[..until(login, " \t\n")].split_once(':')?;
        return Some((user.len() + 2, password.trim_end_matches(['\'', '"']).len()));
    }
    let unquoted = after.strip_prefix(['"', '\'']).unwrap_or(after);
    let value = match unquoted.strip_prefix(['=', ':']) {
        Some(value) if names_secret(word) => value,
        _ if !after.starts_with([' ', '\t']) => return None,
        _ if takes_secret(word) || word == "Bearer" => after,
        _ if before.ends_with(':') && word.starts_with('_') && names_secret(word) => after,
        _ => return None,
    };
    let is_header = unquoted.starts_with(": ");
    let value = value.trim_start_matches([' ', '\t']);
    let start = after.len() - value.len();
    match value.get(..1) {
        Some(quote @ ("'" | "\"")) => Some((start + 1, until(&value[1..], quote))),
        _ if value.starts_with("--") => None,
        _ => Some((start, until(value, if is_header { "\n'\"" } else { " \t\n'\"&;" }))),
    }
}
