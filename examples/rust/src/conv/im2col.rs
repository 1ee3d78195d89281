//! Gathers what one tap reads at a run of result positions.

use super::{Geometry, Window};
use crate::storage::{Shape, View};

pub struct Patches<'a> {
    pub geometry: Geometry,
    pub source: &'a View<'a>,
    pub result: Shape,
}

impl Patches<'_> {
    /// In a plain 1x1 conv, a tap reads a channel just as it is stored.
    pub fn is_pointwise(&self) -> bool {
        self.geometry.windows == [Window::POINT; 2]
    }

    /// Fills `out` for the positions from `start`, which may run over several rows.
    pub fn gather(&self, group: usize, tap: usize, start: usize, mut out: &mut [i64]) {
        let [down, across] = self.geometry.windows;
        let from = self.source.shape;
        let first_channel = group * self.geometry.fan_in;
        if self.is_pointwise() {
            return self.source.read((first_channel + tap) * from.plane() + start, 1, out);
        }
        let channel = first_channel + tap / (down.kernel * across.kernel);
        let (ky, kx) = (tap / across.kernel % down.kernel, tap % across.kernel);
        out.fill(0);
        let Some((inside, first_x)) = across.inside(0..self.result.width, kx, from.width) else { return };

        let (mut row, mut column) = (start / self.result.width, start % self.result.width);
        while !out.is_empty() {
            let (part, rest) = out.split_at_mut(out.len().min(self.result.width - column));
            let (first, end) = (inside.start.max(column), inside.end.min(column + part.len()));
            if let Some(y) = down.source_position(row, ky, from.height).filter(|_| first < end) {
                let x = first_x + (first - inside.start) * across.stride;
                let at = channel * from.plane() + y * from.width + x;
                self.source.read(at, across.stride, &mut part[first - column..end - column]);
            }
            (out, row, column) = (rest, row + 1, 0);
        }
    }
}
