//! Turns nodes into steps. Idle nodes go, and an elementwise node joins the step before it where it can.

use crate::conv::Conv;
use crate::epilogue::Stage;
use crate::graph::{Check, Graph, Op};
use crate::ops::L2Norm;
use crate::whg;

/// What makes a step's values.
pub enum Head {
    Input { position: usize },
    Copy { source: usize },
    Conv { source: usize, conv: Box<Conv> },
    L2Norm { source: usize, norm: L2Norm },
}

pub struct Step {
    pub head: Head,
    pub stages: Vec<Stage>,
    pub result: usize,
    pub fused_nodes: usize,
    /// The tensors that nothing needs after this step.
    pub frees: Vec<usize>,
}

impl Step {
    fn new(head: Head, stages: Vec<Stage>, result: usize) -> Self {
        Step { head, stages, result, fused_nodes: 0, frees: vec![] }
    }

    fn source(&self) -> Option<usize> {
        match self.head {
            Head::Input { .. } => None,
            Head::Copy { source } | Head::Conv { source, .. } | Head::L2Norm { source, .. } => Some(source),
        }
    }
}

pub fn schedule(graph: &Graph, ops: Vec<Op>) -> Vec<Step> {
    let readers = count_readers(graph);
    let mut steps = Vec::new();
    let mut step_of = vec![0; graph.tensors.len()];
    for (position, &id) in graph.inputs.iter().enumerate() {
        step_of[id] = steps.len();
        steps.push(Step::new(Head::Input { position }, Vec::from_iter(Stage::checking(&graph.tensors[id])), id));
    }
    for (link, op) in graph.links.iter().zip(ops) {
        let (source, result) = (link.source, link.result);
        if !matters(graph, &readers, result) {
            whg::path("dead-node");
            continue;
        }
        let bounds = graph.tensors[source].bounds;
        let (head, stage) = match op {
            Op::Conv(conv, requant) => (Head::Conv { source, conv }, Some(Stage::Requant(requant))),
            Op::L2Norm(norm) => (Head::L2Norm { source, norm }, None),
            Op::Rq(requant) => (Head::Copy { source }, Some(Stage::Requant(requant))),
            Op::Lut16(lut) => (Head::Copy { source }, Some(Stage::Lut16(lut).tabulated_if_narrow(bounds))),
            Op::Sigmoid(sigmoid) => (Head::Copy { source }, Some(Stage::Sigmoid(sigmoid).tabulated_if_narrow(bounds))),
            Op::Elu(elu) => (Head::Copy { source }, Some(Stage::Elu(elu).tabulated_if_narrow(bounds))),
        };
        let stages = stage.into_iter().chain(Stage::checking(&graph.tensors[result]));
        if matches!(head, Head::Copy { .. }) && readers[source] == 1 && !graph.tensors[source].is_output {
            step_of[result] = step_of[source];
            let step = &mut steps[step_of[source]];
            step.stages.extend(stages);
            step.result = result;
            step.fused_nodes += 1;
        } else {
            step_of[result] = steps.len();
            steps.push(Step::new(head, stages.collect(), result));
        }
    }
    end_lifetimes(graph, &mut steps);
    steps
}

/// A node that leads to no output must still run if it can refuse.
fn matters(graph: &Graph, readers: &[usize], id: usize) -> bool {
    let tensor = &graph.tensors[id];
    let can_refuse = matches!(tensor.check, Check::Require(range) if !tensor.produced.within(range));
    tensor.is_output || readers[id] > 0 || can_refuse
}

/// For each tensor, how many of the nodes that matter read it.
fn count_readers(graph: &Graph) -> Vec<usize> {
    let mut readers = vec![0; graph.tensors.len()];
    for link in graph.links.iter().rev() {
        if matters(graph, &readers, link.result) {
            readers[link.source] += 1;
        }
    }
    readers
}

fn end_lifetimes(graph: &Graph, steps: &mut [Step]) {
    let mut needed_later: Vec<bool> = graph.tensors.iter().map(|tensor| tensor.is_output).collect();
    for step in steps.iter_mut().rev() {
        for id in step.source().into_iter().chain([step.result]) {
            if !needed_later[id] {
                needed_later[id] = true;
                step.frees.push(id);
            }
        }
    }
}
