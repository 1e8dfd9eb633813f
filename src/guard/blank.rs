//! Blanking the secrets in a tool's configuration, so that its other choices still apply.
//!
//! Bytes are overwritten and none is added or removed, so the host's size stays true.

use std::ops::Range;
use std::path::Path;

use super::names_secret;

/// `content` without its secrets, at the same length. The file's name tells its format.
pub fn blank(path: &Path, content: &[u8]) -> Vec<u8> {
    let (mark, low) = match content {
        [0xff, 0xfe, ..] => (2, Some(0)),
        [0xfe, 0xff, ..] => (2, Some(1)),
        [0xef, 0xbb, 0xbf, ..] => (3, None),
        _ => (0, None),
    };
    let (mark, body) = content.split_at(mark);
    let Some(low) = low else { return [mark, &blank_bytes(path, body.to_vec())].concat() };
    // In UTF-16, the ASCII that matters is every other byte.
    let narrow = |unit: &[u8]| if unit[1 - low] == 0 { unit[low] } else { 0x80 };
    let before: Vec<u8> = body.chunks_exact(2).map(narrow).collect();
    let (after, mut wide) = (blank_bytes(path, before.clone()), body.to_vec());
    for ((unit, before), after) in wide.chunks_exact_mut(2).zip(before).zip(after) {
        if before != after {
            (unit[low], unit[1 - low]) = (after, 0);
        }
    }
    [mark, &wide].concat()
}

fn blank_bytes(path: &Path, mut text: Vec<u8>) -> Vec<u8> {
    let first = text.iter().find(|byte| byte.is_ascii_graphic());
    if first == Some(&b'<') || path.extension().is_some_and(|end| end == "xml") {
        blank_elements(&mut text);
    } else {
        blank_settings(&mut text, path.extension().is_some_and(|end| end == "properties"));
    }
    blank_urls(&mut text);
    blank_proxy_logins(&mut text);
    text
}

fn erase(text: &mut [u8]) {
    text.iter_mut().filter(|byte| !matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
}

fn find(text: &[u8], from: usize, needle: &[u8]) -> Option<usize> {
    memchr::memmem::find(text.get(from..)?, needle).map(|at| from + at)
}

/// The first position at or after `from` whose byte `stops`, or the end.
fn until(text: &[u8], from: usize, stops: impl Fn(u8) -> bool) -> usize {
    text[from..].iter().position(|byte| stops(*byte)).map_or(text.len(), |at| from + at)
}

/// Erases each line of an INI, TOML, YAML or properties file that sets a secret, commented out
/// or not, with the lines that continue it.
fn blank_settings(text: &mut [u8], is_properties: bool) {
    let mut start = 0;
    while start < text.len() {
        let mut end = until(text, start, |byte| byte == b'\n');
        let keys = secret_keys(&text[start..end], is_properties);
        let inline = keys.iter().map(|&key| inline_value(&text[start..end], key));
        if let Some(values) = inline.collect::<Option<Vec<_>>>() {
            // The rest of the table names the registry.
            values.into_iter().for_each(|value| erase(&mut text[start..end][value]));
        } else {
            let key = keys[0];
            end = end_of_value(text, start..end);
            let sign = text[start + key..end].iter().position(|byte| b"=: \t".contains(byte));
            // A Gradle script fails if a property that it names is missing.
            let kept = if is_properties {
                sign.map(|at| key + at)
            } else {
                end_of_preamble(&text[start..start + key])
            };
            erase(&mut text[start + kept.map_or(0, |at| at + 1)..end]);
        }
        start = end + 1;
    }
}

/// The last byte of what shares a secret's line and is no part of it: a git section's header, or a
/// setting before a comment.
fn end_of_preamble(before: &[u8]) -> Option<usize> {
    let is_closed = |text: &[u8], quote| memchr::memchr_iter(quote, text).count().is_multiple_of(2);
    let comment = find(before, 0, b" #")
        .filter(|&at| is_closed(&before[..at], b'"') && is_closed(&before[..at], b'\''));
    let header = before.iter().rposition(|byte| *byte == b']');
    comment.or(header.filter(|_| before.trim_ascii_start().starts_with(b"[")))
}

/// The secret that `key` has in a table on one line: `registry = { url = "...", token = "..." }`.
fn inline_value(line: &[u8], key: usize) -> Option<Range<usize>> {
    let value = match line[until(line, key, |byte| !is_name(&byte))..].trim_ascii_start() {
        [b'=' | b':', value @ ..] => value.trim_ascii_start(),
        _ => return None,
    };
    let (quote, value) = value.split_first().filter(|(quote, _)| b"\"'".contains(quote))?;
    let (secret, rest) = value.split_at(until(value, 0, |byte| byte == *quote || byte == b'\\'));
    let is_member = matches!(line[..key].trim_ascii_end(), [.., b'{' | b','])
        && matches!(rest.strip_prefix(&[*quote])?.trim_ascii(), [b'}'] | [b',' | b'}', .., b'}']);
    let start = line.len() - value.len();
    is_member.then_some(start..start + secret.len())
}

/// Where the name of each secret that a line sets starts.
fn secret_keys(line: &[u8], is_properties: bool) -> Vec<usize> {
    let bundler = line.starts_with(b"BUNDLE_") && is_bundler_login(line);
    let (mut keys, mut at, mut names) = (Vec::from_iter(bundler.then_some(0)), 0, 0);
    let mut runs = line.chunk_by(|a, b| is_name(a) == is_name(b)).peekable();
    while let Some(run) = runs.next() {
        if is_name(&run[0]) {
            names += 1;
            let after = runs.peek().copied().unwrap_or_default();
            let sign = after.iter().find(|byte| !b" \t\"'".contains(byte));
            let in_url = matches!(line[..at], [.., b':', b'/', b'/'] | [.., b'?' | b'&' | b'@']);
            // Yarn's first format, and properties, may leave the sign out.
            let unsigned = sign.is_none() && !after.is_empty() && (names == 1 || run[0] == b'_');
            let sets = !in_url && (matches!(sign, Some(b'=' | b':')) || unsigned);
            // To git this is a key's public name, but to Gradle the private key itself.
            let is_public = !is_properties && run.eq_ignore_ascii_case(b"signingKey");
            if sets && !is_public && is_secret(run) {
                keys.push(at);
            }
        }
        at += run.len();
    }
    keys
}

fn is_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(byte)
}

fn is_secret(key: &[u8]) -> bool {
    let is = |known: &str| key.eq_ignore_ascii_case(known.as_bytes());
    // These are switches, and a section of git's.
    let harmless = ["always-auth", "npmAlwaysAuth", "credential"].into_iter().any(is);
    !harmless && (names_secret(key) || ["key", "pass", "npmAuthIdent"].into_iter().any(is))
}

/// Bundler keeps a login under its host or its whole URL: `BUNDLE_GEMS__EXAMPLE__COM: "me:secret"`.
fn is_bundler_login(line: &[u8]) -> bool {
    let name = &line[..until(line, 0, |byte| byte == b':')];
    let settings = ["BUILD__", "LOCAL__", "MIRROR__", "GEM__", "PATH__"];
    (find(name, 0, b"__").is_some() || line[name.len()..].starts_with(b"://"))
        && !settings.iter().any(|setting| name[b"BUNDLE_".len()..].starts_with(setting.as_bytes()))
}

/// The end of the last line of the value that starts in `line`.
fn end_of_value(text: &[u8], line: Range<usize>) -> usize {
    let line_end = |from| until(text, from, |byte| byte == b'\n');
    let indent = |from| until(text, from, |byte| !matches!(byte, b' ' | b'\t')) - from;
    let first = &text[line.clone()];
    for quote in [&b"\"\"\""[..], b"'''"] {
        if let Some(open) = find(first, 0, quote) {
            return find(text, line.start + open + 3, quote).map_or(text.len(), line_end);
        }
    }
    let is_block =
        matches!(first.trim_ascii_end(), [.., b':' | b'=' | b'|' | b'>'] | [.., b'|' | b'>', b'-']);
    let (mut end, depth) = (line.end, indent(line.start));
    while end < text.len() {
        let escaped = matches!(text[..end], [.., b'\\'] | [.., b'\\', b'\r']);
        if !(escaped || is_block && indent(end + 1) > depth) {
            break;
        }
        end = line_end(end + 1);
    }
    end
}

/// Erases the secrets of Maven's and NuGet's XML.
fn blank_elements(text: &mut [u8]) {
    let (mut at, mut comment_end) = (0, 0);
    while let Some(open) = find(text, at, b"<") {
        if open >= comment_end && text[open..].starts_with(b"<!--") {
            comment_end = find(text, open, b"-->").unwrap_or(text.len());
        }
        let name_end = until(text, open + 1, |byte| !is_name(&byte));
        let name = text[open + 1..name_end].to_vec();
        let tag_end = end_of_tag(text, name_end);
        at = tag_end;
        if name.is_empty() || tag_end == text.len() {
            continue;
        }
        let holds_secrets =
            [&b"httpHeaders"[..], b"apikeys"].iter().any(|known| name.eq_ignore_ascii_case(known));
        if text[tag_end - 1] != b'/' && (holds_secrets || names_secret(&name)) {
            let close = [b"</", &name[..]].concat();
            // A comment may mention a tag and never close it.
            let limit = if tag_end < comment_end { comment_end } else { text.len() };
            at = find(&text[..limit], tag_end, &close).unwrap_or(limit);
            erase(&mut text[tag_end + 1..at.max(tag_end + 1)]);
        } else {
            blank_attributes(&mut text[name_end..tag_end]);
        }
    }
}

/// An attribute's value may hold a `>`, but no `<`.
fn end_of_tag(text: &[u8], from: usize) -> usize {
    let mut quote = None;
    let end = text[from..].iter().position(|&byte| {
        if matches!(byte, b'"' | b'\'') && quote.is_none_or(|open| open == byte) {
            quote = quote.xor(Some(byte));
        }
        byte == b'<' || byte == b'>' && quote.is_none()
    });
    end.map_or(text.len(), |at| from + at)
}

/// Erases the value in `key="ClearTextPassword" value="..."` and in `password="..."`.
fn blank_attributes(tag: &mut [u8]) {
    let mut values = Vec::new();
    let mut at = 0;
    while let Some(&quote) = tag.get(until(tag, at, |byte| matches!(byte, b'"' | b'\''))) {
        let open = until(tag, at, |byte| byte == quote);
        let close = until(tag, open + 1, |byte| byte == quote);
        let name = tag[at..open].trim_ascii().strip_suffix(b"=").unwrap_or_default().trim_ascii();
        values.push((name.to_ascii_lowercase(), open + 1..close));
        at = (close + 1).min(tag.len());
    }
    let keyed =
        values.iter().any(|(name, value)| name == b"key" && names_secret(&tag[value.clone()]));
    for (name, value) in values {
        if names_secret(&name) || keyed && name == b"value" {
            erase(&mut tag[value]);
        }
    }
}

fn ends_url(byte: u8) -> bool {
    byte.is_ascii_whitespace() || b"\"<>".contains(&byte)
}

fn overwrite_login(login: &mut [u8]) {
    login.iter_mut().filter(|byte| **byte != b':').for_each(|byte| *byte = b'x');
}

/// git, cargo and pip also take a proxy without a scheme: `proxy = me:secret@host:3128`.
fn blank_proxy_logins(text: &mut [u8]) {
    let (lower, mut at) = (text.to_ascii_lowercase(), 0);
    while let Some(key) = find(&lower, at, b"proxy") {
        let start = until(text, key + b"proxy".len(), |byte| !b" \t=:\"'".contains(&byte));
        at = until(text, start, ends_url);
        let value = &mut text[start..at];
        if let Some(sign) = value.iter().rposition(|byte| *byte == b'@')
            && value[..sign].contains(&b':')
            && find(value, 0, b"://").is_none()
            && b" \t=:\"'".contains(&lower[start - 1])
        {
            overwrite_login(&mut value[..sign]);
        }
    }
}

/// Overwrites logins and secret parameters in URLs, which stay valid and lead to the same host.
fn blank_urls(text: &mut [u8]) {
    let mut at = 0;
    while let Some(colon) = find(text, at, b"://") {
        let start = colon + 3;
        at = until(text, start, |byte| ends_url(byte) || byte == b'/');
        // What follows a colon and is no port is a password, perhaps with a slash in it.
        let port = text[start..at].rsplit(|byte| *byte == b':').next().unwrap_or_default();
        let is_port = !port.is_empty() && port.iter().all(u8::is_ascii_digit);
        if text[at - 1..].starts_with(b"://") {
            // The next URL of a list has begun, as in `GOPROXY`.
            at -= 1;
        } else if port.len() < at - start && !is_port && !port.iter().any(|b| b"@]".contains(b)) {
            at = until(text, at, ends_url);
        }
        if let Some(sign) = text[start..at].iter().rposition(|byte| *byte == b'@') {
            let over_ssh = text[..colon].ends_with(b"ssh");
            let login = &mut text[start..start + sign];
            // Over HTTP a name alone is often a token, and a password may be only a filler.
            if !over_ssh || login.contains(&b':') {
                overwrite_login(login);
            }
        }
    }
    at = 0;
    while let Some(start) =
        text[at..].iter().position(|byte| matches!(byte, b'?' | b'&')).map(|found| at + found + 1)
    {
        at = until(text, start, |byte| !byte.is_ascii_alphanumeric() && !b"_-;".contains(&byte));
        if text.get(at) == Some(&b'=') && is_secret(&text[start..at]) {
            let end = until(text, at, |byte| ends_url(byte) || b"&'".contains(&byte));
            text[at + 1..end].fill(b'x');
            at = end;
        }
    }
}
