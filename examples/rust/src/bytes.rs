//! Reading a graph's bytes. All of loading has one refusal, so `None` stands for it.

pub fn ensure(holds: bool) -> Option<()> {
    holds.then_some(())
}

pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(count)?;
        self.0 = rest;
        Some(taken)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u8_at_most(&mut self, most: u8) -> Option<u32> {
        self.u8().filter(|&value| value <= most).map(u32::from)
    }

    pub fn u16(&mut self) -> Option<usize> {
        self.array().map(|bytes| u16::from_le_bytes(bytes).into())
    }

    pub fn u32(&mut self) -> Option<usize> {
        self.array().map(|bytes| u32::from_le_bytes(bytes) as usize)
    }

    pub fn positive_u32(&mut self) -> Option<usize> {
        self.u32().filter(|&value| value > 0)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_le_bytes)
    }

    pub fn constant(&mut self, expected: &[u8]) -> Option<()> {
        ensure(self.take(expected.len())? == expected)
    }

    pub fn zeros(&mut self, count: usize) -> Option<()> {
        ensure(self.take(count)?.iter().all(|&byte| byte == 0))
    }

    pub fn signed_array(&mut self, count: usize, width: usize) -> Option<Vec<i64>> {
        let bytes = self.take(count.checked_mul(width)?)?;
        match width {
            1 => Some(widen(bytes, i8::from_le_bytes)),
            2 => Some(widen(bytes, i16::from_le_bytes)),
            4 => Some(widen(bytes, i32::from_le_bytes)),
            8 => Some(widen(bytes, i64::from_le_bytes)),
            _ => None,
        }
    }

    pub fn end(&self) -> Option<()> {
        ensure(self.0.is_empty())
    }
}

fn widen<const N: usize, T: Into<i64>>(bytes: &[u8], read: impl Fn([u8; N]) -> T) -> Vec<i64> {
    bytes.as_chunks().0.iter().map(|&item| read(item).into()).collect()
}
