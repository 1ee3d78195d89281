//! The elementwise work that runs on a step's values while they are still in cache.

use crate::graph::{Check, TensorInfo};
use crate::interval::Interval;
use crate::ops::{Elu, Lut16, Requant, Sigmoid};
use crate::storage::ViewMut;
use crate::whg::{self, Refusal};

/// A function of at most this many values is worked out once, at load.
const MAX_TABULATED: i128 = 256;

pub enum Stage {
    Requant(Requant),
    Lut16(Lut16),
    Sigmoid(Sigmoid),
    Elu(Elu),
    Table { first: i64, results: Vec<i64> },
    Clamp { lo: i64, hi: i64 },
    Require { lo: i64, hi: i64 },
}

impl Stage {
    /// The tensor's check, unless its interval proves it idle.
    pub fn checking(tensor: &TensorInfo) -> Option<Stage> {
        match tensor.check {
            Check::None => None,
            Check::Clamp(range) | Check::Require(range) if tensor.produced.within(range) => {
                whg::path("check-dropped");
                None
            }
            Check::Clamp(range) => Some(Stage::Clamp { lo: range.lo as i64, hi: range.hi as i64 }),
            Check::Require(range) => Some(Stage::Require { lo: range.lo as i64, hi: range.hi as i64 }),
        }
    }

    /// For a stage that cannot refuse and treats all channels alike.
    pub fn tabulated_if_narrow(self, source: Interval) -> Stage {
        if source.span() >= MAX_TABULATED {
            return self;
        }
        let first = source.lo as i64;
        let mut results: Vec<i64> = (first..=source.hi as i64).collect();
        self.apply(0, &mut results).expect("only a require refuses");
        Stage::Table { first, results }
    }

    fn name(&self) -> &'static str {
        match self {
            Stage::Requant(requant) => requant.name(),
            Stage::Lut16(lut) => lut.name(),
            Stage::Sigmoid(sigmoid) => sigmoid.name(),
            Stage::Elu(elu) => elu.name(),
            Stage::Table { .. } => "tabulated",
            Stage::Clamp { .. } => "clamp",
            Stage::Require { .. } => "require",
        }
    }

    fn apply(&self, channel: usize, values: &mut [i64]) -> Result<(), Refusal> {
        match self {
            Stage::Requant(requant) => requant.apply(channel, values),
            Stage::Lut16(lut) => lut.apply(values),
            Stage::Sigmoid(sigmoid) => sigmoid.apply(values),
            Stage::Elu(elu) => elu.apply(values),
            Stage::Table { first, results } => values.iter_mut().for_each(|x| *x = results[(*x - first) as usize]),
            Stage::Clamp { lo, hi } => values.iter_mut().for_each(|x| *x = (*x).max(*lo).min(*hi)),
            Stage::Require { lo, hi } => {
                let found = Interval::spanning(values);
                if !found.within(Interval::new(*lo, *hi)) {
                    return Err(Refusal::FieldRange);
                }
            }
        }
        Ok(())
    }
}

/// Where a kernel sends its values: through the stages, and into the result.
pub struct Sink<'a> {
    stages: &'a [Stage],
    pub result: ViewMut<'a>,
}

impl<'a> Sink<'a> {
    pub fn new(stages: &'a [Stage], result: ViewMut<'a>) -> Self {
        stages.iter().for_each(|stage| whg::path(stage.name()));
        whg::path(result.storage.name());
        Sink { stages, result }
    }

    pub fn treats_channels_alike(&self) -> bool {
        !self.stages.iter().any(|stage| matches!(stage, Stage::Requant(requant) if requant.is_per_channel()))
    }

    /// `values` must not be empty. They may run on into later channels if those are treated alike.
    pub fn put(&mut self, channel: usize, position: usize, values: &mut [i64]) -> Result<(), Refusal> {
        self.stages.iter().try_for_each(|stage| stage.apply(channel, values))?;
        self.result.write(channel * self.result.shape.plane() + position, values);
        Ok(())
    }
}
