//! One line of a vector file. A request is the same, without the answers.

use super::json::{Parsed, Reader};
use super::Tensor;

pub struct Vector<'a> {
    pub quoted_id: &'a [u8],
    pub graph: Vec<u8>,
    pub decodes: Vec<Decode>,
    pub load: Option<String>,
    pub profiles: Option<Vec<String>>,
}

pub struct Decode {
    pub inputs: Vec<Tensor>,
    pub scalars: Vec<i64>,
    /// The outputs, or a refusal's code.
    pub expect: Option<Result<Vec<Tensor>, String>>,
}

impl<'a> Vector<'a> {
    pub fn parse(line: &'a [u8]) -> Parsed<Self> {
        let mut reader = Reader::new(line);
        let (mut id, mut graph, mut decodes, mut load, mut profiles) = (None, None, Vec::new(), None, None);
        reader.object(|reader, key| {
            match key {
                b"id" => id = Some(reader.quoted()?),
                b"graph" => graph = Some(reader.hex()?),
                b"decodes" => decodes = reader.list(decode)?,
                b"load" => load = Some(reader.text()?),
                b"profiles" => profiles = Some(reader.list(Reader::text)?),
                _ => reader.skip()?,
            }
            Ok(())
        })?;
        if reader.peek().is_some() {
            return reader.reject("expected the end of the line");
        }
        let (Some(quoted_id), Some(graph)) = (id, graph) else {
            return reader.reject("\"id\" or \"graph\" is missing");
        };
        Ok(Vector { quoted_id, graph, decodes, load, profiles })
    }
}

fn decode(reader: &mut Reader) -> Parsed<Decode> {
    let (mut inputs, mut scalars, mut expect) = (None, Vec::new(), None);
    reader.object(|reader, key| {
        match key {
            b"inputs" => inputs = Some(reader.list(tensor)?),
            b"scalars" => scalars = reader.integers()?,
            b"expect" => expect = expectation(reader)?,
            _ => reader.skip()?,
        }
        Ok(())
    })?;
    match inputs {
        Some(inputs) => Ok(Decode { inputs, scalars, expect }),
        None => reader.reject("a decode needs \"inputs\""),
    }
}

fn expectation(reader: &mut Reader) -> Parsed<Option<Result<Vec<Tensor>, String>>> {
    let mut expect = None;
    reader.object(|reader, key| {
        match key {
            b"outputs" => expect = Some(Ok(reader.list(tensor)?)),
            b"refuse" => expect = Some(Err(reader.text()?)),
            _ => reader.skip()?,
        }
        Ok(())
    })?;
    Ok(expect)
}

fn tensor(reader: &mut Reader) -> Parsed<Tensor> {
    let (mut shape, mut data) = (None, None);
    reader.object(|reader, key| {
        match key {
            b"shape" => shape = Some(reader.integers()?),
            b"data" => data = Some(reader.integers()?),
            _ => reader.skip()?,
        }
        Ok(())
    })?;
    let (Some(shape), Some(data)) = (shape, data) else {
        return reader.reject("a tensor needs \"shape\" and \"data\"");
    };
    let Ok(shape) = shape.into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>() else {
        return reader.reject("an extent is negative or outside usize");
    };
    if shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent)) != data.len() {
        return reader.reject("a tensor's shape does not match the length of its data");
    }
    Ok(Tensor { shape, data })
}
