//! Asks the sniffer how a CSV file is laid out: its delimiter, and where its data starts.

use csv_nose::{Metadata, Quote, Sniffer};
use itertools::Itertools;

use super::header::{Row, count_titles, is_header, is_labels};
use super::records::Records;
use crate::table::Options;
use crate::wire::Csv;

/// The sniffer also offers spaces and slashes, with which it would split names and dates.
const DELIMITERS: [u8; 4] = *b"|\t;,";
const SNIFFED_ROWS: usize = 100;
const SNIFFED_BYTES: usize = 1 << 20;
const TITLE_OR_HEADER: &str = "its first line is a title, or the header of its only column; use \
    CREATE EXTERNAL TABLE with OPTIONS ('skip_rows' '1') for a title, or a 'delimiter' that it lacks";

/// `columns` has the header's cells as they are, or empty names.
pub fn sniff(text: &[u8], options: &Options) -> Result<Csv, &'static str> {
    let text = &text[..text.len().min(SNIFFED_BYTES)];
    let is_comment = |line: &[u8]| line.first().is_some_and(|&it| Some(it) == options.comment);
    // Empty rows are not counted as rows above the data, so the sniffer must not see them.
    let is_filler = |it: &u8| it.is_ascii_whitespace() || DELIMITERS.contains(it);
    let lines = text.split(|it| b"\r\n".contains(it));
    let lines = lines.filter(|line| !line.iter().all(is_filler) && !is_comment(line));
    let lines = lines.skip(options.skip_rows.unwrap_or(0)).collect_vec().join(&b'\n');
    let sniffed = ask(&lines, options);
    let dialect = sniffed.as_ref().map(|it| it.dialect.clone()).unwrap_or_default();
    let first_end = text.iter().position(|it| b"\r\n".contains(it));
    let mut csv = Csv {
        delimiter: options.delimiter.unwrap_or(dialect.delimiter).into(),
        // The sniffer's quote is not taken: it mistakes apostrophes for one, and rows would merge.
        quote: options.quote.unwrap_or(b'"').into(),
        escape: options.escape.map(u32::from),
        comment: options.comment.map(u32::from),
        crlf: first_end.is_some_and(|end| text[end..].starts_with(b"\r\n")),
        truncated_rows: options.truncated_rows,
        spelling: options.spelling.clone(),
        ..Csv::default()
    };
    if csv.delimiter == u32::from(b',') {
        csv.spelling.decimal_comma.get_or_insert(false);
    }
    // Semicolons are what a spreadsheet writes where the decimal mark is a comma.
    csv.spelling.dots_may_group = Some(csv.delimiter == u32::from(b';'));
    csv.escape = csv.escape.or(has_escaped_quote(text, &csv).then_some(b'\\'.into()));

    let mut records = Records::new(text, &csv, None);
    let rows = std::iter::from_fn(|| {
        let more = records.next_record().unwrap_or(false);
        more.then(|| records.cells().map(|it| String::from_utf8_lossy(it).into()).collect())
    });
    let rows: Vec<Row> = rows.skip(options.skip_rows.unwrap_or(0)).take(SNIFFED_ROWS).collect();
    let titles = match options.skip_rows {
        Some(_) => 0,
        None => count_titles(&rows, dialect.header.num_preamble_rows),
    };
    let Some(first) = rows.get(titles) else { return Ok(csv) };
    let looks_so = is_header(first, &rows[titles + 1..], dialect.header.has_header_row);
    csv.has_header = options.has_header.unwrap_or(looks_so);
    csv.rows_above = (options.skip_rows.unwrap_or(0) + titles + usize::from(csv.has_header)) as u64;
    csv.padded = first.len() > 1 && first[1..].iter().all(|it| it.starts_with(' '));
    let name = |cell: &String| if csv.has_header { cell.trim().into() } else { String::new() };
    csv.columns = first.iter().map(name).collect();
    // A column of `1,5` or of `Smith, Bob` has the same shape as a title over a table.
    let is_prose = csv.padded && rows[titles..].iter().all(is_labels);
    let is_told = options.delimiter.is_some() || options.has_header.is_some();
    let has_label = titles == 1 && rows[0].len() == 1 && !rows[0][0].starts_with('#');
    if has_label && !is_told && (is_prose || !csv.has_header) {
        return Err(TITLE_OR_HEADER);
    }
    Ok(csv)
}

fn ask(lines: &[u8], options: &Options) -> Option<Metadata> {
    let ask = |delimiter: Option<u8>| {
        let mut sniffer = Sniffer::new();
        if let Some(delimiter) = delimiter {
            sniffer.delimiter(delimiter).quote(Quote::Some(options.quote.unwrap_or(b'"')));
        }
        sniffer.sniff_bytes(lines).ok()
    };
    if options.delimiter.is_some() {
        return ask(options.delimiter);
    }
    let each = || DELIMITERS.into_iter().filter_map(|it| ask(Some(it)));
    let Some(best) = ask(None).filter(|it| DELIMITERS.contains(&it.dialect.delimiter)) else {
        return each().max_by_key(|it| it.num_fields);
    };
    // Commas within every row's address can pass for the delimiter, and the header for a title.
    let titles = |it: &Metadata| it.dialect.header.num_preamble_rows;
    let is_table = |it: &Metadata| it.num_fields > 1 && (titles(it) > 0 || !it.dialect.flexible);
    let rivals = (titles(&best) > 0).then(each).into_iter().flatten().filter(is_table);
    std::iter::once(best).chain(rivals).min_by_key(titles)
}

/// Spark writes a quote within a value as `\"`. By the usual rules that closes the value, and no
/// text could follow.
fn has_escaped_quote(text: &[u8], csv: &Csv) -> bool {
    let (quote, ends) = (csv.quote as u8, [csv.delimiter as u8, b'\r', b'\n']);
    let (mut is_quoted, mut at) = (false, 0);
    while let Some(&byte) = text.get(at) {
        let (before, after) = (text[..at].last(), &text[at + 1..]);
        if byte == quote && !is_quoted {
            is_quoted = before.is_none_or(|it| ends.contains(it));
        } else if byte == quote && after.first() == Some(&quote) {
            at += 1;
        } else if byte == quote {
            let mut rest = after.iter().take_while(|it| !ends.contains(it));
            if before == Some(&b'\\') && rest.any(|it| !it.is_ascii_whitespace()) {
                return true;
            }
            is_quoted = false;
        }
        at += 1;
    }
    false
}
