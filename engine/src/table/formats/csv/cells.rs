//! What a cell's text means: which types it fits, and how Arrow would spell it.

use std::borrow::Cow;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{Datelike, NaiveTime, Timelike, Utc};

use super::dates::{leading_number, moment, time};
use super::numbers::{either_way, number};
use crate::wire::Spelling;

/// These mean null in any column but one of text.
const NULL_WORDS: [&str; 6] = ["NA", "N/A", "n/a", "NULL", "null", "\\N"];
/// Past this, a float cannot hold every integer.
const EXACT_FLOATS: u64 = 1 << 53;

pub enum Misfit {
    Type,
    /// It reads in two ways, between which this option chooses.
    Ambiguous(&'static str),
}

/// The types that all of a column's cells so far fit.
#[derive(Clone, Default)]
pub struct Guess {
    has_value: bool,
    has_null_word: bool,
    not_boolean: bool,
    not_integer: bool,
    not_float: bool,
    not_time: bool,
    /// A plus before many digits, which is a phone number's unless other values have a sign.
    has_phone: bool,
    has_sign: bool,
    has_time_of_day: bool,
    has_nanoseconds: bool,
    /// Whether a cell has shown each to be false, and whether true.
    day_first: [bool; 2],
    decimal_comma: [bool; 2],
}

impl Guess {
    pub fn see(&mut self, cell: &[u8], spelling: &Spelling) {
        if self.not_boolean && self.not_integer && self.not_float && self.not_time {
            return;
        }
        let cell = std::str::from_utf8(cell).unwrap_or("\u{fffd}").trim();
        if cell.is_empty() || spelling.null.as_deref() == Some(cell) {
            return;
        } else if NULL_WORDS.contains(&cell) {
            return self.has_null_word = true;
        }
        self.has_value = true;
        self.not_boolean |= !["true", "false"].iter().any(|it| cell.eq_ignore_ascii_case(it));
        if !(self.not_integer && self.not_float) {
            self.see_number(cell, spelling.decimal_comma);
        }
        if !self.not_time {
            self.see_time(cell, spelling.day_first);
        }
    }

    fn see_number(&mut self, cell: &str, decimal_comma: Option<bool>) {
        let digits = cell.trim_start_matches(['-', '+']).as_bytes();
        // A leading zero makes a code, such as a postal one.
        let is_code = matches!(digits, [b'0', next, ..] if next.is_ascii_digit());
        let is_phone = cell.starts_with('+') && digits.len() >= 8;
        self.has_phone |= is_phone;
        self.has_sign |= !is_phone && cell.starts_with(['-', '+']);
        let (is_integer, is_float) = match number(cell, decimal_comma) {
            Ok(number) if !is_code => match number.parse::<i64>() {
                Ok(integer) => (true, integer.unsigned_abs() <= EXACT_FLOATS),
                Err(_) => (false, !digits.iter().all(u8::is_ascii_digit)),
            },
            Err(Misfit::Ambiguous(_)) => (false, true),
            _ => (false, false),
        };
        self.not_integer |= !is_integer;
        self.not_float |= !is_float;
        if decimal_comma.is_none() && cell.contains(['.', ',']) {
            let [point, comma] = [false, true].map(|it| number(cell, Some(it)).is_ok());
            self.decimal_comma[usize::from(comma)] |= point != comma;
        }
    }

    fn see_time(&mut self, cell: &str, day_first: Option<bool>) {
        let Some(time) = moment(cell, day_first.unwrap_or(true)) else {
            return self.not_time = true;
        };
        self.has_time_of_day |= cell.contains(':');
        self.has_nanoseconds |= !time.nanosecond().is_multiple_of(1000);
        if let Some(first) = leading_number(cell).filter(|_| time.day() > 12) {
            self.day_first[usize::from(first == time.day())] = true;
        }
    }

    pub fn is_blank(&self) -> bool {
        !self.has_value && !self.has_null_word
    }

    /// `Null` if there is nothing to go by.
    pub fn data_type(&self) -> DataType {
        let unit = if self.has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match self {
            Self { has_value: false, .. } => DataType::Null,
            Self { not_boolean: false, .. } => DataType::Boolean,
            Self { not_integer: false, has_phone: true, has_sign: false, .. } => DataType::Utf8View,
            Self { not_integer: false, .. } => DataType::Int64,
            Self { not_float: false, .. } => DataType::Float64,
            Self { not_time: false, has_time_of_day: false, .. } => DataType::Date32,
            Self { not_time: false, .. } => DataType::Timestamp(unit, None),
            _ => DataType::Utf8View,
        }
    }

    /// What the column shows of how its file spells. Text shows nothing.
    pub fn spelling(&self) -> Spelling {
        let shown = |[no, yes]: [bool; 2], applies| (applies && no != yes).then_some(yes);
        let kind = self.data_type();
        let day_first = shown(self.day_first, kind.is_temporal());
        Spelling {
            day_first,
            decimal_comma: shown(self.decimal_comma, kind.is_numeric()),
            ..Spelling::default()
        }
    }
}

pub fn is_text(cell: &str) -> bool {
    let mut guess = Guess::default();
    guess.see(cell.as_bytes(), &Spelling::default());
    matches!(guess.data_type(), DataType::Utf8View | DataType::Null)
}

/// A cell that is not text, as Arrow's cast to `kind` reads it. `None` is null.
pub fn respell<'a>(
    cell: &'a str,
    kind: &DataType,
    spelling: &Spelling,
) -> Result<Option<Cow<'a, str>>, Misfit> {
    let is_iso_date = cell.len() == 10 && cell.as_bytes()[4] == b'-';
    Ok(Some(match kind {
        _ if cell.is_empty() || NULL_WORDS.contains(&cell) => return Ok(None),
        _ if kind.is_numeric() && spelling.dots_may_group() && spelling.decimal_comma.is_none() => {
            either_way(cell)?
        }
        _ if kind.is_numeric() => number(cell, spelling.decimal_comma)?,
        DataType::Date32 if !is_iso_date => match time(cell, spelling.day_first)? {
            time if time.time() == NaiveTime::MIN => time.date().to_string().into(),
            _ => return Err(Misfit::Type),
        },
        DataType::Timestamp(..) if string_to_datetime(&Utc, cell).is_err() => {
            time(cell, spelling.day_first)?.to_string().into()
        }
        _ => cell.into(),
    }))
}
