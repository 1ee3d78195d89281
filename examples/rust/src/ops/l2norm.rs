//! l2norm. It works on a strip of positions at a time, so that each channel is read in order.

use crate::epilogue::Sink;
use crate::graph::Loading;
use crate::interval::Interval;
use crate::storage::View;
use crate::whg::{self, Refusal};

const STRIP: usize = 64;

pub struct L2Norm {
    out_frac: u32,
    eps: u64,
    /// Whether the sum of squares and the scaled values fit 64 bits.
    narrow: bool,
}

impl L2Norm {
    pub fn load(loading: &mut Loading) -> Option<Self> {
        let out_frac = loading.payload.u8_at_most(62)?;
        loading.payload.zeros(7)?;
        let eps = loading.payload.u64()?;
        let (source, peak) = (loading.source, loading.source.peak());
        let squares = (peak * peak).checked_mul(loading.in_channels as i128)?.checked_add(eps.into())?;
        let squares_fit = i64::try_from(squares).is_ok();
        loading.fits_acc32 &= squares_fit && i32::try_from(eps).is_ok();
        let one = 1 << out_frac;
        loading.result = Interval::new(if source.lo < 0 { -one } else { 0 }, if source.hi > 0 { one } else { 0 });
        Some(L2Norm { out_frac, eps, narrow: squares_fit && peak << out_frac <= 1 << 62 })
    }

    pub fn run(&self, source: &View, sink: &mut Sink) -> Result<(), Refusal> {
        if self.narrow {
            whg::path("l2norm-64");
            self.normalise::<u64>(source, sink)
        } else {
            whg::path("l2norm-128");
            self.normalise::<u128>(source, sink)
        }
    }

    fn normalise<W: Word>(&self, source: &View, sink: &mut Sink) -> Result<(), Refusal> {
        let plane = source.shape.plane();
        let mut buffer = [0_i64; STRIP];
        for start in (0..plane).step_by(STRIP) {
            let values = &mut buffer[..STRIP.min(plane - start)];
            let mut squares = [W::from(self.eps); STRIP];
            for channel in 0..source.shape.channels {
                source.read(channel * plane + start, 1, values);
                for (sum, x) in squares.iter_mut().zip(&*values) {
                    sum.add_square(x.unsigned_abs());
                }
            }
            let norms = &mut squares[..values.len()];
            norms.iter_mut().for_each(|sum| *sum = sum.root());
            for channel in 0..source.shape.channels {
                source.read(channel * plane + start, 1, values);
                // A norm of 0 comes only from values of 0.
                for (x, norm) in values.iter_mut().zip(&*norms).filter(|(x, _)| **x != 0) {
                    *x = x.signum() * norm.divide(x.unsigned_abs(), self.out_frac);
                }
                sink.put(channel, start, values)?;
            }
        }
        Ok(())
    }
}

trait Word: Copy + From<u64> {
    fn add_square(&mut self, magnitude: u64);
    fn root(self) -> Self;
    /// `magnitude * 2^out_frac / self`, to the nearest.
    fn divide(self, magnitude: u64, out_frac: u32) -> i64;
}

impl Word for u64 {
    fn add_square(&mut self, magnitude: u64) {
        *self += magnitude * magnitude;
    }

    /// Past 2^52 the floating-point root can be one too high.
    fn root(self) -> u64 {
        let estimate = (self as f64).sqrt() as u64;
        if estimate * estimate > self {
            estimate - 1
        } else {
            estimate
        }
    }

    fn divide(self, magnitude: u64, out_frac: u32) -> i64 {
        (((magnitude << (out_frac + 1)) + self) / (2 * self)) as i64
    }
}

impl Word for u128 {
    fn add_square(&mut self, magnitude: u64) {
        *self += u128::from(magnitude) * u128::from(magnitude);
    }

    fn root(self) -> u128 {
        self.isqrt()
    }

    fn divide(self, magnitude: u64, out_frac: u32) -> i64 {
        (((u128::from(magnitude) << (out_frac + 1)) + self) / (2 * self)) as i64
    }
}
