//! As much of JSON as requests, vector files and replies need.
//!
//! The coverage pass skips any function whose symbol starts with `__sanitizer_`. The loops that touch every byte are
//! exported under such names, so that a feedback build runs them at full speed.

const MAX_NESTING: usize = 1000;

pub type Parsed<T> = Result<T, String>;

pub struct Reader<'a> {
    line: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    pub fn new(line: &'a [u8]) -> Self {
        Reader { line, at: 0 }
    }

    #[cold]
    pub fn reject<T>(&self, problem: &str) -> Parsed<T> {
        Err(format!("column {}: {problem}", self.at + 1))
    }

    /// Skips white space and returns the next byte.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\r') = self.line.get(self.at) {
            self.at += 1;
        }
        self.line.get(self.at).copied()
    }

    #[inline(always)]
    fn accept(&mut self, symbol: u8) -> bool {
        let found = self.peek() == Some(symbol);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn expect(&mut self, symbol: u8) -> Parsed<()> {
        if self.accept(symbol) {
            return Ok(());
        }
        self.reject(&format!("expected '{}'", char::from(symbol)))
    }

    #[inline(always)]
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        self.expect(b'[')?;
        while !self.accept(b']') {
            if !items.is_empty() {
                self.expect(b',')?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Calls `value` with each key, to read or skip what follows it.
    pub fn object(&mut self, mut value: impl FnMut(&mut Self, &[u8]) -> Parsed<()>) -> Parsed<()> {
        self.expect(b'{')?;
        if self.accept(b'}') {
            return Ok(());
        }
        loop {
            let key = self.string()?;
            self.expect(b':')?;
            value(self, key)?;
            if !self.accept(b',') {
                return self.expect(b'}');
            }
        }
    }

    /// A string as it is written, quotes and escapes included.
    #[inline(never)]
    #[unsafe(export_name = "__sanitizer_whg_quoted")]
    pub fn quoted(&mut self) -> Parsed<&'a [u8]> {
        self.expect(b'"')?;
        let start = self.at - 1;
        loop {
            match self.line.get(self.at) {
                Some(b'"') => break,
                Some(b'\\') => self.at += 2,
                Some(b' '..) => self.at += 1,
                _ => return self.reject("a string is unclosed or holds a control character"),
            }
        }
        self.at += 1;
        Ok(&self.line[start..self.at])
    }

    /// Leaves escapes as they are: no key, code or number of the format has one.
    pub fn string(&mut self) -> Parsed<&'a [u8]> {
        let quoted = self.quoted()?;
        Ok(&quoted[1..quoted.len() - 1])
    }

    pub fn text(&mut self) -> Parsed<String> {
        Ok(String::from_utf8_lossy(self.string()?).into_owned())
    }

    #[inline(never)]
    #[unsafe(export_name = "__sanitizer_whg_hex")]
    pub fn hex(&mut self) -> Parsed<Vec<u8>> {
        let digits = self.string()?;
        let mut bytes = Vec::with_capacity(digits.len() / 2);
        for pair in digits.chunks(2) {
            let digit = |index| char::from(*pair.get(index)?).to_digit(16);
            let (Some(high), Some(low)) = (digit(0), digit(1)) else {
                return self.reject("expected pairs of hexadecimal digits");
            };
            bytes.push((high * 16 + low) as u8);
        }
        Ok(bytes)
    }

    #[inline(never)]
    #[unsafe(export_name = "__sanitizer_whg_integers")]
    pub fn integers(&mut self) -> Parsed<Vec<i64>> {
        self.list(Self::integer)
    }

    #[inline(always)]
    fn integer(&mut self) -> Parsed<i64> {
        let quoted = self.accept(b'"');
        let sign = if self.accept(b'-') { -1 } else { 1 };
        let start = self.at;
        let mut value = 0_i64;
        while let Some(digit @ b'0'..=b'9') = self.line.get(self.at) {
            match value.checked_mul(10).and_then(|tens| tens.checked_add(sign * i64::from(digit - b'0'))) {
                Some(longer) => value = longer,
                None => return self.reject("an integer is outside i64"),
            }
            self.at += 1;
        }
        if self.at == start || (quoted && !self.accept(b'"')) {
            return self.reject("expected an integer");
        }
        Ok(value)
    }

    pub fn skip(&mut self) -> Parsed<()> {
        self.skip_nested(0)
    }

    fn skip_nested(&mut self, depth: usize) -> Parsed<()> {
        if depth > MAX_NESTING {
            return self.reject("values are nested too deeply");
        }
        match self.peek() {
            Some(b'"') => self.quoted().map(drop),
            Some(b'[') => self.list(|reader| reader.skip_nested(depth + 1)).map(drop),
            Some(b'{') => self.object(|reader, _| reader.skip_nested(depth + 1)),
            Some(b'-' | b'0'..=b'9' | b't' | b'f' | b'n') => {
                while let Some(b'+' | b'-' | b'.' | b'0'..=b'9' | b'E' | b'a'..=b'z') = self.line.get(self.at) {
                    self.at += 1;
                }
                Ok(())
            }
            _ => self.reject("expected a value"),
        }
    }
}

#[inline(always)]
pub fn put_list<T>(out: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    out.push(b'[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        put(out, item);
    }
    out.push(b']');
}

pub fn put_string(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b' '.. => out.push(byte),
            _ => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
        }
    }
    out.push(b'"');
}

#[inline(never)]
#[unsafe(export_name = "__sanitizer_whg_put_integers")]
pub fn put_integers(out: &mut Vec<u8>, values: &[i64]) {
    put_list(out, values, |out, &value| {
        if value < 0 {
            out.push(b'-');
        }
        let start = out.len();
        let mut rest = value.unsigned_abs();
        while rest > 0 || out.len() == start {
            out.push(b'0' + (rest % 10) as u8);
            rest /= 10;
        }
        out[start..].reverse();
    });
}
