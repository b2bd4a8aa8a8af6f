//! Reads the text of a date as Node does: strictly if it is ISO 8601 with a `T`, and otherwise in free form,
//! as in `2027-03-01 10:00:00+00` and `Mon, 1 Mar 2027 10:00 PM EST`.
//!
//! No standard gives the rules of the free form. A test compares the answers with Node's.

use super::tokens::Token::{self, HalfDay, Month, OtherWord, Space, Symbol, T, Z, Zone};
use super::tokens::{Number, tokens};

/// How far a `Date` reaches to either side of 1970.
const MAX_MILLISECONDS: i128 = 8_640_000_000_000_000;
const DAYS_IN_400_YEARS: i64 = 146_097;
/// The largest hour, minute, second and millisecond.
const TIME_LIMITS: [i64; 4] = [23, 59, 59, 999];

/// The time since 1970, or `None` for an invalid date. Text without a zone is in UTC, the sandbox's zone.
pub fn milliseconds(text: &str) -> Option<i64> {
    let tokens = tokens(text)?;
    let mut reader = Reader { rest: &tokens, ..Reader::default() };
    let is_iso = reader.read_iso_date().is_some() && matches!(reader.rest, [] | [T, ..]);
    if !is_iso {
        reader.read_free_form()?;
    } else if reader.skip(T) {
        reader.read_iso_time()?;
    }
    let time = i128::from(reader.days(is_iso)?) * 86_400_000 + i128::from(reader.time_of_day()?);
    let time = time - i128::from(reader.offset.seconds()?) * 1000;
    (time.abs() <= MAX_MILLISECONDS).then_some(time as i64)
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [Token],
    /// The date's numbers, in the order in which they are written.
    date: Vec<i64>,
    named_month: Option<i64>,
    /// Hour, minute, second and millisecond, as far as they have been read.
    time: Vec<i64>,
    /// 0 after `AM`, and 12 after `PM`.
    half_day: Option<i64>,
    offset: Offset,
}

/// How far the zone is ahead of UTC.
#[derive(Default, PartialEq)]
enum Offset {
    #[default]
    Unknown,
    /// As after `+05:`.
    AwaitsMinutes {
        sign: i64,
        hours: i64,
    },
    Minutes(i64),
}

impl Offset {
    fn seconds(&self) -> Option<i64> {
        let minutes = match *self {
            Self::Unknown => 0,
            Self::AwaitsMinutes { sign, hours } => sign * hours * 60,
            Self::Minutes(minutes) => minutes,
        };
        // Node keeps the seconds in 32 bits, so an offset of many years wraps round or is invalid.
        let seconds = i32::try_from((minutes.abs() * 60) as u32).ok()?;
        Some(minutes.signum() * i64::from(seconds))
    }
}

fn sign_of(symbol: char) -> i64 {
    if symbol == '-' { -1 } else { 1 }
}

impl Reader<'_> {
    fn skip(&mut self, token: Token) -> bool {
        let Some(rest) = self.rest.strip_prefix(&[token]) else { return false };
        self.rest = rest;
        true
    }

    fn require(&mut self, token: Token) -> Option<()> {
        self.skip(token).then_some(())
    }

    /// Takes the next token if it is a number that `fits`.
    fn number(&mut self, fits: impl Fn(Number) -> bool) -> Option<Number> {
        let [Token::Number(number), rest @ ..] = self.rest else { return None };
        if !fits(*number) {
            return None;
        }
        self.rest = rest;
        Some(*number)
    }

    fn two_digits(&mut self, least: i64, most: i64) -> Option<i64> {
        let fits = |number: Number| number.digits == 2 && (least..=most).contains(&number.value);
        self.number(fits).map(|number| number.value)
    }

    /// Reads as much of `2027-03-01` or `+002027-03-01` as the text begins with. Gives `None` if that is not a
    /// whole year, month or day. What has been read stays read, and the free form goes on from there.
    fn read_iso_date(&mut self) -> Option<()> {
        let (year, rest) = match self.rest {
            [Token::Number(Number { value, digits: 4 }), rest @ ..] => (Some(*value), rest),
            // There is no year minus zero, and Node passes over it.
            [Symbol('-'), Token::Number(Number { value: 0, digits: 6 }), rest @ ..] => (None, rest),
            [Symbol(sign @ ('+' | '-')), Token::Number(Number { value, digits: 6 }), rest @ ..] => {
                (Some(sign_of(*sign) * value), rest)
            }
            all => (None, all),
        };
        self.rest = rest;
        self.date.push(year?);
        for most in [12, 31] {
            if self.skip(Symbol('-')) {
                let number = self.two_digits(1, most)?;
                self.date.push(number);
            }
        }
        Some(())
    }

    /// Reads what follows the `T`, to the end of the text.
    fn read_iso_time(&mut self) -> Option<()> {
        let hour = self.two_digits(0, 24)?;
        self.require(Symbol(':'))?;
        let minute = self.two_digits(0, 59)?;
        self.time = vec![hour, minute];
        if self.skip(Symbol(':')) {
            let second = self.two_digits(0, 59)?;
            self.time.push(second);
            if self.skip(Symbol('.')) {
                let fraction = self.number(|fraction| hour < 24 || fraction.value == 0)?;
                self.time.push(fraction.milliseconds());
            }
        }
        let (sign, hours, minutes) = match *self.rest {
            [] | [Z] => return Some(()),
            [Symbol(sign), Token::Number(Number { value, digits: 4 })] => (sign, value / 100, value % 100),
            [
                Symbol(sign),
                Token::Number(Number { value: hours, digits: 2 }),
                Symbol(':'),
                Token::Number(Number { value: minutes, digits: 2 }),
            ] => (sign, hours, minutes),
            _ => return None,
        };
        self.offset = Offset::Minutes(sign_of(sign) * (hours * 60 + minutes));
        (matches!(sign, '+' | '-') && hours < 24 && minutes < 60).then_some(())
    }

    fn read_free_form(&mut self) -> Option<()> {
        while let [token, rest @ ..] = self.rest {
            self.rest = rest;
            let has_time = !self.time.is_empty();
            // Before the first number, anything may stand, such as the day of the week.
            let is_prefix = self.date.is_empty() && !has_time;
            match *token {
                Token::Number(number) => self.place(number.value)?,
                Month(month) => {
                    self.named_month = Some(month);
                    self.skip(Symbol('-'));
                }
                HalfDay(hour) if has_time => self.half_day = Some(hour),
                Zone(hours) if !is_prefix => self.offset = Offset::Minutes(hours * 60),
                Z if !is_prefix => self.offset = Offset::Minutes(0),
                Symbol(sign @ ('+' | '-')) if has_time || self.offset == Offset::Minutes(0) => {
                    self.read_offset(sign_of(sign))?;
                }
                HalfDay(_) | Zone(_) | T | Z | OtherWord => {
                    if !is_prefix || matches!(rest, [Token::Number(_), ..]) {
                        return None;
                    }
                }
                Symbol('+' | '-' | ')') if !is_prefix => return None,
                Symbol(_) | Space => {}
            }
        }
        (self.date.len() <= 3 && self.time.len() <= TIME_LIMITS.len()).then_some(())
    }

    /// Decides from its neighbours whether a number belongs to the time, the offset or the date.
    fn place(&mut self, number: i64) -> Option<()> {
        if self.skip(Symbol(':')) {
            self.time.push(number);
            if !self.skip(Symbol(':')) {
                self.skip(Symbol('.'));
                return Some(());
            }
            // `10::` is an hour whose minutes are left out.
            self.time.push(0);
            return (self.time.len() == 2).then_some(());
        }
        let ends_time =
            !self.time.is_empty() && TIME_LIMITS.get(self.time.len()).is_some_and(|most| number <= *most);
        if self.skip(Symbol('.')) && ends_time {
            let fraction = self.number(|_| true)?;
            self.end_time(&[number, fraction.milliseconds()]);
        } else if let Offset::AwaitsMinutes { sign, hours } = self.offset
            && number < 60
        {
            self.offset = Offset::Minutes(sign * (hours * 60 + number));
        } else if ends_time {
            self.end_time(&[number]);
            return matches!(self.rest, [] | [Space | Z | Symbol('+' | '-'), ..]).then_some(());
        } else {
            self.date.push(number);
            self.skip(Symbol('-'));
        }
        Some(())
    }

    /// Fills the time up, so that no later number is taken for a part of it.
    fn end_time(&mut self, last_numbers: &[i64]) {
        self.time.extend(last_numbers);
        self.time.resize(TIME_LIMITS.len(), 0);
    }

    /// Reads the `5`, `0530` or `05:` that follows a sign.
    fn read_offset(&mut self, sign: i64) -> Option<()> {
        let Number { value, digits } = self.number(|_| true).unwrap_or(Number { value: 0, digits: 0 });
        self.offset = match (digits, self.rest) {
            (_, [Symbol(':'), ..]) => Offset::AwaitsMinutes { sign, hours: value },
            (1 | 2, _) => Offset::Minutes(sign * value * 60),
            (3 | 4, _) => Offset::Minutes(sign * (value / 100 * 60 + value % 100)),
            _ => return None,
        };
        Some(())
    }

    /// Since 1970. The 31st of a short month is a day of the next.
    fn days(&self, is_iso: bool) -> Option<i64> {
        let first = *self.date.first()?;
        let second = self.date.get(1).copied().unwrap_or(1);
        let third = self.date.get(2).copied().unwrap_or(1);
        let begins_with_year = is_iso || !(1..=31).contains(&first);
        let (year, month, day) = match (self.named_month, begins_with_year) {
            (None, true) => (first, second, third),
            (None, false) => (third, first, second),
            (Some(month), true) => (first, month, second),
            (Some(month), false) => (second, month, first),
        };
        let year = match year {
            0..50 if !is_iso => 2000 + year,
            50..100 if !is_iso => 1900 + year,
            _ => year,
        };
        if !(1..=12).contains(&month) || !(1..=31).contains(&day) {
            return None;
        }
        // The calendar repeats every 400 years, so any year has a twin from 2000 to 2399, within jiff's range.
        let cycles = (year - 2000).div_euclid(400);
        let first_day = jiff::civil::date((year - cycles * 400) as i16, month as i8, 1);
        let days = first_day.duration_since(jiff::civil::date(1970, 1, 1)).as_hours() / 24;
        Some(cycles * DAYS_IN_400_YEARS + days + day - 1)
    }

    /// In milliseconds. `24:00` is the end of the day.
    fn time_of_day(&self) -> Option<i64> {
        let mut time = [0, 1, 2, 3].map(|place| self.time.get(place).copied().unwrap_or(0));
        match self.half_day {
            Some(_) if time[0] > 12 => return None,
            Some(first_hour) => time[0] = first_hour + time[0] % 12,
            None => {}
        }
        let is_valid =
            time == [24, 0, 0, 0] || time.iter().zip(TIME_LIMITS).all(|(part, most)| *part <= most);
        let [hour, minute, second, millisecond] = time;
        is_valid.then_some(((hour * 60 + minute) * 60 + second) * 1000 + millisecond)
    }
}
