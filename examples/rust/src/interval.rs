//! The intervals of load step 8.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub lo: i128,
    pub hi: i128,
}

impl Interval {
    pub const U8: Interval = Interval::new(0, u8::MAX as i64);
    pub const I8: Interval = Interval::new(i8::MIN as i64, i8::MAX as i64);
    pub const I16: Interval = Interval::new(i16::MIN as i64, i16::MAX as i64);
    pub const I32: Interval = Interval::new(i32::MIN as i64, i32::MAX as i64);
    pub const I64: Interval = Interval::new(i64::MIN, i64::MAX);
    /// Its hull with any interval is that interval.
    pub const EMPTY: Interval = Interval { lo: i128::MAX, hi: -i128::MAX };

    pub const fn new(lo: i64, hi: i64) -> Self {
        Interval { lo: lo as i128, hi: hi as i128 }
    }

    pub fn point(value: i64) -> Self {
        Interval::new(value, value)
    }

    /// There must be at least one value.
    pub fn spanning(values: &[i64]) -> Self {
        let (lo, hi) = values.iter().fold((i64::MAX, i64::MIN), |(lo, hi), &value| (lo.min(value), hi.max(value)));
        Interval::new(lo, hi)
    }

    pub fn hull(self, other: Self) -> Self {
        Interval { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    pub fn plus(self, term: i64) -> Self {
        Interval { lo: self.lo + i128::from(term), hi: self.hi + i128::from(term) }
    }

    /// The interval must be within i64.
    pub fn times(self, factor: i64) -> Self {
        let (a, b) = (self.lo * i128::from(factor), self.hi * i128::from(factor));
        Interval { lo: a.min(b), hi: a.max(b) }
    }

    pub fn clamped(self, to: Self) -> Self {
        Interval { lo: self.lo.clamp(to.lo, to.hi), hi: self.hi.clamp(to.lo, to.hi) }
    }

    pub fn within(self, outer: Self) -> bool {
        outer.lo <= self.lo && self.hi <= outer.hi
    }

    pub fn meets(self, other: Self) -> bool {
        self.lo <= other.hi && other.lo <= self.hi
    }

    pub fn if_within_i64(self) -> Option<Self> {
        self.within(Interval::I64).then_some(self)
    }

    pub fn span(self) -> i128 {
        self.hi - self.lo
    }

    /// The largest magnitude.
    pub fn peak(self) -> i128 {
        self.lo.abs().max(self.hi.abs())
    }
}

/// A sum that may pass 128 bits on its way to a small total.
#[derive(Default)]
pub struct WideSum {
    low: i128,
    wraps: i64,
}

impl WideSum {
    pub fn add(&mut self, term: i128) {
        let (low, wrapped) = self.low.overflowing_add(term);
        self.low = low;
        if wrapped {
            self.wraps += term.signum() as i64;
        }
    }

    pub fn total(&self) -> Option<i128> {
        (self.wraps == 0).then_some(self.low)
    }
}
