//! The head and tail of a released stream, in bounded memory.

use std::collections::VecDeque;

/// Bytes written while the label stood at one stage.
pub(super) type Run = (usize, Vec<u8>);

pub(super) struct Excerpt {
    /// How much each of the head and the tail keeps.
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// The offset at which each stage's bytes begin.
    starts: Vec<(u64, usize)>,
    length: u64,
}

pub(super) struct Cut {
    pub after: u64,
    pub omitted: u64,
}

impl Excerpt {
    pub fn new(limit: usize) -> Self {
        Self {
            half: limit / 2,
            head: Vec::new(),
            tail: VecDeque::new(),
            starts: Vec::new(),
            length: 0,
        }
    }

    pub fn push(&mut self, stage: usize, bytes: &[u8]) {
        if self.starts.last().is_none_or(|&(_, last)| last != stage) {
            self.starts.push((self.length, stage));
        }
        self.length += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        let (_, rest) = rest.split_at(rest.len().saturating_sub(self.half));
        let excess = (self.tail.len() + rest.len()).saturating_sub(self.half);
        self.tail.drain(..excess);
        self.tail.extend(rest);
    }

    pub fn runs(&self) -> (Vec<Run>, Option<Cut>) {
        let (mut head, mut tail) = (self.head.clone(), Vec::from(self.tail.clone()));
        let is_cut = self.length > (head.len() + tail.len()) as u64;
        if is_cut {
            trim_split_character(&mut head, &mut tail);
        }
        let tail_start = self.length - tail.len() as u64;
        let ends = self.starts.iter().skip(1).map(|&(start, _)| start);
        let runs = self.starts.iter().zip(ends.chain([self.length]));
        let runs = runs.map(|(&(start, stage), end)| {
            let parts = [
                within(&head, 0, start, end),
                within(&tail, tail_start, start, end),
            ];
            (stage, parts.concat())
        });
        let cut = is_cut.then(|| Cut {
            after: head.len() as u64,
            omitted: tail_start - head.len() as u64,
        });
        (runs.filter(|(_, bytes)| !bytes.is_empty()).collect(), cut)
    }
}

/// The part of `bytes`, which begin at `offset` in the stream, that lies in `start..end`.
fn within(bytes: &[u8], offset: u64, start: u64, end: u64) -> &[u8] {
    let index = |position: u64| position.saturating_sub(offset).min(bytes.len() as u64) as usize;
    bytes.get(index(start)..index(end)).unwrap_or_default()
}

/// Text that is cut should stay text.
fn trim_split_character(head: &mut Vec<u8>, tail: &mut Vec<u8>) {
    if let Err(error) = str::from_utf8(head)
        && error.error_len().is_none()
    {
        head.truncate(error.valid_up_to());
    }
    let continuations = tail.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80);
    tail.drain(..continuations.count());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stream_keeps_its_head_and_tail_under_their_own_stages() {
        let mut excerpt = Excerpt::new(8);
        for (stage, bytes) in [(0, "ab"), (1, "cdef"), (2, "lost"), (3, "uvwxy"), (4, "z")] {
            excerpt.push(stage, bytes.as_bytes());
        }
        let (runs, cut) = excerpt.runs();
        let expected = [(0, "ab"), (1, "cd"), (3, "wxy"), (4, "z")];
        assert_eq!(runs, expected.map(|(stage, text)| (stage, text.into())));
        assert_eq!(cut.map(|cut| (cut.after, cut.omitted)), Some((4, 8)));
    }

    #[test]
    fn a_stream_at_the_limit_is_whole() {
        let mut excerpt = Excerpt::new(8);
        excerpt.push(0, "abcéfgh".as_bytes());
        let (runs, cut) = excerpt.runs();
        assert_eq!(runs, [(0, "abcéfgh".into())]);
        assert!(cut.is_none());
    }

    #[test]
    fn a_cut_never_splits_a_character() {
        let mut excerpt = Excerpt::new(8);
        excerpt.push(0, "€€€€€".as_bytes());
        assert_eq!(excerpt.runs().0, [(0, "€€".into())]);
    }
}
