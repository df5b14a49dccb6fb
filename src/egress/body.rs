//! Finds where a request's body ends, so that no second request rides on the first one's verdict.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Body {
    /// A tunnel.
    Endless,
    Length(u64),
    Chunked(Chunk),
}

/// Only the plain form is followed: a body ends early at an extension, a trailer or a bare LF,
/// which servers read in different ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Chunk {
    Start,
    Size(u64),
    AfterSize(u64),
    Data(u64),
    /// The rest of the line end after the data, and whether that was the last chunk.
    End(&'static [u8], bool),
}

impl Body {
    pub const OVER: Self = Self::Length(0);

    /// How many of the next bytes belong to the body.
    pub fn take(&mut self, bytes: &[u8]) -> usize {
        let mut taken = 0;
        while let Some(&byte) = bytes.get(taken) {
            let at_most = |left: u64| left.min((bytes.len() - taken) as u64);
            let (count, next) = match *self {
                Self::Endless => return bytes.len(),
                Self::OVER => break,
                Self::Length(left) => (at_most(left), Self::Length(left - at_most(left))),
                Self::Chunked(Chunk::Data(left)) => match left - at_most(left) {
                    0 => (left, Self::Chunked(Chunk::End(b"\r\n", false))),
                    rest => (left - rest, Self::Chunked(Chunk::Data(rest))),
                },
                Self::Chunked(chunk) => chunk.after(byte).map_or((0, Self::OVER), |next| (1, next)),
            };
            (taken, *self) = (taken + count as usize, next);
        }
        taken
    }
}

impl Chunk {
    fn after(self, byte: u8) -> Option<Body> {
        let digit = char::from(byte).to_digit(16).map(u64::from);
        Some(Body::Chunked(match (self, byte) {
            (Self::Start, _) => Self::Size(digit?),
            (Self::Size(size), b'\r') => Self::AfterSize(size),
            (Self::Size(size), _) => Self::Size(size.checked_mul(16)? + digit?),
            (Self::AfterSize(0), b'\n') => Self::End(b"\r\n", true),
            (Self::AfterSize(size), b'\n') => Self::Data(size),
            (Self::End(b"\r\n", is_last), b'\r') => Self::End(b"\n", is_last),
            (Self::End(b"\n", false), b'\n') => Self::Start,
            (Self::End(b"\n", true), b'\n') => return Some(Body::OVER),
            _ => return None,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(body: Body, text: &str) -> &str {
        let in_steps = |step| {
            let mut body = body;
            let pieces = text.as_bytes().chunks(step);
            pieces.map(|piece| body.take(piece)).sum::<usize>()
        };
        let whole = in_steps(text.len());
        assert!((1..text.len()).all(|step| in_steps(step) == whole));
        &text[..whole]
    }

    #[test]
    fn a_body_ends_where_its_framing_says_however_it_arrives() {
        assert_eq!(taken(Body::Length(3), "abcGET /"), "abc");
        let chunks = "2\r\nab\r\nA\r\n0\r\n\r\n56789\r\n0\r\n\r\n";
        let followed = format!("{chunks}GET /");
        assert_eq!(taken(Body::Chunked(Chunk::Start), &followed), chunks);
    }

    #[test]
    fn an_unusual_chunk_ends_the_body() {
        for (text, kept) in [
            ("2;x\r\nab\r\n", "2"),
            ("2\nab\n", "2"),
            ("1\r\nabc\r\n", "1\r\na"),
            ("10000000000000000\r\n", "1000000000000000"),
        ] {
            assert_eq!(taken(Body::Chunked(Chunk::Start), text), kept);
        }
    }
}
