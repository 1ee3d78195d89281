//! lut16: a table with linear interpolation.

use super::rounding::{Rounding, Shifter};
use crate::graph::Loading;
use crate::interval::Interval;

const REACH: i64 = 32768;

pub struct Lut16 {
    step: u32,
    shifter: Shifter,
    /// The last entry is there twice, so that every entry has a successor.
    table: Vec<i32>,
}

impl Lut16 {
    pub fn load(loading: &mut Loading) -> Option<Self> {
        let payload = &mut loading.payload;
        let (step, rounding) = (payload.u8_at_most(16)?, Rounding::load(payload)?);
        let width = payload.u8().filter(|width| matches!(width, 2 | 4))?;
        payload.zeros(1)?;
        let entries = payload.signed_array((1 << (16 - step)) + 1, width.into())?;
        loading.result = Interval::spanning(&entries);
        let table = entries.iter().chain(entries.last()).map(|&entry| entry as i32).collect();
        Some(Lut16 { step, shifter: rounding.shifter(step), table })
    }

    pub fn name(&self) -> &'static str {
        if self.step == 0 {
            "lut16-direct"
        } else {
            "lut16-interpolated"
        }
    }

    pub fn apply(&self, values: &mut [i64]) {
        let position = |x: i64| x.clamp(-REACH, REACH) + REACH;
        if self.step == 0 {
            return values.iter_mut().for_each(|x| *x = self.table[position(*x) as usize].into());
        }
        for x in values {
            let index = (position(*x) >> self.step) as usize;
            let offset = position(*x) & ((1 << self.step) - 1);
            let (here, next) = (i64::from(self.table[index]), i64::from(self.table[index + 1]));
            *x = here + self.shifter.apply((next - here) * offset);
        }
    }
}
