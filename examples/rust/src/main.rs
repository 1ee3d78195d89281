//! An optimised WHG1 runtime, as a whgfuzz target. The intervals that loading proves choose its kernels.

#[path = "../../../whgfuzz/_kits/rust/src/whg/mod.rs"]
mod whg;

mod arena;
#[cfg(target_arch = "x86_64")]
mod avx2;
mod bytes;
mod conv;
mod cpu;
mod epilogue;
mod fusion;
mod graph;
mod interval;
mod ops;
mod runtime;
mod storage;

fn main() -> std::process::ExitCode {
    whg::serve::<runtime::Runtime>()
}

#[test]
fn replays_the_default_corpus() {
    match whg::replay::<runtime::Runtime>("../../generated") {
        Ok(replayed) => assert_eq!(replayed.skipped, 0, "{replayed}"),
        Err(problem) => panic!("{problem}"),
    }
}
