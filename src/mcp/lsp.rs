//! The client's side of a language server's input.
//!
//! A language server exits when it cannot see the process that `initialize` names, and from its
//! own PID namespace it never can. So the id is taken out, and vfsbox watches the client instead.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};

use serde_json::Value;

/// Input with longer headers or a longer message before `initialize` is passed on as it is.
const MAX_HEADERS: u64 = 8 << 10;
const MAX_BODY: u64 = 16 << 20;

/// Copies `client` to `server` until it ends, with `processId` cleared in `initialize` and given
/// to `watch`. Every other byte is kept, well-formed or not: judging it is the server's job.
pub fn relay(
    mut client: impl BufRead, mut server: impl Write, watch: impl FnOnce(u32),
) -> io::Result<()> {
    if let Some(pid) = relay_opening(&mut client, &mut server)? {
        watch(pid);
    }
    // Not `io::copy`: its splice from a socket locks the pipe against its reader while it waits.
    loop {
        let bytes = client.fill_buf()?;
        let length = bytes.len();
        if length == 0 {
            return Ok(());
        }
        server.write_all(bytes)?;
        client.consume(length);
    }
}

/// Relays messages up to `initialize`, or up to the first that is malformed.
fn relay_opening(client: &mut impl BufRead, server: &mut impl Write) -> io::Result<Option<u32>> {
    loop {
        let (mut headers, mut body) = (Vec::new(), Vec::new());
        if let Some(length) = read_headers(client, &mut headers)? {
            client.take(length).read_to_end(&mut body)?;
            if body.len() as u64 != length {
                return server.write_all(&[headers, body].concat()).map(|()| None);
            }
        }
        let mut message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let initialize = message["method"] == "initialize";
        if initialize && message["params"]["processId"].is_number() {
            let pid = message["params"]["processId"].take();
            let body = message.to_string();
            server.write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
            return Ok(pid.as_u64().and_then(|pid| pid.try_into().ok()));
        }
        server.write_all(&[headers, body].concat())?;
        if initialize || message.is_null() {
            return Ok(None);
        }
    }
}

/// Reads a message's headers into `raw`, and gives the length of its body if they are well-formed.
fn read_headers(client: &mut impl BufRead, raw: &mut Vec<u8>) -> io::Result<Option<u64>> {
    let mut client = client.take(MAX_HEADERS);
    let mut length = None;
    loop {
        let start = raw.len();
        client.read_until(b'\n', raw)?;
        let line = String::from_utf8_lossy(&raw[start..]);
        match line.strip_suffix('\n').map(|line| (line.trim(), line.split_once(':'))) {
            Some(("", _)) => return Ok(length.filter(|&length| length <= MAX_BODY)),
            Some((_, Some((name, value)))) if name.eq_ignore_ascii_case("content-length") => {
                length = value.trim().parse().ok();
            }
            Some((_, Some(_))) => {}
            _ => return Ok(None),
        }
    }
}

/// Takes out `--clientProcessId`, the other way in which a client names itself, and gives its value.
pub fn take_client_argument(command: &mut Vec<OsString>) -> Option<u32> {
    const FLAG: &str = "--clientProcessId";
    let (at, words, pid) = command.iter().enumerate().skip(1).find_map(|(at, word)| match word
        .to_str()?
        .strip_prefix(FLAG)?
    {
        "" => Some((at, 2, command.get(at + 1)?.to_str()?.parse().ok()?)),
        value => Some((at, 1, value.strip_prefix('=')?.parse().ok()?)),
    })?;
    command.drain(at..at + words);
    Some(pid)
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// What the server gets and whom vfsbox watches, when input arrives `chunk` bytes at a time.
    fn relayed(input: &[u8], chunk: usize) -> (Vec<u8>, Option<u32>) {
        let (mut output, mut watched) = (Vec::new(), None);
        relay(BufReader::with_capacity(chunk, input), &mut output, |pid| watched = Some(pid))
            .unwrap();
        (output, watched)
    }

    /// Frames `message` in one of four ways that clients do.
    fn frame(message: &Value, style: u8) -> Vec<u8> {
        let body = message.to_string();
        let (length, kind) = (body.len(), "Content-Type: application/vscode-jsonrpc");
        match style {
            0 => format!("Content-Length: {length}\r\n\r\n{body}"),
            1 => format!("{kind}\r\ncontent-length:{length}\r\n\r\n{body}"),
            2 => format!("Content-Length:  {length} \r\n{kind}\r\n\r\n{body}"),
            _ => format!("Content-Length: {length}\n\n{body}"),
        }
        .into()
    }

    fn initialize(pid: Option<u32>, text: &str) -> Value {
        json!({"id": 1, "method": "initialize", "params": {"rootPath": text, "processId": pid}})
    }

    /// Pieces of messages, for input that is nearly right.
    fn fragment() -> impl Strategy<Value = Vec<u8>> {
        let words = prop::sample::select(vec![
            "Content-Length: ",
            "\r\n",
            "\r\n\r\n",
            "\n",
            ":",
            "0",
            "2",
            "-1",
            "16777217",
            "99999999999999999999",
            "{}",
            "[]",
            "Content-Length: 2\r\n\r\n",
            "Content-Length: 34\r\n\r\n{\"method\":\"initialize\",\"params\":7}",
        ]);
        prop_oneof![
            8 => words.prop_map(Vec::from),
            2 => vec(any::<u8>(), 0..8),
            1 => Just(vec![b'x'; MAX_HEADERS as usize]),
        ]
    }

    proptest! {
        #![proptest_config(crate::policy::tests::seeded())]

        #[test]
        fn only_the_process_id_changes(
            pid: u32,
            text: String,
            before in vec(0..4u8, 0..3),
            style in 0..4u8,
            after in vec(fragment(), 0..6),
            chunk in 1..200usize,
        ) {
            let note = json!({"method": "$/note", "params": {"processId": pid, "text": text}});
            let before: Vec<u8> = before.iter().flat_map(|&style| frame(&note, style)).collect();
            let around = |middle| [before.clone(), middle, after.concat()].concat();
            let input = around(frame(&initialize(Some(pid), &text), style));
            let expected = around(frame(&initialize(None, &text), 0));
            prop_assert_eq!(relayed(&input, chunk), (expected, Some(pid)));
        }

        #[test]
        fn any_other_input_is_kept(input in vec(fragment(), 0..12), chunk in 1..200usize) {
            let input = input.concat();
            prop_assert_eq!(relayed(&input, chunk), (input, None));
        }

        #[test]
        fn a_message_cut_short_is_kept(style in 0..4u8, cut: prop::sample::Index) {
            let whole = frame(&initialize(Some(7), "é"), style);
            let input = &whole[..cut.index(whole.len())];
            prop_assert_eq!(relayed(input, 64), (input.to_vec(), None));
        }
    }

    #[test]
    fn the_client_argument_is_taken_out_in_both_spellings() {
        for (line, rest, pid) in [
            ("ls --clientProcessId=42 --stdio", "ls --stdio", Some(42)),
            ("ls --stdio --clientProcessId 42", "ls --stdio", Some(42)),
            ("ls --clientProcessId", "ls --clientProcessId", None),
        ] {
            let mut command = line.split(' ').map(OsString::from).collect();
            assert_eq!(take_client_argument(&mut command), pid);
            assert_eq!(command, rest.split(' ').collect::<Vec<_>>());
        }
    }
}
