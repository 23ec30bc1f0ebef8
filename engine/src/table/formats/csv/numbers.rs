//! Numbers with thousands marks or a decimal comma.

use std::borrow::Cow;

use super::cells::Misfit;

/// The number, spelt plainly.
pub fn number(cell: &str, decimal_comma: Option<bool>) -> Result<Cow<'_, str>, Misfit> {
    let is_plain = cell.bytes().all(|it| it.is_ascii_digit()) || cell.parse::<f64>().is_ok();
    if is_plain && !(decimal_comma == Some(true) && cell.contains('.')) {
        return Ok(cell.into());
    }
    let read =
        |comma: bool| (decimal_comma != Some(!comma)).then(|| ungroup(cell, comma)).flatten();
    match (read(false), read(true)) {
        (Some(one), Some(other)) if one != other => Err(Misfit::Ambiguous("decimal_comma")),
        (one, other) => one.or(other).map(Cow::Owned).ok_or(Misfit::Type),
    }
}

/// The number, unless it would be another with a decimal comma.
pub fn either_way(cell: &str) -> Result<Cow<'_, str>, Misfit> {
    match cell.contains('.') && !cell.contains(',') && ungroup(cell, true).is_some() {
        true => Err(Misfit::Ambiguous("decimal_comma")),
        false => number(cell, None),
    }
}

/// Turns `1,234.5`, or with a decimal comma `1.234,5`, into `1234.5`.
fn ungroup(cell: &str, decimal_comma: bool) -> Option<String> {
    let (point, mark) = if decimal_comma { (',', '.') } else { ('.', ',') };
    let marks = [mark, '\u{a0}', '\u{202f}'];
    let whole = cell.split(point).next()?.trim_start_matches(['-', '+']);
    let mut groups = whole.split(marks);
    let first = groups.next()?;
    let leads = first == whole || ((1..=3).contains(&first.len()) && !first.starts_with('0'));
    let is_grouped = leads && groups.all(|group| group.len() == 3);
    let fraction_has_mark = cell.split_once(point).is_some_and(|(_, it)| it.contains(marks));
    let plain = cell.replace(marks, "").replace(point, ".");
    (is_grouped && !fraction_has_mark && plain.parse::<f64>().is_ok()).then_some(plain)
}
