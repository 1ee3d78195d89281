//! A starting point: replace `load` and `decode` with calls into your own runtime.
//!
//! It computes a graph of one 1x1 conv, with 8-bit weights and a shift that rounds down, whose input requires a range
//! within i32. It declines every other graph.

use std::ops::RangeInclusive;

use crate::whg::{self, Model, Refusal, Tensor};

const MAX_ELEMENTS: usize = 1 << 26;
const MAX_CHANNELS: usize = 1 << 16;

pub struct Runtime {
    in_channels: usize,
    out_channels: usize,
    required: RangeInclusive<i64>,
    shift: u64,
    weights: Vec<i64>,
}

impl Model for Runtime {
    fn load(graph: &[u8]) -> Result<Self, Refusal> {
        let records = graph.strip_prefix(b"WHG1").ok_or(Refusal::ModelMismatch)?;
        read_conv(&mut Cursor(records)).ok_or(Refusal::Unsupported)
    }

    fn decode(&mut self, inputs: &[Tensor], scalars: &[i64]) -> Result<Vec<Tensor>, Refusal> {
        let ([x], []) = (inputs, scalars) else { return Err(Refusal::GeometryMismatch) };
        let &[channels, height, width] = &x.shape[..] else { return Err(Refusal::GeometryMismatch) };
        if channels != self.in_channels || !(1..=MAX_ELEMENTS).contains(&x.data.len()) {
            return Err(Refusal::GeometryMismatch);
        }
        let plane = height * width;
        if self.out_channels * plane > MAX_ELEMENTS {
            return Err(Refusal::GeometryMismatch);
        }
        if !x.data.iter().all(|value| self.required.contains(value)) {
            return Err(Refusal::FieldRange);
        }

        whg::path(if channels == 1 { "one-channel" } else { "many-channels" });
        let mut data = Vec::new();
        for filter in self.weights.chunks(channels) {
            for at in 0..plane {
                let acc: i64 =
                    filter.iter().zip(x.data.chunks(plane)).map(|(weight, values)| weight * values[at]).sum();
                data.push(acc >> self.shift);
            }
        }
        Ok(vec![Tensor { shape: vec![self.out_channels, height, width], data }])
    }
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn take(&mut self, bytes: usize) -> Option<u64> {
        let (field, rest) = self.0.split_at_checked(bytes)?;
        self.0 = rest;
        Some(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn expect(&mut self, bytes: usize, values: &[u64]) -> Option<()> {
        values.iter().all(|&value| self.take(bytes) == Some(value)).then_some(())
    }
}

fn read_conv(cursor: &mut Cursor) -> Option<Runtime> {
    cursor.expect(4, &[0x101, 2, 1])?; // two tensors and one node
    cursor.expect(2, &[1, 1, 0, 0])?; // one input and one output
    cursor.expect(8, &[MAX_ELEMENTS as u64])?;
    cursor.expect(4, &[0; 8])?; // the input is tensor 0, and declares no extents
    cursor.expect(4, &[1])?; // the output is tensor 1

    let in_channels = cursor.take(4)? as usize;
    cursor.expect(4, &[0x280])?; // a require
    let (lo, hi) = (cursor.take(8)? as i64, cursor.take(8)? as i64);
    let out_channels = cursor.take(4)? as usize;
    cursor.expect(4, &[0x80, 0, 0, 0, 0])?; // no check

    cursor.expect(4, &[0x10101, 0, 1])?; // a conv from tensor 0 to tensor 1
    let payload_fills_graph = cursor.take(4)? == cursor.0.len() as u64;
    cursor.expect(4, &[out_channels as u64])?;
    cursor.expect(4, &[1, 1, 1, 1, 0, 0])?; // kernel, stride and pad
    cursor.expect(4, &[1, 1])?; // groups, and bytes in a weight
    cursor.expect(1, &[0, 0, 0, 1, 0, 0, 0, 0])?; // floor, no bias, no multiplier, one shift
    let shift = cursor.take(1)?;
    let weights: Vec<i64> = cursor.0.iter().map(|&byte| i64::from(byte as i8)).collect();

    // Within these limits no sum can leave i64, so there are no bounds to work out.
    let channels_fit = (1..=MAX_CHANNELS).contains(&in_channels) && out_channels > 0;
    let values_fit = i32::try_from(lo).is_ok() && i32::try_from(hi).is_ok() && lo <= hi && shift <= 63;
    let supported = payload_fills_graph && channels_fit && values_fit && weights.len() == in_channels * out_channels;
    supported.then_some(Runtime { in_channels, out_channels, required: lo..=hi, shift, weights })
}
