//! Splits the text of a date into numbers, words and symbols.

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// More than any date has, and few enough that a long text does not fill the heap.
const MAX_TOKENS: usize = 10_000;
/// Node ignores a number's further digits.
const SIGNIFICANT_DIGITS: usize = 9;

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    Number(Number),
    Month(i64),
    /// `AM` or `PM`, as the hour at which that half of the day begins.
    HalfDay(i64),
    /// A zone's name, as its hours ahead of UTC.
    Zone(i64),
    T,
    Z,
    OtherWord,
    Space,
    /// Any other character. A remark in parentheses is one `(`.
    Symbol(char),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Number {
    pub value: i64,
    /// Leading zeros count.
    pub digits: usize,
}

impl Number {
    /// Reads it as the fraction of a second.
    pub fn milliseconds(self) -> i64 {
        self.value * 1000 / 10_i64.pow(self.digits.min(SIGNIFICANT_DIGITS) as u32)
    }
}

/// `None` if there are too many. A NUL ends the text.
pub fn tokens(text: &str) -> Option<Vec<Token>> {
    let mut text = text.split_once('\0').map_or(text, |(before, _)| before);
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        if tokens.len() == MAX_TOKENS {
            return None;
        }
        let run_of = |belongs: fn(char) -> bool| &text[..text.find(|c| !belongs(c)).unwrap_or(text.len())];
        let (token, length) = if first.is_ascii_digit() {
            let digits = run_of(|c| c.is_ascii_digit());
            (number(digits), digits.len())
        } else if is_letter(first) {
            let letters = run_of(is_letter);
            (word(letters), letters.len())
        } else if is_space(first) {
            (Token::Space, first.len_utf8())
        } else if first == '(' {
            (Token::Symbol(first), remark_length(text))
        } else {
            (Token::Symbol(first), first.len_utf8())
        };
        tokens.push(token);
        text = &text[length..];
    }
    Some(tokens)
}

/// Node takes the line breaks outside ASCII for letters.
fn is_space(c: char) -> bool {
    c == '\u{feff}' || c.is_whitespace() && !matches!(c, '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// To Node, `_` and `[` are letters too.
fn is_letter(c: char) -> bool {
    c >= 'A' && !is_space(c)
}

fn number(digits: &str) -> Token {
    let significant = digits.trim_start_matches('0').bytes().take(SIGNIFICANT_DIGITS);
    let value = significant.fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
    Token::Number(Number { value, digits: digits.len() })
}

fn word(letters: &str) -> Token {
    let letters = letters.to_ascii_lowercase();
    if let Some((month, _)) = (1..).zip(MONTHS).find(|(_, name)| letters.starts_with(name)) {
        return Token::Month(month);
    }
    match letters.as_str() {
        "t" => Token::T,
        "z" => Token::Z,
        "am" => Token::HalfDay(0),
        "pm" => Token::HalfDay(12),
        "ut" | "utc" | "gmt" => Token::Zone(0),
        "edt" => Token::Zone(-4),
        "est" | "cdt" => Token::Zone(-5),
        "cst" | "mdt" => Token::Zone(-6),
        "mst" | "pdt" => Token::Zone(-7),
        "pst" => Token::Zone(-8),
        _ => Token::OtherWord,
    }
}

/// Remarks nest, and one that is never closed lasts to the end.
fn remark_length(text: &str) -> usize {
    let mut depth = 0;
    let last = text.bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    });
    last.map_or(text.len(), |last| last + 1)
}
