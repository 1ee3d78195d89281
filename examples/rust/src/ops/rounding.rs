//! Division by a power of two, in the three modes.

use crate::bytes::Cursor;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Floor,
    HalfUp,
    HalfEven,
}

impl Rounding {
    pub fn load(payload: &mut Cursor) -> Option<Self> {
        [Rounding::Floor, Rounding::HalfUp, Rounding::HalfEven].get(usize::from(payload.u8()?)).copied()
    }

    /// Compares the remainder with a half, because adding the half first overflows with a shift of 127.
    pub fn shift_wide(self, value: i128, shift: u32) -> i128 {
        let quotient = value >> shift;
        let divisor = 1_u128 << shift;
        let twice_remainder = 2 * (value as u128 & (divisor - 1));
        match self {
            Rounding::Floor => quotient,
            _ if twice_remainder < divisor => quotient,
            Rounding::HalfEven if twice_remainder == divisor => quotient + (quotient & 1),
            _ => quotient + 1,
        }
    }

    pub fn shifter(self, shift: u32) -> Shifter {
        let half = (1 << shift) >> 1;
        match self {
            Rounding::HalfUp => Shifter { shift, nudge: half, parity_mask: 0 },
            Rounding::HalfEven if shift > 0 => Shifter { shift, nudge: half - 1, parity_mask: 1 },
            _ => Shifter { shift, nudge: 0, parity_mask: 0 },
        }
    }
}

/// Rounds without a branch, for shifts up to `MAX_SHIFT` and magnitudes up to `MAX_MAGNITUDE`.
#[derive(Clone, Copy)]
pub struct Shifter {
    pub shift: u32,
    pub nudge: i64,
    /// With 1, an odd quotient nudges a tie upward.
    pub parity_mask: i64,
}

impl Shifter {
    pub const MAX_SHIFT: u32 = 62;
    pub const MAX_MAGNITUDE: i128 = 1 << 62;

    pub fn apply(self, value: i64) -> i64 {
        (value + self.nudge + ((value >> self.shift) & self.parity_mask)) >> self.shift
    }
}
