//! Turns a WHG1 implementation into a whgfuzz target. It needs only the standard library.
//!
//! Implement [`Model`], and call [`serve`] from `main` and [`replay`] from a test. Standard output belongs to the
//! harness, so log to standard error. A panic ends the process, which whgfuzz reports as a crash.

// A runtime need not use every refusal or function.
#![allow(dead_code, unused_imports)]

mod feedback;
mod json;
mod replay;
mod vector;

use std::io::{self, BufRead, Write};
use std::process::ExitCode;

pub use feedback::path;
pub use replay::{replay, Replayed};
use vector::Vector;

/// A loaded graph.
pub trait Model: Sized {
    /// Refuses a bad graph with `ModelMismatch`, and declines one that you do not implement with `Unsupported`.
    fn load(graph: &[u8]) -> Result<Self, Refusal>;

    /// The narrowest profile that the graph fits. With `None`, profiles are not compared.
    fn profile(&self) -> Option<Profile> {
        None
    }

    /// Runs once for each of a request's decodes, in order. `Unsupported` declines the whole request.
    ///
    /// The arguments need not suit the graph: there may be any number of inputs and scalars, any rank, and extents
    /// from 0 to 2^63 - 1. The harness only ensures that a shape's product is the length of its data.
    fn decode(&mut self, inputs: &[Tensor], scalars: &[i64]) -> Result<Vec<Tensor>, Refusal>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub shape: Vec<usize>,
    /// Row-major.
    pub data: Vec<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    ModelMismatch,
    GeometryMismatch,
    FieldRange,
    /// A code that your own spec defines.
    Other(&'static str),
    Unsupported,
}

impl Refusal {
    fn code(self) -> &'static str {
        match self {
            Refusal::ModelMismatch => "model_mismatch",
            Refusal::GeometryMismatch => "geometry_mismatch",
            Refusal::FieldRange => "field_range",
            Refusal::Other(code) => code,
            Refusal::Unsupported => "unsupported",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Acc32,
    Acc64,
}

impl Profile {
    fn names(self) -> &'static [&'static str] {
        match self {
            Profile::Acc32 => &["acc32", "acc64"],
            Profile::Acc64 => &["acc64"],
        }
    }
}

/// What a model made of a graph that it loaded.
struct Answer {
    profile: Option<Profile>,
    decodes: Vec<Result<Vec<Tensor>, Refusal>>,
}

fn answer<M: Model>(vector: &Vector) -> Result<Answer, Refusal> {
    let mut model = M::load(&vector.graph)?;
    let mut decodes = Vec::with_capacity(vector.decodes.len());
    for decode in &vector.decodes {
        match model.decode(&decode.inputs, &decode.scalars) {
            Err(Refusal::Unsupported) => return Err(Refusal::Unsupported),
            result => decodes.push(result),
        }
    }
    Ok(Answer { profile: model.profile(), decodes })
}

/// Answers requests until standard input ends. A malformed request ends it with a message and status 2.
pub fn serve<M: Model>() -> ExitCode {
    match answer_requests::<M>() {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("whg: {problem}");
            ExitCode::from(2)
        }
    }
}

fn answer_requests<M: Model>() -> io::Result<()> {
    let mut recorder = feedback::Recorder::new();
    let mut reply = Vec::new();
    for (index, line) in io::stdin().lock().split(b'\n').enumerate() {
        let line = line?;
        if line.trim_ascii().is_empty() {
            continue;
        }
        let request = Vector::parse(&line)
            .map_err(|problem| io::Error::other(format!("bad request at line {}, {problem}", index + 1)))?;
        let (answer, feedback) = recorder.watch(|| answer::<M>(&request));

        reply.clear();
        reply.extend_from_slice(b"{\"id\":");
        reply.extend_from_slice(request.quoted_id);
        put_answer(&mut reply, &answer);
        feedback.put(&mut reply);
        reply.extend_from_slice(b"}\n");
        io::stdout().write_all(&reply)?;
        io::stdout().flush()?;
    }
    Ok(())
}

fn put_answer(reply: &mut Vec<u8>, answer: &Result<Answer, Refusal>) {
    reply.extend_from_slice(b",\"load\":");
    let answer = match answer {
        Ok(answer) => answer,
        Err(refusal) => return json::put_string(reply, refusal.code()),
    };
    json::put_string(reply, "ok");
    if let Some(profile) = answer.profile {
        reply.extend_from_slice(b",\"profiles\":");
        json::put_list(reply, profile.names(), |reply, name| json::put_string(reply, name));
    }
    reply.extend_from_slice(b",\"decodes\":");
    json::put_list(reply, &answer.decodes, put_decode);
}

fn put_decode(reply: &mut Vec<u8>, result: &Result<Vec<Tensor>, Refusal>) {
    match result {
        Ok(outputs) => {
            reply.extend_from_slice(b"{\"outputs\":");
            json::put_list(reply, outputs, put_tensor);
        }
        Err(refusal) => {
            reply.extend_from_slice(b"{\"refuse\":");
            json::put_string(reply, refusal.code());
        }
    }
    reply.push(b'}');
}

fn put_tensor(reply: &mut Vec<u8>, tensor: &Tensor) {
    reply.extend_from_slice(b"{\"data\":");
    json::put_integers(reply, &tensor.data);
    reply.extend_from_slice(b",\"shape\":");
    json::put_list(reply, &tensor.shape, |reply, extent| json::put_string(reply, &extent.to_string()));
    reply.push(b'}');
}
