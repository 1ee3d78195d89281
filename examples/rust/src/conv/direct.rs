//! The kernel for any conv. It visits only the taps that miss the padding.

use super::Geometry;
use crate::epilogue::Sink;
use crate::storage::View;
use crate::whg::{self, Refusal};

pub fn run(geometry: Geometry, weights: &[i64], source: &View, sink: &mut Sink) -> Result<(), Refusal> {
    whg::path("conv-direct");
    let [down, across] = geometry.windows;
    let (from, to) = (source.shape, sink.result.shape);
    let (mut sums, mut gathered) = (vec![0_i64; to.width], vec![0_i64; to.width]);
    let spans: Vec<_> = (0..across.kernel).map(|kx| across.inside(0..to.width, kx, from.width)).collect();
    for (out, filter) in weights.chunks(geometry.taps).enumerate() {
        let first_channel = out / geometry.fan_out * geometry.fan_in;
        for row in 0..to.height {
            sums.fill(0);
            for (index, filter_row) in filter.chunks(across.kernel).enumerate() {
                let (channel, ky) = (first_channel + index / down.kernel, index % down.kernel);
                let Some(y) = down.source_position(row, ky, from.height) else { continue };
                for (&weight, span) in filter_row.iter().zip(&spans) {
                    let Some((columns, x)) = span else { continue };
                    let values = &mut gathered[..columns.len()];
                    source.read(channel * from.plane() + y * from.width + x, across.stride, values);
                    for (sum, &value) in sums[columns.clone()].iter_mut().zip(&*values) {
                        *sum = sum.wrapping_add(weight.wrapping_mul(value));
                    }
                }
            }
            sink.put(out, row * to.width, &mut sums)?;
        }
    }
    Ok(())
}
