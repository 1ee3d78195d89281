//! Loading: the records, the wiring, the declared extents and the bounds.

use crate::bytes::{ensure, Cursor};
use crate::conv::{Conv, Window};
use crate::interval::Interval;
use crate::ops::{Elu, L2Norm, Lut16, Requant, Sigmoid};

const MAX_ELEMENTS: u64 = 1 << 26;

#[derive(Clone, Copy)]
pub enum Check {
    None,
    Clamp(Interval),
    Require(Interval),
}

pub struct TensorInfo {
    pub channels: usize,
    pub check: Check,
    /// The values before the check, and after it.
    pub produced: Interval,
    pub bounds: Interval,
    /// Height and width, where they are declared.
    pub max_extents: [Option<u128>; 2],
    pub is_output: bool,
    defined: bool,
}

pub enum Op {
    Conv(Box<Conv>, Requant),
    Rq(Requant),
    Lut16(Lut16),
    Sigmoid(Sigmoid),
    Elu(Elu),
    L2Norm(L2Norm),
}

#[derive(Clone, Copy)]
pub struct Link {
    pub source: usize,
    pub result: usize,
    /// One position wide, except for conv.
    pub windows: [Window; 2],
}

/// What an operator's loader is given, and what it reports.
pub struct Loading<'a> {
    pub payload: Cursor<'a>,
    pub source: Interval,
    pub in_channels: usize,
    pub out_channels: usize,
    pub result: Interval,
    pub fits_acc32: bool,
}

/// All of a graph but its operators, which fusion takes over.
pub struct Graph {
    pub max_elements: usize,
    pub tensors: Vec<TensorInfo>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub links: Vec<Link>,
    pub fits_acc32: bool,
}

impl Graph {
    /// Returns an operator for each link.
    pub fn load(bytes: &[u8]) -> Option<(Graph, Vec<Op>)> {
        let mut cursor = Cursor(bytes);
        cursor.constant(b"WHG1\x01\x01\0\0")?;
        let (tensor_count, node_count) = (cursor.u32()?, cursor.positive_u32()?);
        let (input_count, output_count) = (cursor.u16()?, cursor.u16()?);
        cursor.zeros(4)?;
        let max_elements = cursor.u64().filter(|most| (1..=MAX_ELEMENTS).contains(most))? as usize;
        // No tensor can be defined twice, so this count leaves none undefined.
        ensure(input_count > 0 && output_count > 0 && tensor_count == input_count + node_count)?;

        let mut inputs = Cursor(cursor.take(32 * input_count)?);
        let mut outputs = Cursor(cursor.take(4 * output_count)?);
        let tensors = (0..tensor_count).map(|_| load_tensor(&mut cursor)).collect::<Option<_>>()?;
        let mut graph =
            Graph { max_elements, tensors, inputs: vec![], outputs: vec![], links: vec![], fits_acc32: true };
        (0..input_count).try_for_each(|_| graph.load_input(&mut inputs))?;
        (0..output_count).try_for_each(|_| graph.load_output(&mut outputs))?;
        let ops = (0..node_count).map(|_| graph.load_node(&mut cursor)).collect::<Option<_>>()?;
        cursor.end()?;
        Some((graph, ops))
    }

    fn load_input(&mut self, record: &mut Cursor) -> Option<()> {
        let id = record.u32()?;
        let max_extents = [record.u32()?, record.u32()?].map(|most| (most > 0).then_some(most as u128));
        record.zeros(20)?;
        self.inputs.push(id);
        self.define(id, Interval::I64, max_extents)
    }

    fn load_output(&mut self, record: &mut Cursor) -> Option<()> {
        let id = record.u32()?;
        self.tensors.get_mut(id).filter(|tensor| !tensor.is_output)?.is_output = true;
        self.outputs.push(id);
        Some(())
    }

    fn load_node(&mut self, cursor: &mut Cursor) -> Option<Op> {
        let code = cursor.u8()?;
        cursor.constant(&[1, 1, 0])?;
        let (source_id, result_id, length) = (cursor.u32()?, cursor.u32()?, cursor.u32()?);
        let source = self.tensors.get(source_id).filter(|tensor| tensor.defined)?;
        let result = self.tensors.get(result_id)?;
        let mut loading = Loading {
            payload: Cursor(cursor.take(length)?),
            source: source.bounds,
            in_channels: source.channels,
            out_channels: result.channels,
            result: Interval::EMPTY,
            fits_acc32: true,
        };
        ensure(code == 1 || source.channels == result.channels)?;
        let op = match code {
            1 => Conv::load(&mut loading).map(|(conv, requant)| Op::Conv(Box::new(conv), requant))?,
            2 => Op::Rq(Requant::load_rq(&mut loading)?),
            3 => Op::Lut16(Lut16::load(&mut loading)?),
            4 => Op::Sigmoid(Sigmoid::load(&mut loading)?),
            5 => Op::Elu(Elu::load(&mut loading)?),
            6 => Op::L2Norm(L2Norm::load(&mut loading)?),
            _ => return None,
        };
        loading.payload.end()?;

        let windows = match &op {
            Op::Conv(conv, _) => conv.geometry.windows,
            _ => [Window::POINT; 2],
        };
        let mut max_extents = source.max_extents;
        for (most, window) in max_extents.iter_mut().zip(windows) {
            if let Some(extent) = most {
                *extent = window.result_extent(*extent)?;
            }
        }
        let required = matches!(result.check, Check::Require(_));
        self.fits_acc32 &= loading.fits_acc32 && loading.result.within(Interval::I32) && !required;
        self.links.push(Link { source: source_id, result: result_id, windows });
        self.define(result_id, loading.result, max_extents)?;
        Some(op)
    }

    fn define(&mut self, id: usize, produced: Interval, max_extents: [Option<u128>; 2]) -> Option<()> {
        let tensor = self.tensors.get_mut(id).filter(|tensor| !tensor.defined)?;
        tensor.defined = true;
        tensor.max_extents = max_extents;
        tensor.produced = produced;
        tensor.bounds = match tensor.check {
            Check::None => produced,
            Check::Require(range) if !produced.meets(range) => return None,
            Check::Clamp(range) | Check::Require(range) => produced.clamped(range),
        };
        self.fits_acc32 &= tensor.bounds.within(Interval::I32);
        Some(())
    }
}

fn load_tensor(record: &mut Cursor) -> Option<TensorInfo> {
    let channels = record.positive_u32()?;
    record.constant(&[0x80])?;
    let kind = record.u8()?;
    record.zeros(2)?;
    let range = Interval::new(record.i64()?, record.i64()?);
    ensure(range.lo <= range.hi)?;
    let check = match kind {
        0 if range == Interval::point(0) => Check::None,
        1 => Check::Clamp(range),
        2 => Check::Require(range),
        _ => return None,
    };
    Some(TensorInfo {
        channels,
        check,
        produced: Interval::EMPTY,
        bounds: Interval::EMPTY,
        max_extents: [None; 2],
        is_output: false,
        defined: false,
    })
}
