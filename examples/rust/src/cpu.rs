//! Which SIMD kernels may run.

use std::sync::LazyLock;

/// Setting `WHG1_PORTABLE` forces the fallback, so that it can be fuzzed on any machine.
pub fn has_avx2() -> bool {
    static USABLE: LazyLock<bool> = LazyLock::new(|| detected() && std::env::var_os("WHG1_PORTABLE").is_none());
    *USABLE
}

#[cfg(target_arch = "x86_64")]
fn detected() -> bool {
    is_x86_feature_detected!("avx2")
}

#[cfg(not(target_arch = "x86_64"))]
fn detected() -> bool {
    false
}

/// Returns `avx2::$call` from the calling function where that can run. Elsewhere the caller goes on, to its fallback.
macro_rules! prefer_avx2 {
    ($kernel:ident($($argument:expr),*)) => {
        #[cfg(target_arch = "x86_64")]
        if $crate::cpu::has_avx2() {
            // SAFETY: the processor has AVX2.
            return unsafe { $crate::avx2::$kernel($($argument),*) };
        }
    };
}
pub(crate) use prefer_avx2;
