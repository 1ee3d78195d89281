//! conv: its bounds, and the choice of a kernel.
//!
//! Every kernel adds modulo the width of its accumulator. That is exact, since the finished sum is known to fit.

pub mod depthwise;
mod direct;
mod gemm;
mod geometry;
mod im2col;
pub mod tiles;

use crate::bytes::ensure;
use crate::epilogue::Sink;
use crate::graph::Loading;
use crate::interval::{Interval, WideSum};
use crate::ops::Requant;
use crate::storage::View;
use crate::whg::Refusal;
use depthwise::Depthwise;
use gemm::Gemm;
pub use geometry::{Geometry, Window};

enum Kernel {
    Bytes(Gemm<tiles::Bytes>),
    Shorts(Gemm<tiles::Shorts>),
    Words(Gemm<tiles::Words>),
    Longs(Gemm<tiles::Longs>),
    Depthwise(Depthwise),
    Direct,
}

pub struct Conv {
    pub geometry: Geometry,
    weights: Vec<i64>,
    kernel: Kernel,
}

/// The intervals of a conv's operands, and of its sums.
struct Ranges {
    source: Interval,
    weights: Interval,
    acc: Interval,
}

impl Conv {
    pub fn load(loading: &mut Loading) -> Option<(Conv, Requant)> {
        let geometry = load_geometry(loading)?;
        let width = loading.payload.u32()?;
        let mut requant = Requant::parse(&mut loading.payload, loading.out_channels)?;
        let weights = loading.payload.signed_array(geometry.taps.checked_mul(loading.out_channels)?, width)?;

        let padded = geometry.windows.iter().any(|window| window.pad > 0);
        let source = if padded { loading.source.hull(Interval::point(0)) } else { loading.source };
        let mut ranges = Ranges { source, weights: Interval::spanning(&weights), acc: Interval::EMPTY };
        let narrow = ranges.weights.within(Interval::I32);
        loading.fits_acc32 &= narrow;
        for (channel, row) in weights.chunks(geometry.taps).enumerate() {
            let acc = if narrow { bound_narrow_row(row, source) } else { bound_wide_row(row, source)? };
            requant.bound(channel, acc, loading)?;
            ranges.acc = ranges.acc.hull(acc);
        }
        let kernel = choose_kernel(geometry, &weights, &ranges);
        Some((Conv { geometry, weights, kernel }, requant))
    }

    pub fn run(&self, source: &View, sink: &mut Sink) -> Result<(), Refusal> {
        let [down, across] = self.geometry.windows;
        let mostly_padding = down.pad > source.shape.height || across.pad > source.shape.width;
        match &self.kernel {
            _ if mostly_padding => direct::run(self.geometry, &self.weights, source, sink),
            Kernel::Direct => direct::run(self.geometry, &self.weights, source, sink),
            Kernel::Depthwise(depthwise) => depthwise.run(source, sink),
            Kernel::Bytes(gemm) => gemm.run(source, sink),
            Kernel::Shorts(gemm) => gemm.run(source, sink),
            Kernel::Words(gemm) => gemm.run(source, sink),
            Kernel::Longs(gemm) => gemm.run(source, sink),
        }
    }
}

fn load_geometry(loading: &mut Loading) -> Option<Geometry> {
    let payload = &mut loading.payload;
    ensure(payload.u32()? == loading.out_channels)?;
    let kernels = [payload.positive_u32()?, payload.positive_u32()?];
    let strides = [payload.positive_u32()?, payload.positive_u32()?];
    let pads = [payload.u32()?, payload.u32()?];
    let groups = payload.positive_u32()?;
    ensure(loading.in_channels.is_multiple_of(groups) && loading.out_channels.is_multiple_of(groups))?;
    let fan_in = loading.in_channels / groups;
    Some(Geometry {
        windows: [0, 1].map(|axis| Window { kernel: kernels[axis], stride: strides[axis], pad: pads[axis] }),
        groups,
        fan_in,
        fan_out: loading.out_channels / groups,
        taps: fan_in.checked_mul(kernels[0])?.checked_mul(kernels[1])?,
    })
}

/// A payload holds under 2^32 bytes, so weights within i32 sum to under 2^61.
fn bound_narrow_row(weights: &[i64], source: Interval) -> Interval {
    let positive = i128::from(weights.iter().map(|&weight| weight.max(0)).sum::<i64>());
    let negative = i128::from(weights.iter().map(|&weight| weight.min(0)).sum::<i64>());
    Interval { lo: positive * source.lo + negative * source.hi, hi: positive * source.hi + negative * source.lo }
}

fn bound_wide_row(weights: &[i64], source: Interval) -> Option<Interval> {
    let (mut lo, mut hi) = (WideSum::default(), WideSum::default());
    for &weight in weights {
        let term = source.times(weight);
        lo.add(term.lo);
        hi.add(term.hi);
    }
    Some(Interval { lo: lo.total()?, hi: hi.total()? })
}

fn choose_kernel(geometry: Geometry, weights: &[i64], ranges: &Ranges) -> Kernel {
    let operands = ranges.source.hull(ranges.weights);
    let sums_fit_i32 = ranges.acc.within(Interval::I32);
    if geometry.fan_in == 1 && geometry.fan_out < tiles::ROWS {
        // A tile's rows would be mostly empty.
        return if sums_fit_i32 { Kernel::Depthwise(Depthwise::new(geometry, weights)) } else { Kernel::Direct };
    }
    // The byte tile takes the source less its lower end, and saturates each pair of products to i16.
    let bytes_fit = ranges.source.span() <= Interval::U8.hi && ranges.weights.within(Interval::I8);
    if sums_fit_i32 && bytes_fit && 2 * ranges.source.span() * ranges.weights.peak() <= Interval::I16.hi {
        Kernel::Bytes(Gemm::new(geometry, weights, ranges.source.lo as i64))
    } else if sums_fit_i32 && operands.within(Interval::I16) {
        Kernel::Shorts(Gemm::new(geometry, weights, 0))
    } else if operands.within(Interval::I32) {
        Kernel::Words(Gemm::new(geometry, weights, 0))
    } else {
        Kernel::Longs(Gemm::new(geometry, weights, 0))
    }
}
