//! The innermost loops of the matrix product. Each adds to `ROWS` result channels at `COLUMNS` positions.
//!
//! Taps come in bundles of `BUNDLE`, which is how many one instruction multiplies and adds. Weights are laid out as
//! [bundle][row][tap], and patches as [bundle][column][tap].

use crate::cpu::prefer_avx2;
use crate::storage::Lane;

pub const ROWS: usize = 4;
pub const COLUMNS: usize = 16;

pub type Sums<T> = [[T; COLUMNS]; ROWS];

pub trait Tile {
    type Weight: Lane;
    type Value: Lane;
    type Sum: Lane;
    const BUNDLE: usize;
    const NAME: &'static str;

    fn add(weights: &[Self::Weight], patches: &[Self::Value], sums: &mut Sums<Self::Sum>);
}

pub struct Bytes;

impl Tile for Bytes {
    type Weight = i8;
    type Value = u8;
    type Sum = i32;
    const BUNDLE: usize = 4;
    const NAME: &'static str = "gemm-8";

    fn add(weights: &[i8], patches: &[u8], sums: &mut Sums<i32>) {
        prefer_avx2!(add_bytes(weights, patches, sums));
        portable::<Self>(weights, patches, sums);
    }
}

pub struct Shorts;

impl Tile for Shorts {
    type Weight = i16;
    type Value = i16;
    type Sum = i32;
    const BUNDLE: usize = 2;
    const NAME: &'static str = "gemm-16";

    fn add(weights: &[i16], patches: &[i16], sums: &mut Sums<i32>) {
        prefer_avx2!(add_shorts(weights, patches, sums));
        portable::<Self>(weights, patches, sums);
    }
}

pub struct Words;

impl Tile for Words {
    type Weight = i32;
    type Value = i32;
    type Sum = i64;
    const BUNDLE: usize = 1;
    const NAME: &'static str = "gemm-32";

    fn add(weights: &[i32], patches: &[i32], sums: &mut Sums<i64>) {
        prefer_avx2!(add_words(weights, patches, sums));
        portable::<Self>(weights, patches, sums);
    }
}

pub struct Longs;

impl Tile for Longs {
    type Weight = i64;
    type Value = i64;
    type Sum = i64;
    const BUNDLE: usize = 1;
    const NAME: &'static str = "gemm-64";

    fn add(weights: &[i64], patches: &[i64], sums: &mut Sums<i64>) {
        portable::<Self>(weights, patches, sums);
    }
}

fn portable<T: Tile>(weights: &[T::Weight], patches: &[T::Value], sums: &mut Sums<T::Sum>) {
    for (weights, patches) in weights.chunks_exact(ROWS * T::BUNDLE).zip(patches.chunks_exact(COLUMNS * T::BUNDLE)) {
        for (row, weights) in sums.iter_mut().zip(weights.chunks_exact(T::BUNDLE)) {
            for (sum, values) in row.iter_mut().zip(patches.chunks_exact(T::BUNDLE)) {
                let products = weights.iter().zip(values).map(|(&w, &x)| i64::wrapping_mul(w.into(), x.into()));
                *sum = T::Sum::narrow(products.fold((*sum).into(), i64::wrapping_add));
            }
        }
    }
}
