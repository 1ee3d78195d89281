//! A loaded graph, and its decodes: first every shape, then the steps.

use crate::arena::Arena;
use crate::bytes::ensure;
use crate::cpu;
use crate::epilogue::Sink;
use crate::fusion::{self, Head, Step};
use crate::graph::Graph;
use crate::storage::Shape;
use crate::whg::{self, Model, Profile, Refusal, Tensor};

/// Elementwise work goes through a buffer of this many values, which stays in the first-level cache.
const CHUNK: usize = 512;

pub struct Runtime {
    graph: Graph,
    steps: Vec<Step>,
    arena: Arena,
}

impl Model for Runtime {
    fn load(bytes: &[u8]) -> Result<Self, Refusal> {
        let (graph, ops) = Graph::load(bytes).ok_or(Refusal::ModelMismatch)?;
        Ok(Runtime { steps: fusion::schedule(&graph, ops), arena: Arena::new(&graph), graph })
    }

    fn profile(&self) -> Option<Profile> {
        Some(if self.graph.fits_acc32 { Profile::Acc32 } else { Profile::Acc64 })
    }

    fn decode(&mut self, inputs: &[Tensor], scalars: &[i64]) -> Result<Vec<Tensor>, Refusal> {
        let shapes = settle_shapes(&self.graph, inputs, scalars).ok_or(Refusal::GeometryMismatch)?;
        whg::path(if cpu::has_avx2() { "avx2" } else { "portable" });
        self.arena.plan(&self.steps, shapes);
        for step in &self.steps {
            run(step, inputs, &mut self.arena)?;
        }
        Ok(self.graph.outputs.iter().map(|&id| export(&self.arena, id)).collect())
    }
}

/// Covers the nodes that fusion removed too, since they can still refuse a shape.
fn settle_shapes(graph: &Graph, inputs: &[Tensor], scalars: &[i64]) -> Option<Vec<Shape>> {
    ensure(inputs.len() == graph.inputs.len() && scalars.is_empty())?;
    let mut shapes = vec![Shape::default(); graph.tensors.len()];
    for (&id, input) in graph.inputs.iter().zip(inputs) {
        let tensor = &graph.tensors[id];
        let &[channels, height, width] = &input.shape[..] else { return None };
        ensure(channels == tensor.channels && (1..=graph.max_elements).contains(&input.data.len()))?;
        for (extent, most) in [height, width].into_iter().zip(tensor.max_extents) {
            ensure(most.is_none_or(|most| extent as u128 <= most))?;
        }
        shapes[id] = Shape { channels, height, width };
    }
    for link in &graph.links {
        let (source, channels) = (shapes[link.source], graph.tensors[link.result].channels);
        let [down, across] = link.windows;
        let height = down.result_extent(source.height as u128)?;
        let width = across.result_extent(source.width as u128)?;
        ensure(channels as u128 * height * width <= graph.max_elements as u128)?;
        shapes[link.result] = Shape { channels, height: height as usize, width: width as usize };
    }
    Some(shapes)
}

fn run(step: &Step, inputs: &[Tensor], arena: &mut Arena) -> Result<(), Refusal> {
    if step.fused_nodes > 0 {
        whg::path(if matches!(step.head, Head::Conv { .. }) { "fused-into-conv" } else { "fused-elementwise" });
    }
    match &step.head {
        Head::Input { position } => {
            let data = &inputs[*position].data;
            let mut sink = Sink::new(&step.stages, arena.view_mut(step.result));
            stream(&mut sink, |start, out| out.copy_from_slice(&data[start..start + out.len()]))
        }
        Head::Copy { source } => {
            let (source, result) = arena.source_and_result(*source, step.result);
            stream(&mut Sink::new(&step.stages, result), |start, out| source.read(start, 1, out))
        }
        Head::Conv { source, conv } => {
            let (source, result) = arena.source_and_result(*source, step.result);
            conv.run(&source, &mut Sink::new(&step.stages, result))
        }
        Head::L2Norm { source, norm } => {
            let (source, result) = arena.source_and_result(*source, step.result);
            norm.run(&source, &mut Sink::new(&step.stages, result))
        }
    }
}

/// Sends a whole tensor through the sink, as one long channel if no stage tells channels apart.
fn stream(sink: &mut Sink, read: impl Fn(usize, &mut [i64])) -> Result<(), Refusal> {
    let shape = sink.result.shape;
    let (channels, length) =
        if sink.treats_channels_alike() { (1, shape.elements()) } else { (shape.channels, shape.plane()) };
    let mut buffer = [0; CHUNK];
    for channel in 0..channels {
        for position in (0..length).step_by(CHUNK) {
            let values = &mut buffer[..CHUNK.min(length - position)];
            read(channel * length + position, values);
            sink.put(channel, position, values)?;
        }
    }
    Ok(())
}

fn export(arena: &Arena, id: usize) -> Tensor {
    let view = arena.view(id);
    let mut data = vec![0; view.shape.elements()];
    view.read(0, 1, &mut data);
    Tensor { shape: vec![view.shape.channels, view.shape.height, view.shape.width], data }
}
