//! What a request did inside the runtime: named paths, and in a feedback build edges and constants too.
//!
//! LLVM's coverage pass calls the `__sanitizer_cov_*` functions below; a plain build never does. The pass skips
//! functions so named but not their callees, so a feedback build must be optimised, for those to be inlined.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::Mutex;
use std::{mem, ptr, slice};

use super::json;

/// Later constants are dropped.
const MAX_CONSTANTS: usize = 4096;
/// The hash table stays a quarter full, so that most lookups take one probe.
const SLOT_BITS: u32 = 14;
/// The program has one array of counters, and so has each instrumented shared library.
const MAX_ARRAYS: usize = 64;

static WATCHING: AtomicBool = AtomicBool::new(false);
static PATHS: Mutex<Vec<String>> = Mutex::new(Vec::new());

static ARRAY_STARTS: [AtomicUsize; MAX_ARRAYS] = [const { AtomicUsize::new(0) }; MAX_ARRAYS];
static ARRAY_LENGTHS: [AtomicUsize; MAX_ARRAYS] = [const { AtomicUsize::new(0) }; MAX_ARRAYS];

/// In the order met. A slot holds an index into them plus 1, or 0 while it is empty.
static CONSTANTS: [AtomicU64; MAX_CONSTANTS] = [const { AtomicU64::new(0) }; MAX_CONSTANTS];
static CONSTANT_COUNT: AtomicUsize = AtomicUsize::new(0);
static SLOTS: [AtomicUsize; 1 << SLOT_BITS] = [const { AtomicUsize::new(0) }; 1 << SLOT_BITS];

/// Says that this request took the code path `name`. It takes a lock, so keep it out of inner loops.
#[inline(never)]
#[unsafe(export_name = "__sanitizer_whg_path")]
pub fn path(name: &str) {
    if WATCHING.load(Relaxed) {
        let mut paths = PATHS.lock().unwrap();
        if !paths.iter().any(|taken| taken == name) {
            paths.push(name.to_owned());
        }
    }
}

pub struct Feedback {
    edges: Vec<i64>,
    constants: Vec<u64>,
    paths: Vec<String>,
}

impl Feedback {
    /// Appends the reply's `feedback` key, unless there is nothing to say.
    pub fn put(&self, reply: &mut Vec<u8>) {
        let instrumented = counter_arrays().next().is_some();
        if !instrumented && self.paths.is_empty() {
            return;
        }
        reply.extend_from_slice(b",\"feedback\":{");
        if instrumented {
            reply.extend_from_slice(b"\"edges\":");
            json::put_integers(reply, &self.edges);
            reply.extend_from_slice(b",\"constants\":");
            json::put_list(reply, &self.constants, |reply, constant| json::put_string(reply, &constant.to_string()));
            reply.push(b',');
        }
        reply.extend_from_slice(b"\"paths\":");
        json::put_list(reply, &self.paths, |reply, name| json::put_string(reply, name));
        reply.push(b'}');
    }
}

/// Remembers what this process has sent, so that each edge and constant goes once.
pub struct Recorder {
    counts: Vec<u8>,
    /// For each branch, a bit for each bucket.
    sent_buckets: Vec<u8>,
    sent_constants: usize,
}

impl Recorder {
    pub fn new() -> Self {
        let branches = counter_arrays().map(|(_, length)| length).sum();
        Recorder { counts: vec![0; branches], sent_buckets: vec![0; branches], sent_constants: 0 }
    }

    pub fn watch<T>(&mut self, work: impl FnOnce() -> T) -> (T, Feedback) {
        start_watching();
        let result = work();
        stop_watching(&mut self.counts);

        let met = &CONSTANTS[self.sent_constants..CONSTANT_COUNT.load(Relaxed).min(MAX_CONSTANTS)];
        self.sent_constants += met.len();
        let feedback = Feedback {
            edges: self.new_edges(),
            constants: met.iter().map(|constant| constant.load(Relaxed)).collect(),
            paths: mem::take(&mut PATHS.lock().unwrap()),
        };
        (result, feedback)
    }

    /// An edge is 8 times a branch's index, which no address enters, plus the bucket of its count.
    #[inline(never)]
    #[unsafe(export_name = "__sanitizer_whg_new_edges")]
    fn new_edges(&mut self) -> Vec<i64> {
        const RUN: usize = 32;
        let mut edges = Vec::new();
        for (run, counts) in self.counts.chunks(RUN).enumerate() {
            if counts.iter().fold(0, |any, count| any | count) == 0 {
                continue;
            }
            for (branch, &count) in (run * RUN..).zip(counts) {
                let bucket = match count {
                    0 => continue,
                    1..=3 => count - 1,
                    4..=7 => 3,
                    8..=15 => 4,
                    16..=31 => 5,
                    32..=127 => 6,
                    128.. => 7,
                };
                if self.sent_buckets[branch] & (1 << bucket) == 0 {
                    self.sent_buckets[branch] |= 1 << bucket;
                    edges.push(branch as i64 * 8 + i64::from(bucket));
                }
            }
        }
        edges
    }
}

#[inline(always)]
fn counter_arrays() -> impl Iterator<Item = (*mut u8, usize)> {
    (ARRAY_STARTS.iter().zip(&ARRAY_LENGTHS))
        .map(|(start, length)| (start.load(Relaxed) as *mut u8, length.load(Relaxed)))
        .take_while(|(start, _)| !start.is_null())
}

#[inline(never)]
#[unsafe(export_name = "__sanitizer_whg_start_watching")]
fn start_watching() {
    for (start, length) in counter_arrays() {
        // SAFETY: the array is the compiler's, and no reference to it exists.
        unsafe { ptr::write_bytes(start, 0, length) };
    }
    WATCHING.store(true, Relaxed);
}

/// Copies the counters at once, because the harness's own code goes on counting.
#[inline(never)]
#[unsafe(export_name = "__sanitizer_whg_stop_watching")]
fn stop_watching(mut counts: &mut [u8]) {
    WATCHING.store(false, Relaxed);
    for (start, length) in counter_arrays() {
        let (copy, rest) = counts.split_at_mut(length.min(counts.len()));
        // SAFETY: the array has at least `copy.len()` bytes.
        unsafe { ptr::copy_nonoverlapping(start, copy.as_mut_ptr(), copy.len()) };
        counts = rest;
    }
}

#[inline(always)]
fn note_constant(constant: u64) {
    if !WATCHING.load(Relaxed) {
        return;
    }
    let mut slot = (constant.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize;
    while let Some(index) = SLOTS[slot].load(Relaxed).checked_sub(1) {
        if CONSTANTS[index % MAX_CONSTANTS].load(Relaxed) == constant {
            return;
        }
        slot = (slot + 1) % SLOTS.len();
    }
    add_constant(constant, slot);
}

#[cold]
#[inline(never)]
#[unsafe(export_name = "__sanitizer_whg_add_constant")]
fn add_constant(constant: u64, slot: usize) {
    let index = CONSTANT_COUNT.fetch_add(1, Relaxed);
    if index < MAX_CONSTANTS {
        CONSTANTS[index].store(constant, Relaxed);
        SLOTS[slot].store(index + 1, Relaxed);
    }
}

/// Runs before `main`, and may name one array many times.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_8bit_counters_init(start: *mut u8, end: *mut u8) {
    for (known, length) in ARRAY_STARTS.iter().zip(&ARRAY_LENGTHS) {
        if known.load(Relaxed) == 0 || known.load(Relaxed) == start as usize {
            known.store(start as usize, Relaxed);
            length.store(end as usize - start as usize, Relaxed);
            return;
        }
    }
}

/// `cases` holds their number, their width in bits, and then the cases.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sanitizer_cov_trace_switch(_value: u64, cases: *const u64) {
    // SAFETY: the compiler lays `cases` out as above.
    for &case in unsafe { slice::from_raw_parts(cases.add(2), *cases as usize) } {
        note_constant(case);
    }
}

macro_rules! comparisons {
    ($($of_variables:ident, $with_constant:ident, $width:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $of_variables(_left: $width, _right: $width) {}

        #[unsafe(no_mangle)]
        extern "C" fn $with_constant(constant: $width, _value: $width) {
            note_constant(constant.into());
        }
    )*};
}

comparisons! {
    __sanitizer_cov_trace_cmp1, __sanitizer_cov_trace_const_cmp1, u8;
    __sanitizer_cov_trace_cmp2, __sanitizer_cov_trace_const_cmp2, u16;
    __sanitizer_cov_trace_cmp4, __sanitizer_cov_trace_const_cmp4, u32;
    __sanitizer_cov_trace_cmp8, __sanitizer_cov_trace_const_cmp8, u64;
}
