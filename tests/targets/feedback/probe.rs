//! The twin of probe.c.

#[path = "../../../whgfuzz/_kits/rust/src/whg/mod.rs"]
mod whg;

use std::hint::black_box;
use whg::{Model, Refusal, Tensor};

struct Probe;

impl Model for Probe {
    fn load(graph: &[u8]) -> Result<Self, Refusal> {
        let word = u32::from_le_bytes(graph[..4].try_into().unwrap());
        let mut at = 4;
        while black_box(at) < graph.len() {
            at += 1;
        }
        if black_box(word) == 1518500250 {
            whg::path("magic");
            whg::path("\"\\\né");
            whg::path("magic");
        }
        match word as i32 {
            -77 => whg::path("bad \u{fffd}"),
            70001 => _ = black_box(1_u8),
            900001 => _ = black_box(2_u64),
            _ => {}
        }
        Ok(Probe)
    }

    fn decode(&mut self, _: &[Tensor], _: &[i64]) -> Result<Vec<Tensor>, Refusal> {
        Err(Refusal::FieldRange)
    }
}

fn main() -> std::process::ExitCode {
    whg::serve::<Probe>()
}
