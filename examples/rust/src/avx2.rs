//! The AVX2 kernels. Each has a portable twin, beside the code that calls it.

use std::arch::x86_64::*;

use crate::conv::depthwise::{add_scaled_strided, portable_row_3x3};
use crate::conv::tiles::{Sums, COLUMNS, ROWS};
use crate::ops::requant::{product64, Scale};
use crate::ops::rounding::Shifter;
use crate::storage::Lane;

/// The first 32 bytes.
#[inline]
#[target_feature(enable = "avx2")]
fn load<T: Lane>(lanes: &[T]) -> __m256i {
    // SAFETY: the slice is cut to 32 bytes, or that panics.
    unsafe { _mm256_loadu_si256(lanes[..32 / size_of::<T>()].as_ptr().cast()) }
}

#[inline]
#[target_feature(enable = "avx2")]
fn store<T: Lane>(lanes: &mut [T], vector: __m256i) {
    // SAFETY: as in `load`, and any bits are a lane.
    unsafe { _mm256_storeu_si256(lanes[..32 / size_of::<T>()].as_mut_ptr().cast(), vector) }
}

/// The first 4 bytes, 8 times over.
#[inline]
#[target_feature(enable = "avx2")]
fn broadcast<T: Lane>(lanes: &[T]) -> __m256i {
    // SAFETY: the slice is cut to 4 bytes, or that panics.
    _mm256_set1_epi32(unsafe { lanes[..4 / size_of::<T>()].as_ptr().cast::<i32>().read_unaligned() })
}

/// For tiles whose bundle is 4 bytes. `dot` gives 8 columns' sums over one bundle.
#[inline]
#[target_feature(enable = "avx2")]
fn add_bundles<W: Lane, X: Lane>(
    weights: &[W],
    patches: &[X],
    sums: &mut Sums<i32>,
    dot: impl Fn(__m256i, __m256i) -> __m256i,
) {
    let bundle = 4 / size_of::<W>();
    let mut held = [[_mm256_setzero_si256(); 2]; ROWS];
    for (weights, patches) in weights.chunks_exact(ROWS * bundle).zip(patches.chunks_exact(COLUMNS * bundle)) {
        let (left, right) = (load(patches), load(&patches[8 * bundle..]));
        for (row, held) in held.iter_mut().enumerate() {
            let weight = broadcast(&weights[row * bundle..]);
            held[0] = _mm256_add_epi32(held[0], dot(left, weight));
            held[1] = _mm256_add_epi32(held[1], dot(right, weight));
        }
    }
    for (row, held) in sums.iter_mut().zip(held) {
        for (sums, held) in row.chunks_exact_mut(8).zip(held) {
            store(sums, _mm256_add_epi32(load(sums), held));
        }
    }
}

#[target_feature(enable = "avx2")]
pub fn add_bytes(weights: &[i8], patches: &[u8], sums: &mut Sums<i32>) {
    let ones = _mm256_set1_epi16(1);
    add_bundles(weights, patches, sums, |values, weight| _mm256_madd_epi16(_mm256_maddubs_epi16(values, weight), ones));
}

#[target_feature(enable = "avx2")]
pub fn add_shorts(weights: &[i16], patches: &[i16], sums: &mut Sums<i32>) {
    add_bundles(weights, patches, sums, |values, weight| _mm256_madd_epi16(values, weight));
}

/// Takes 8 columns at a time, since 64-bit sums for all 16 would not fit the registers.
#[target_feature(enable = "avx2")]
pub fn add_words(weights: &[i32], patches: &[i32], sums: &mut Sums<i64>) {
    for first in [0, 8] {
        let mut held = [[_mm256_setzero_si256(); 2]; ROWS];
        for (weights, patches) in weights.chunks_exact(ROWS).zip(patches.chunks_exact(COLUMNS)) {
            let values = load(&patches[first..]);
            let left = _mm256_cvtepi32_epi64(_mm256_castsi256_si128(values));
            let right = _mm256_cvtepi32_epi64(_mm256_extracti128_si256::<1>(values));
            for (held, &weight) in held.iter_mut().zip(weights) {
                let weight = _mm256_set1_epi32(weight);
                held[0] = _mm256_add_epi64(held[0], _mm256_mul_epi32(left, weight));
                held[1] = _mm256_add_epi64(held[1], _mm256_mul_epi32(right, weight));
            }
        }
        for (row, held) in sums.iter_mut().zip(held) {
            for (sums, held) in row[first..].chunks_exact_mut(4).zip(held) {
                store(sums, _mm256_add_epi64(load(sums), held));
            }
        }
    }
}

#[target_feature(enable = "avx2")]
pub fn add_scaled(weight: i32, values: &[i32], sums: &mut [i32]) {
    let whole = sums.len() / 8 * 8;
    let factor = _mm256_set1_epi32(weight);
    for (sums, values) in sums.chunks_exact_mut(8).zip(values.chunks_exact(8)) {
        store(sums, _mm256_add_epi32(load(sums), _mm256_mullo_epi32(load(values), factor)));
    }
    add_scaled_strided(weight, &values[whole..], 1, &mut sums[whole..]);
}

#[target_feature(enable = "avx2")]
pub fn row_3x3(filter: &[i32], window: &[i32], pitch: usize, sums: &mut [i32]) {
    let whole = sums.len() / 8 * 8;
    for column in (0..whole).step_by(8) {
        let mut held = _mm256_setzero_si256();
        for (tap, &weight) in filter[..9].iter().enumerate() {
            let values = load(&window[tap / 3 * pitch + column + tap % 3..]);
            held = _mm256_add_epi32(held, _mm256_mullo_epi32(values, _mm256_set1_epi32(weight)));
        }
        store(&mut sums[column..], held);
    }
    portable_row_3x3(filter, &window[whole..], pitch, &mut sums[whole..]);
}

/// The biased values and the multiplier must fit i32.
#[target_feature(enable = "avx2")]
pub fn requantise(scale: Scale, shifter: Shifter, values: &mut [i64]) {
    let (pre, post) = (_mm256_set1_epi64x(scale.pre), _mm256_set1_epi64x(scale.post));
    let multiplier = _mm256_set1_epi64x(scale.multiplier);
    let (nudge, parity_mask) = (_mm256_set1_epi64x(shifter.nudge), _mm256_set1_epi64x(shifter.parity_mask));
    let shift = _mm_cvtsi32_si128(shifter.shift as i32);
    // AVX2 has no arithmetic shift of 64 bits, so a logical one is sign-extended from where the sign lands.
    let sign = _mm256_srl_epi64(_mm256_set1_epi64x(i64::MIN), shift);

    let mut chunks = values.chunks_exact_mut(4);
    for values in &mut chunks {
        let product = _mm256_mul_epi32(_mm256_add_epi64(load(values), pre), multiplier);
        let parity = _mm256_and_si256(_mm256_srl_epi64(product, shift), parity_mask);
        let shifted = _mm256_srl_epi64(_mm256_add_epi64(_mm256_add_epi64(product, nudge), parity), shift);
        let q = _mm256_sub_epi64(_mm256_xor_si256(shifted, sign), sign);
        store(values, _mm256_add_epi64(q, post));
    }
    product64(scale, shifter, chunks.into_remainder());
}
