//! Which records of one span have a term: a bit for each.

/// Records in a span.
pub(super) const SPAN: i64 = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Members(pub [u8; SPAN as usize / 8]);

impl Members {
    pub const NONE: Self = Self([0; _]);
    pub const ALL: Self = Self([!0; _]);

    pub fn insert(&mut self, seq: i64) {
        let place = seq.rem_euclid(SPAN) as usize;
        self.0[place / 8] |= 1 << (place % 8);
    }

    pub fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|byte| self.0[byte] & other.0[byte]))
    }

    /// Their numbers, in order.
    pub fn seqs(self, span: i64) -> impl Iterator<Item = i64> {
        let has = move |place: &i64| self.0[*place as usize / 8] >> (place % 8) & 1 == 1;
        let first = span.saturating_mul(SPAN);
        (0..SPAN)
            .filter(has)
            .map(move |place| first.saturating_add(place))
    }
}
