//! sigmoid and elu, and the decay function that they share.

use crate::graph::Loading;
use crate::interval::Interval;

const ONE: i64 = 1 << 30;
const LOG2_E: u64 = 1_549_082_005;
const COEFFICIENTS: [i64; 5] = [7_356_204, -57_204_805, 257_158_261, -744_180_572, ONE];

struct Decay {
    in_frac: u32,
    /// Whether every magnitude times `LOG2_E` fits 64 bits.
    narrow: bool,
}

impl Decay {
    fn new(in_frac: u32, peak: i128) -> Self {
        Decay { in_frac, narrow: peak <= i128::from(u64::MAX / LOG2_E) }
    }

    /// About 2^30 * exp(-magnitude / 2^in_frac).
    fn of(&self, magnitude: u64) -> i64 {
        let scaled = if self.narrow {
            (magnitude * LOG2_E) >> self.in_frac
        } else {
            u64::try_from((u128::from(magnitude) * u128::from(LOG2_E)) >> self.in_frac).unwrap_or(u64::MAX)
        };
        let whole = scaled >> 30;
        if whole > 30 {
            return 0;
        }
        let fraction = scaled as i64 & (ONE - 1);
        COEFFICIENTS.iter().fold(0, |power, coefficient| coefficient + ((power * fraction) >> 30)) >> whole
    }
}

pub struct Sigmoid {
    decay: Decay,
    out_frac: u32,
}

impl Sigmoid {
    pub fn load(loading: &mut Loading) -> Option<Self> {
        let (in_frac, out_frac) = (loading.payload.u8_at_most(62)?, loading.payload.u8_at_most(30)?);
        loading.payload.zeros(2)?;
        loading.result = Interval::new(0, 1 << out_frac);
        Some(Sigmoid { decay: Decay::new(in_frac, loading.source.peak()), out_frac })
    }

    pub fn name(&self) -> &'static str {
        if self.decay.narrow {
            "sigmoid-64"
        } else {
            "sigmoid-128"
        }
    }

    pub fn apply(&self, values: &mut [i64]) {
        let one = 1 << self.out_frac;
        for x in values {
            let divisor = ONE + self.decay.of(x.unsigned_abs());
            let upper = if divisor == ONE { one } else { (ONE * one + divisor / 2) / divisor };
            *x = if *x >= 0 { upper } else { one - upper };
        }
    }
}

pub struct Elu {
    decay: Decay,
    alpha: i64,
}

impl Elu {
    pub fn load(loading: &mut Loading) -> Option<Self> {
        let in_frac = loading.payload.u8_at_most(62)?;
        loading.payload.zeros(3)?;
        let alpha = loading.payload.u32()? as i64;
        let Interval { lo, hi } = loading.source;
        loading.result = Interval { lo: if lo < 0 { (-alpha).into() } else { lo }, hi: hi.max(0) };
        loading.fits_acc32 &= i32::try_from(alpha).is_ok();
        // Only negative values decay.
        Some(Elu { decay: Decay::new(in_frac, -lo), alpha })
    }

    pub fn name(&self) -> &'static str {
        match (self.alpha, self.decay.narrow) {
            (0, _) => "elu-as-relu",
            (_, true) => "elu-64",
            (_, false) => "elu-128",
        }
    }

    pub fn apply(&self, values: &mut [i64]) {
        if self.alpha == 0 {
            return values.iter_mut().for_each(|x| *x = (*x).max(0));
        }
        for x in values.iter_mut().filter(|x| **x < 0) {
            *x = -((self.alpha * (ONE - self.decay.of(x.unsigned_abs())) + ONE / 2) >> 30);
        }
    }
}
