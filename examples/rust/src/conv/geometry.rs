//! Where a conv's taps land.

use std::ops::Range;

/// One axis of a conv.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Window {
    pub kernel: usize,
    pub stride: usize,
    pub pad: usize,
}

impl Window {
    pub const POINT: Window = Window { kernel: 1, stride: 1, pad: 0 };

    /// `None` if the kernel does not fit.
    pub fn result_extent(self, extent: u128) -> Option<u128> {
        let slack = (extent + 2 * self.pad as u128).checked_sub(self.kernel as u128)?;
        Some(slack / self.stride as u128 + 1)
    }

    /// The source position that a result position reads with a tap, unless that is padding.
    pub fn source_position(self, position: usize, tap: usize, extent: usize) -> Option<usize> {
        (position * self.stride + tap).checked_sub(self.pad).filter(|&inside| inside < extent)
    }

    /// Those of the result positions that read the source with a tap, and the source position of the first.
    pub fn inside(self, positions: Range<usize>, tap: usize, extent: usize) -> Option<(Range<usize>, usize)> {
        let first = self.pad.saturating_sub(tap).div_ceil(self.stride).max(positions.start);
        let end = (extent + self.pad).saturating_sub(tap).div_ceil(self.stride).min(positions.end);
        (first < end).then(|| (first..end, first * self.stride + tap - self.pad))
    }
}

#[derive(Clone, Copy)]
pub struct Geometry {
    /// Down, and across.
    pub windows: [Window; 2],
    pub groups: usize,
    /// The source and result channels of one group.
    pub fan_in: usize,
    pub fan_out: usize,
    /// The weights of one result channel.
    pub taps: usize,
}
