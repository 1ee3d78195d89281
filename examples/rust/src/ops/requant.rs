//! The requantisation block, which is also the whole of rq.

use super::rounding::{Rounding, Shifter};
use crate::bytes::{ensure, Cursor};
use crate::cpu::prefer_avx2;
use crate::graph::Loading;
use crate::interval::Interval;

/// One channel's parameters.
#[derive(Clone, Copy)]
pub struct Scale {
    pub pre: i64,
    pub multiplier: i64,
    pub shift: u32,
    pub post: i64,
}

/// From the cheapest. Each can do the work of those before it, so a block takes the last that any channel needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kernel {
    Product32,
    Product64,
    Product128,
}

pub struct Requant {
    rounding: Rounding,
    /// One for each channel, or one for all: a few bytes can declare 2^32 - 1 channels.
    scales: Vec<Scale>,
    kernel: Kernel,
    only_adds: bool,
}

impl Requant {
    /// Reads the block. `bound` must then see each channel.
    pub fn parse(payload: &mut Cursor, channels: usize) -> Option<Self> {
        let rounding = Rounding::load(payload)?;
        let (bias_kind, multiplier_kind, shift_kind) = (payload.u8_at_most(2)?, payload.u8()?, payload.u8()?);
        let (multiplier_width, bias_width) = (payload.u8()?, payload.u8()?);
        payload.zeros(2)?;
        let count = |kind| match kind {
            1 => Some(1),
            2 => Some(channels),
            _ => None,
        };
        let multipliers = match (multiplier_kind, multiplier_width) {
            (0, 0) => vec![1],
            (kind, 4 | 8) => payload.signed_array(count(kind)?, multiplier_width.into())?,
            _ => return None,
        };
        let shifts = payload.take(count(shift_kind)?)?;
        ensure(shifts.iter().all(|&shift| shift <= 127))?;
        let biases = match (bias_kind, bias_width) {
            (0, 0) => vec![0],
            (1 | 2, 4 | 8) => payload.signed_array(channels, bias_width.into())?,
            _ => return None,
        };

        let scale = |channel| {
            let bias = of_channel(&biases, channel);
            let (pre, post) = if bias_kind == 1 { (bias, 0) } else { (0, bias) };
            Scale {
                pre,
                multiplier: of_channel(&multipliers, channel),
                shift: of_channel(shifts, channel).into(),
                post,
            }
        };
        let scales: Vec<Scale> = (0..multipliers.len().max(shifts.len()).max(biases.len())).map(scale).collect();
        let only_adds = scales.iter().all(|scale| scale.multiplier == 1 && scale.shift == 0);
        Some(Requant { rounding, scales, kernel: Kernel::Product32, only_adds })
    }

    pub fn load_rq(loading: &mut Loading) -> Option<Self> {
        let mut requant = Requant::parse(&mut loading.payload, loading.out_channels)?;
        (0..requant.scales.len()).try_for_each(|channel| requant.bound(channel, loading.source, loading))?;
        Some(requant)
    }

    /// Carries a channel's accumulator through each stage, and widens the kernel to suit.
    pub fn bound(&mut self, channel: usize, acc: Interval, loading: &mut Loading) -> Option<()> {
        let Scale { pre, multiplier, shift, post } = of_channel(&self.scales, channel);
        let biased = acc.if_within_i64()?.plus(pre).if_within_i64()?;
        let product = biased.times(multiplier);
        let [lo, hi] = [product.lo, product.hi].map(|end| self.rounding.shift_wide(end, shift));
        let q = Interval { lo, hi }.if_within_i64()?;
        loading.result = loading.result.hull(q.plus(post).if_within_i64()?);

        let limited = [acc, biased, q, Interval::spanning(&[pre, multiplier, post])];
        loading.fits_acc32 &= shift <= 63 && limited.iter().all(|stage| stage.within(Interval::I32));

        let needed = if shift > Shifter::MAX_SHIFT || product.peak() > Shifter::MAX_MAGNITUDE {
            Kernel::Product128
        } else if biased.within(Interval::I32) && i32::try_from(multiplier).is_ok() {
            Kernel::Product32
        } else {
            Kernel::Product64
        };
        self.kernel = self.kernel.max(needed);
        Some(())
    }

    pub fn is_per_channel(&self) -> bool {
        self.scales.len() > 1
    }

    pub fn name(&self) -> &'static str {
        match self.kernel {
            _ if self.only_adds => "requant-add",
            Kernel::Product32 => "requant-32",
            Kernel::Product64 => "requant-64",
            Kernel::Product128 => "requant-128",
        }
    }

    pub fn apply(&self, channel: usize, values: &mut [i64]) {
        let scale = of_channel(&self.scales, channel);
        match self.kernel {
            _ if self.only_adds => values.iter_mut().for_each(|value| *value += scale.pre + scale.post),
            Kernel::Product32 => product32(scale, self.rounding.shifter(scale.shift), values),
            Kernel::Product64 => product64(scale, self.rounding.shifter(scale.shift), values),
            Kernel::Product128 => product128(scale, self.rounding, values),
        }
    }
}

fn of_channel<T: Copy>(items: &[T], channel: usize) -> T {
    match items {
        [for_all] => *for_all,
        _ => items[channel],
    }
}

fn product32(scale: Scale, shifter: Shifter, values: &mut [i64]) {
    prefer_avx2!(requantise(scale, shifter, values));
    product64(scale, shifter, values);
}

pub fn product64(scale: Scale, shifter: Shifter, values: &mut [i64]) {
    for value in values {
        *value = shifter.apply((*value + scale.pre) * scale.multiplier) + scale.post;
    }
}

fn product128(scale: Scale, rounding: Rounding, values: &mut [i64]) {
    for value in values {
        let product = i128::from(*value + scale.pre) * i128::from(scale.multiplier);
        *value = rounding.shift_wide(product, scale.shift) as i64 + scale.post;
    }
}
