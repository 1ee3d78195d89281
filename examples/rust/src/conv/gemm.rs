//! A conv as a blocked matrix product, of weights packed at load and patches packed a block at a time.

use std::ops::Range;

use super::im2col::Patches;
use super::tiles::{Sums, Tile, COLUMNS, ROWS};
use super::Geometry;
use crate::epilogue::Sink;
use crate::storage::{Lane, View};
use crate::whg::{self, Refusal};

/// A block of patches is so many positions by so many taps, which keeps it in cache.
const BLOCK_POSITIONS: usize = 4 * COLUMNS;
const BLOCK_TAPS: usize = 128;

pub struct Gemm<T: Tile> {
    geometry: Geometry,
    /// The taps, rounded up to whole bundles.
    depth: usize,
    /// A panel holds `ROWS` result channels of one group, filled up with zeros.
    panels_per_group: usize,
    panels: Vec<T::Weight>,
    /// It is taken from every source value, and each result channel's correction puts it back.
    zero_point: i64,
    corrections: Vec<i64>,
}

/// Where a tap of one row or column goes in a panel of `lines` of them.
fn packed_index<T: Tile>(lines: usize, line: usize, tap: usize) -> usize {
    (tap / T::BUNDLE * lines + line) * T::BUNDLE + tap % T::BUNDLE
}

impl<T: Tile> Gemm<T> {
    pub fn new(geometry: Geometry, weights: &[i64], zero_point: i64) -> Self {
        let depth = geometry.taps.next_multiple_of(T::BUNDLE);
        let panels_per_group = geometry.fan_out.div_ceil(ROWS);
        let mut panels = vec![T::Weight::default(); geometry.groups * panels_per_group * ROWS * depth];
        let mut corrections = Vec::new();
        for (out, filter) in weights.chunks(geometry.taps).enumerate() {
            let (group, row) = (out / geometry.fan_out, out % geometry.fan_out);
            let panel = &mut panels[(group * panels_per_group + row / ROWS) * ROWS * depth..];
            for (tap, &weight) in filter.iter().enumerate() {
                panel[packed_index::<T>(ROWS, row % ROWS, tap)] = T::Weight::narrow(weight);
            }
            corrections.push(filter.iter().copied().fold(0, i64::wrapping_add).wrapping_mul(zero_point));
        }
        Gemm { geometry, depth, panels_per_group, panels, zero_point, corrections }
    }

    pub fn run(&self, source: &View, sink: &mut Sink) -> Result<(), Refusal> {
        let patches = Patches { geometry: self.geometry, source, result: sink.result.shape };
        let plane = patches.result.plane();
        self.name_paths(&patches);

        let most_strips = plane.min(BLOCK_POSITIONS).div_ceil(COLUMNS);
        let mut block = vec![T::Value::default(); most_strips * COLUMNS * self.depth.min(BLOCK_TAPS)];
        let mut sums = Vec::new();
        for group in 0..self.geometry.groups {
            for start in (0..plane).step_by(BLOCK_POSITIONS) {
                let positions = start..plane.min(start + BLOCK_POSITIONS);
                sums.clear();
                sums.resize(self.panels_per_group * positions.len().div_ceil(COLUMNS), Sums::default());
                for first_tap in (0..self.depth).step_by(BLOCK_TAPS) {
                    let taps = first_tap..self.depth.min(first_tap + BLOCK_TAPS);
                    self.pack(&patches, group, &positions, &taps, &mut block);
                    self.multiply(group, &taps, &block, &mut sums);
                }
                self.emit(group, &positions, &sums, sink)?;
            }
        }
        Ok(())
    }

    fn name_paths(&self, patches: &Patches) {
        whg::path(T::NAME);
        whg::path(if patches.is_pointwise() { "conv-1x1" } else { "im2col" });
        if self.zero_point != 0 {
            whg::path("gemm-zero-point");
        }
        if self.depth > BLOCK_TAPS {
            whg::path("gemm-tap-blocks");
        }
        if patches.result.plane() > BLOCK_POSITIONS {
            whg::path("gemm-position-blocks");
        }
    }

    /// Lays the block out as strips of `COLUMNS` positions. What is left over from the last block does no harm:
    /// spare taps meet weights of 0, and spare columns are not emitted.
    fn pack(
        &self,
        patches: &Patches,
        group: usize,
        positions: &Range<usize>,
        taps: &Range<usize>,
        block: &mut [T::Value],
    ) {
        let mut buffer = [0; BLOCK_POSITIONS];
        let gathered = &mut buffer[..positions.len()];
        for tap in taps.start..taps.end.min(self.geometry.taps) {
            patches.gather(group, tap, positions.start, gathered);
            for (strip, values) in block.chunks_mut(COLUMNS * taps.len()).zip(gathered.chunks(COLUMNS)) {
                let slots = strip[packed_index::<T>(COLUMNS, 0, tap - taps.start)..].chunks_mut(T::BUNDLE);
                for (slot, &value) in slots.zip(values) {
                    slot[0] = T::Value::narrow(value - self.zero_point);
                }
            }
        }
    }

    /// `sums` has a tile for each panel and strip.
    fn multiply(&self, group: usize, taps: &Range<usize>, block: &[T::Value], sums: &mut [Sums<T::Sum>]) {
        let strips = sums.len() / self.panels_per_group;
        for (index, tiles) in sums.chunks_mut(strips).enumerate() {
            let panel = &self.panels[(group * self.panels_per_group + index) * ROWS * self.depth..];
            let weights = &panel[ROWS * taps.start..ROWS * taps.end];
            for (tile, strip) in tiles.iter_mut().zip(block.chunks(COLUMNS * taps.len())) {
                T::add(weights, strip, tile);
            }
        }
    }

    fn emit(
        &self,
        group: usize,
        positions: &Range<usize>,
        sums: &[Sums<T::Sum>],
        sink: &mut Sink,
    ) -> Result<(), Refusal> {
        let strips = positions.len().div_ceil(COLUMNS);
        let mut buffer = [0; BLOCK_POSITIONS];
        let values = &mut buffer[..positions.len()];
        for row in 0..self.geometry.fan_out {
            let out = group * self.geometry.fan_out + row;
            let correction = self.corrections[out];
            for (values, tile) in values.chunks_mut(COLUMNS).zip(&sums[row / ROWS * strips..]) {
                for (value, &sum) in values.iter_mut().zip(&tile[row % ROWS]) {
                    *value = T::Sum::narrow(correction.wrapping_add(sum.into())).into();
                }
            }
            sink.put(out, positions.start, values)?;
        }
        Ok(())
    }
}
