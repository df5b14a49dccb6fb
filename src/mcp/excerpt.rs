//! As much of a released stream as suits a model's context.

/// Of each end.
pub(super) const HALF: usize = 12 * 1024;

/// A stream of which the gate may already have dropped `omitted` bytes, between its two ends.
pub(super) struct Ends<'a> {
    pub head: &'a [u8],
    pub omitted: u64,
    pub tail: &'a [u8],
}

impl Ends<'_> {
    pub fn length(&self) -> u64 {
        (self.head.len() + self.tail.len()) as u64 + self.omitted
    }

    /// The text from `offset` on, without its middle if it is long.
    pub fn since(&self, offset: u64) -> String {
        let skip = |bytes: &[u8], count: u64| count.min(bytes.len() as u64) as usize;
        let tail_start = self.head.len() as u64 + self.omitted;
        let head = &self.head[skip(self.head, offset)..];
        let tail = &self.tail[skip(self.tail, offset.saturating_sub(tail_start))..];
        let gap = tail_start.saturating_sub(offset).min(self.omitted);
        let kept = [head, tail].concat();
        let (front, back) = kept.split_at(match gap {
            0 => kept.len() / 2,
            _ => head.len(),
        });
        let front = &front[..front.len().min(HALF)];
        let back = &back[back.len().saturating_sub(HALF)..];
        let text = String::from_utf8_lossy;
        match gap + (kept.len() - front.len() - back.len()) as u64 {
            0 => text(&kept).into(),
            lost => format!(
                "{}\n[{lost} bytes left out; narrow the output with grep, head or tail]\n{}",
                text(front),
                text(back)
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_may_fall_in_the_head_the_gap_or_the_tail() {
        let stream = Ends {
            head: b"abc",
            omitted: 4,
            tail: b"xyz",
        };
        let since = |offset| stream.since(offset);
        assert!(since(1).starts_with("bc\n[4 bytes ") && since(1).ends_with("]\nxyz"));
        assert!(since(5).starts_with("\n[2 bytes ") && since(5).ends_with("]\nxyz"));
        assert_eq!([7, 9, 10, 11].map(since), ["xyz", "z", "", ""]);
    }

    #[test]
    fn only_text_over_the_limit_loses_its_middle() {
        let since = |head| {
            let (omitted, tail) = (0, &[][..]);
            Ends {
                head,
                omitted,
                tail,
            }
            .since(0)
        };
        let bytes = vec![b'a'; 2 * HALF + 1];
        assert_eq!(since(&bytes[1..]).as_bytes(), &bytes[1..]);
        assert!(since(&bytes).contains("a\n[1 bytes left out"));
    }
}
