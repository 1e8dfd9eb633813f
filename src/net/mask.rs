//! Keeping a real credential from coming back in a response, as error pages and echoes would
//! have it. Each one is overwritten with as many asterisks, so that lengths stay true.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use aho_corasick::{AhoCorasick, BuildError};
use hyper::Response;
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};

use super::forward::Reply;

/// A filter for one stream.
#[derive(Clone)]
pub(super) struct Mask {
    secrets: Arc<[String]>,
    finder: AhoCorasick,
    /// The end of what has come so far, if it could be the start of a secret.
    held: Vec<u8>,
    /// How much of that is the end of another.
    held_secret: usize,
}

impl Mask {
    pub fn new(secrets: Arc<[String]>) -> Result<Self, BuildError> {
        Ok(Self { finder: AhoCorasick::new(&*secrets)?, secrets, held: Vec::new(), held_secret: 0 })
    }

    /// Takes the next piece of the stream, and gives what can safely be passed on.
    pub fn pass(&mut self, piece: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(piece);
        let longest = self.finder.max_pattern_len();
        let undecided = (self.held.len().saturating_sub(longest)..self.held.len()).find(|&start| {
            let tail = &self.held[start..];
            self.secrets.iter().any(|s| s.len() > tail.len() && s.as_bytes().starts_with(tail))
        });
        self.release(undecided.unwrap_or(self.held.len()))
    }

    /// What was held back, now that the stream has ended.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, length: usize) -> Vec<u8> {
        let found = self.finder.find_overlapping_iter(&self.held).map(|found| found.range());
        let secrets: Vec<_> = found.chain(Some(0..self.held_secret)).collect();
        let rest = self.held.split_off(length);
        let mut released = std::mem::replace(&mut self.held, rest);
        self.held_secret = 0;
        for secret in
            secrets.into_iter().filter(|secret| secret.start < length || secret.start == 0)
        {
            released[secret.start..secret.end.min(length)].fill(b'*');
            self.held_secret = self.held_secret.max(secret.end.saturating_sub(length));
        }
        released
    }

    fn headers(&mut self, headers: &mut HeaderMap) {
        let named = headers.keys().filter(|name| self.is_in_name(name.as_str()));
        for name in named.cloned().collect::<Vec<_>>() {
            headers.remove(name);
        }
        for value in headers.values_mut() {
            if self.finder.is_match(value.as_bytes()) {
                let masked = [self.pass(value.as_bytes()), self.finish()].concat();
                *value = HeaderValue::try_from(masked).expect("asterisks are valid in a header");
            }
        }
    }

    /// Headers' names come in lower case, but are sent on as the server spelt them.
    fn is_in_name(&self, name: &str) -> bool {
        self.secrets.iter().any(|s| s.len() <= name.len() && name.contains(&s.to_ascii_lowercase()))
    }

    /// `response` with no secret in its status line, headers or body.
    pub fn response(
        mut self, response: Response<Incoming>,
    ) -> Result<Response<Reply>, &'static str> {
        let (mut head, body) = response.into_parts();
        let is_only = |name, plain: &str| {
            let mut values = head.headers.get_all(name).into_iter();
            values.all(|value| value.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
        };
        let readable = is_only(header::CONTENT_ENCODING, "identity")
            && is_only(header::TRANSFER_ENCODING, "chunked");
        if !readable && !body.is_end_stream() {
            return Err("it compressed its response unasked, which could hide a credential");
        }
        let reason = head.extensions.get::<ReasonPhrase>();
        if reason.is_some_and(|reason| self.finder.is_match(reason.as_bytes())) {
            head.extensions.remove::<ReasonPhrase>();
        }
        self.headers(&mut head.headers);
        Ok(Response::from_parts(head, Reply::new(Masked { body: Some(body), mask: self })))
    }
}

/// A body with its secrets masked and its trailers dropped.
struct Masked {
    body: Option<Incoming>,
    mask: Mask,
}

impl Body for Masked {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>, context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        while let Some(body) = &mut self.body {
            let frame = ready!(Pin::new(body).poll_frame(context)).transpose()?;
            let data = match frame.and_then(|frame| frame.into_data().ok()) {
                Some(piece) => self.mask.pass(&piece),
                None => {
                    self.body = None;
                    self.mask.finish()
                }
            };
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data.into()))));
            }
        }
        Poll::Ready(None)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_event_is_not_held_back() {
        let mut mask = Mask::new(["secret".to_owned()].into()).unwrap();
        assert_eq!(mask.pass(b"data: a secret\n\n"), b"data: a ******\n\n");
        assert_eq!(mask.pass(b"a sec"), b"a ");
        assert_eq!(mask.pass(b"ond"), b"second");
    }

    proptest! {
        #![proptest_config(crate::policy::tests::seeded())]

        #[test]
        fn only_secrets_are_masked_however_the_stream_is_cut(
            secrets in vec("[ab]{2,6}", 1..4),
            pieces in vec("[abc]{0,2}[ab]{0,7}", 0..8),
        ) {
            let whole = pieces.concat();
            let mut expected = whole.clone().into_bytes();
            for start in 0..whole.len() {
                for secret in secrets.iter().filter(|secret| whole[start..].starts_with(*secret)) {
                    expected[start..start + secret.len()].fill(b'*');
                }
            }
            let mut mask = Mask::new(secrets.into()).unwrap();
            let mut passed: Vec<_> = pieces.iter().flat_map(|p| mask.pass(p.as_bytes())).collect();
            passed.extend(mask.finish());
            prop_assert_eq!(String::from_utf8(passed), String::from_utf8(expected));
        }
    }
}
