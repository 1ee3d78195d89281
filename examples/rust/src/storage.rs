//! Tensors are stored in the narrowest type that their interval allows.

use crate::interval::Interval;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
}

impl Shape {
    pub fn plane(self) -> usize {
        self.height * self.width
    }

    pub fn elements(self) -> usize {
        self.channels * self.plane()
    }
}

/// An integer type for which every bit pattern is a value.
pub trait Lane: Copy + Default + Into<i64> {
    /// Keeps the low bits.
    fn narrow(value: i64) -> Self;
}

macro_rules! lanes {
    ($($lane:ty),*) => {$(
        impl Lane for $lane {
            fn narrow(value: i64) -> Self {
                value as $lane
            }
        }
    )*};
}
lanes!(u8, i8, i16, i32, i64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    U8,
    I8,
    I16,
    I32,
    I64,
}

/// Evaluates `$body` with `$lane` as the storage's type.
macro_rules! with_lane {
    ($storage:expr, $lane:ident => $body:expr) => {
        match $storage {
            Storage::U8 => with_lane!(@ $lane = u8, $body),
            Storage::I8 => with_lane!(@ $lane = i8, $body),
            Storage::I16 => with_lane!(@ $lane = i16, $body),
            Storage::I32 => with_lane!(@ $lane = i32, $body),
            Storage::I64 => with_lane!(@ $lane = i64, $body),
        }
    };
    (@ $lane:ident = $type:ty, $body:expr) => {{
        type $lane = $type;
        $body
    }};
}

impl Storage {
    pub fn holding(values: Interval) -> Self {
        if values.within(Interval::I8) {
            Storage::I8
        } else if values.within(Interval::U8) {
            Storage::U8
        } else if values.within(Interval::I16) {
            Storage::I16
        } else if values.within(Interval::I32) {
            Storage::I32
        } else {
            Storage::I64
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Storage::U8 => "store-u8",
            Storage::I8 => "store-i8",
            Storage::I16 => "store-i16",
            Storage::I32 => "store-i32",
            Storage::I64 => "store-i64",
        }
    }

    /// The 64-bit words that so many elements take.
    pub fn words(self, elements: usize) -> usize {
        with_lane!(self, Stored => elements * size_of::<Stored>()).div_ceil(8)
    }
}

pub struct View<'a> {
    pub shape: Shape,
    pub storage: Storage,
    pub words: &'a [u64],
}

impl View<'_> {
    /// Fills `out` with every `stride`th element from `start`.
    pub fn read<T: Lane>(&self, start: usize, stride: usize, out: &mut [T]) {
        with_lane!(self.storage, Stored => {
            // SAFETY: any bits are a lane, and no lane is more aligned than a word.
            let stored = &unsafe { self.words.align_to::<Stored>() }.1[start..];
            if stride == 1 {
                convert(&stored[..out.len()], out);
            } else {
                for (index, value) in out.iter_mut().enumerate() {
                    *value = cast(stored[index * stride]);
                }
            }
        })
    }
}

pub struct ViewMut<'a> {
    pub shape: Shape,
    pub storage: Storage,
    pub words: &'a mut [u64],
}

impl ViewMut<'_> {
    pub fn write(&mut self, start: usize, values: &[i64]) {
        with_lane!(self.storage, Stored => {
            // SAFETY: as in `View::read`.
            let stored = unsafe { self.words.align_to_mut::<Stored>() }.1;
            convert(values, &mut stored[start..start + values.len()]);
        })
    }
}

fn cast<A: Lane, B: Lane>(value: A) -> B {
    B::narrow(value.into())
}

pub fn convert<A: Lane, B: Lane>(from: &[A], to: &mut [B]) {
    for (to, &from) in to.iter_mut().zip(from) {
        *to = cast(from);
    }
}
