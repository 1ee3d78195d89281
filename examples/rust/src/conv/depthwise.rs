//! Convs in which each result channel reads one source channel, and whose sums fit i32.

use super::Geometry;
use crate::cpu::prefer_avx2;
use crate::epilogue::Sink;
use crate::storage::{convert, View};
use crate::whg::{self, Refusal};

pub struct Depthwise {
    geometry: Geometry,
    /// Modulo 2^32, like the source's values.
    weights: Vec<i32>,
}

impl Depthwise {
    pub fn new(geometry: Geometry, weights: &[i64]) -> Self {
        Depthwise { geometry, weights: weights.iter().map(|&weight| weight as i32).collect() }
    }

    /// Copies each plane into a border of zeros, so that no tap needs a test.
    pub fn run(&self, source: &View, sink: &mut Sink) -> Result<(), Refusal> {
        let Geometry { windows: [down, across], fan_out, taps, .. } = self.geometry;
        let (from, to) = (source.shape, sink.result.shape);
        let is_3x3 = down.kernel == 3 && across.kernel == 3 && across.stride == 1;
        whg::path(match across.stride {
            _ if is_3x3 => "depthwise-3x3",
            1 => "depthwise",
            _ => "depthwise-strided",
        });
        let pitch = from.width + 2 * across.pad;
        let mut padded = vec![0_i32; (from.height + 2 * down.pad) * pitch];
        let (mut sums, mut values) = (vec![0_i32; to.width], vec![0_i64; to.width]);
        for channel in 0..from.channels {
            for y in 0..from.height {
                let row = &mut padded[(y + down.pad) * pitch + across.pad..][..from.width];
                source.read(channel * from.plane() + y * from.width, 1, row);
            }
            for out in channel * fan_out..(channel + 1) * fan_out {
                let filter = &self.weights[out * taps..][..taps];
                for row in 0..to.height {
                    let window = &padded[row * down.stride * pitch..];
                    if is_3x3 {
                        row_3x3(filter, window, pitch, &mut sums);
                    } else {
                        self.any_row(filter, window, pitch, &mut sums);
                    }
                    convert(&sums, &mut values);
                    sink.put(out, row * to.width, &mut values)?;
                }
            }
        }
        Ok(())
    }

    fn any_row(&self, filter: &[i32], window: &[i32], pitch: usize, sums: &mut [i32]) {
        let [_, across] = self.geometry.windows;
        sums.fill(0);
        for (ky, filter_row) in filter.chunks(across.kernel).enumerate() {
            for (kx, &weight) in filter_row.iter().enumerate().filter(|(_, &weight)| weight != 0) {
                let values = &window[ky * pitch + kx..];
                if across.stride == 1 {
                    add_scaled(weight, values, sums);
                } else {
                    add_scaled_strided(weight, values, across.stride, sums);
                }
            }
        }
    }
}

fn add_scaled(weight: i32, values: &[i32], sums: &mut [i32]) {
    prefer_avx2!(add_scaled(weight, values, sums));
    add_scaled_strided(weight, values, 1, sums);
}

#[inline]
pub fn add_scaled_strided(weight: i32, values: &[i32], stride: usize, sums: &mut [i32]) {
    for (column, sum) in sums.iter_mut().enumerate() {
        *sum = sum.wrapping_add(weight.wrapping_mul(values[column * stride]));
    }
}

fn row_3x3(filter: &[i32], window: &[i32], pitch: usize, sums: &mut [i32]) {
    prefer_avx2!(row_3x3(filter, window, pitch, sums));
    portable_row_3x3(filter, window, pitch, sums);
}

pub fn portable_row_3x3(filter: &[i32], window: &[i32], pitch: usize, sums: &mut [i32]) {
    for (column, sum) in sums.iter_mut().enumerate() {
        let product = |tap: usize| filter[tap].wrapping_mul(window[tap / 3 * pitch + column + tap % 3]);
        *sum = (0..9).map(product).fold(0, i32::wrapping_add);
    }
}
