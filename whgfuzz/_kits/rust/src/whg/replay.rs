//! Checks a model against stored vectors, without whgfuzz.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io, panic};

use super::vector::Vector;
use super::{answer, Answer, Model, Refusal, Tensor};

const MAX_LISTED: usize = 20;

#[derive(Debug, Default)]
pub struct Replayed {
    pub passed: usize,
    /// Those that the model answered with `Unsupported`.
    pub skipped: usize,
    pub failures: Vec<String>,
}

impl fmt::Display for Replayed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for failure in self.failures.iter().take(MAX_LISTED) {
            writeln!(out, "{failure}")?;
        }
        write!(out, "{} pass, {} skip, {} fail", self.passed, self.skipped, self.failures.len())
    }
}

/// Replays a vector file, a corpus or a `findings` folder. It is an error if a vector fails, or if none passes.
pub fn replay<M: Model>(place: impl AsRef<Path>) -> Result<Replayed, String> {
    let place = place.as_ref();
    let mut replayed = Replayed::default();
    for file in vector_files(place).map_err(|problem| format!("{}: {problem}", place.display()))? {
        let bytes = fs::read(&file).map_err(|problem| format!("{}: {problem}", file.display()))?;
        let lines = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).split(|&byte| byte == b'\n');
        for (index, line) in lines.enumerate().filter(|(_, line)| !line.trim_ascii().is_empty()) {
            let origin = format!("{}, line {}", file.display(), index + 1);
            let vector = Vector::parse(line).map_err(|problem| format!("{origin}, {problem}"))?;
            let verdict = match panic::catch_unwind(|| answer::<M>(&vector)) {
                Ok(Err(Refusal::Unsupported)) => {
                    replayed.skipped += 1;
                    continue;
                }
                Ok(answer) => compare(&vector, &answer),
                Err(_) => Err("panicked".to_owned()),
            };
            match verdict {
                Ok(()) => replayed.passed += 1,
                Err(difference) => {
                    let id = String::from_utf8_lossy(vector.quoted_id);
                    replayed.failures.push(format!("{origin}, {id}: {difference}"));
                }
            }
        }
    }
    if !replayed.failures.is_empty() {
        return Err(replayed.to_string());
    }
    if replayed.passed == 0 {
        return Err(format!("{}: no vector passed: {replayed}", place.display()));
    }
    Ok(replayed)
}

fn vector_files(place: &Path) -> io::Result<Vec<PathBuf>> {
    if place.is_file() {
        return Ok(vec![place.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(place)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // A corpus's index holds no vectors.
        if name.starts_with('.') || name == "index.jsonl" {
            continue;
        }
        if name.ends_with(".jsonl.gz") {
            return Err(io::Error::other(format!("decompress {} first", path.display())));
        }
        if name.ends_with(".jsonl") || path.is_dir() {
            files.extend(vector_files(&path)?);
        }
    }
    files.sort();
    Ok(files)
}

fn same<T: PartialEq + fmt::Debug>(what: impl fmt::Display, expected: T, got: T) -> Result<(), String> {
    if expected == got {
        return Ok(());
    }
    Err(format!("{what}: expected {expected:?}, got {got:?}"))
}

fn compare(vector: &Vector, answer: &Result<Answer, Refusal>) -> Result<(), String> {
    let load = vector.load.as_deref().ok_or("the vector has no \"load\"")?;
    let answer = match answer {
        Ok(answer) => answer,
        Err(refusal) => return same("load", load, refusal.code()),
    };
    same("load", load, "ok")?;
    if let (Some(expected), Some(profile)) = (&vector.profiles, answer.profile) {
        let mut expected: Vec<&str> = expected.iter().map(String::as_str).collect();
        expected.sort_unstable();
        same("profiles", &expected[..], profile.names())?;
    }
    for (index, (decode, result)) in vector.decodes.iter().zip(&answer.decodes).enumerate() {
        let verdict = match (decode.expect.as_ref().ok_or("a decode has no \"expect\"")?, result) {
            (Ok(expected), Ok(outputs)) => compare_outputs(expected, outputs),
            (Ok(_), Err(refusal)) => Err(format!("expected outputs, got {:?}", refusal.code())),
            (Err(code), Ok(_)) => Err(format!("expected {code:?}, got outputs")),
            (Err(code), Err(refusal)) => same("refusal", code.as_str(), refusal.code()),
        };
        verdict.map_err(|difference| format!("decode {index}, {difference}"))?;
    }
    Ok(())
}

fn compare_outputs(expected: &[Tensor], outputs: &[Tensor]) -> Result<(), String> {
    same("number of outputs", expected.len(), outputs.len())?;
    for (index, (expected, got)) in expected.iter().zip(outputs).enumerate() {
        same(format_args!("output {index}, shape"), &expected.shape, &got.shape)?;
        same(format_args!("output {index}, number of elements"), expected.data.len(), got.data.len())?;
        for (element, (expected, got)) in expected.data.iter().zip(&got.data).enumerate() {
            same(format_args!("output {index}, element {element}"), expected, got)?;
        }
    }
    Ok(())
}
