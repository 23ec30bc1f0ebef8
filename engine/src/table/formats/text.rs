//! What CSV and JSON share: bytes as UTF-8, a sample of them, and cuts between lines.

use std::io::{self, Read};
use std::sync::Arc;

use datafusion::common::Result;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use itertools::Itertools;

use super::{COMPRESSION_RATIO, Format, Question, decompressed};
use crate::table::File;
use crate::table::sequential::Sequential;
use crate::wire::split::Group;
use crate::wire::{Reading, Span};

/// No row may be longer.
pub const MOST_ROW_BYTES: u64 = 64 << 20;
/// A batch ends early at this size.
pub const BATCH_BYTES: u64 = 8 << 20;
pub const READ_BYTES: usize = 256 << 10;
const LEAST_GROUP_BYTES: u64 = 256 << 10;
const MOST_GROUPS: u64 = 4096;
/// The lines from which an encoding is told. Those in ASCII tell nothing, and are left out.
const TELLING_LINES: usize = 1000;
const UTF_8_MARK: &[u8] = b"\xEF\xBB\xBF";
/// How files start that are not what their names say. Read as text, they would give nonsense.
const PACKED: [(&[u8], &str); 5] = [
    (b"\x1f\x8b", "it is compressed with gzip, so end its name in .gz"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd, so end its name in .zst"),
    (b"\xfd7zXZ", "it is compressed with xz, so end its name in .xz"),
    (b"BZh9", "it is compressed with bzip2, so end its name in .bz2"),
    (b"PK\x03\x04", "it is a zip archive or a workbook, so unpack it or save it as text"),
];

/// The text of `span`, or of the whole file. Bytes that claim to be UTF-8 are not checked.
pub fn open(
    file: &Arc<File>,
    format: Format,
    reading: &Reading,
    span: Option<Span>,
) -> Result<Box<dyn Read + Send>> {
    let line_start = |offset| {
        Sequential::line_start(file, offset).map_err(|error| file.version.blame(format, error))
    };
    let (start, end) = span.map_or((0, file.version.size), |span| (span.start, span.end));
    let bytes = Sequential::new(file.clone(), line_start(start)?..line_start(end)?);
    let encoding = Encoding::for_label(reading.encoding.as_bytes()).filter(|it| *it != UTF_8);
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(encoding).utf8_passthru(true).strip_bom(true);
    Ok(Box::new(builder.build(decompressed(bytes, reading)?)))
}

/// The first lines of a file, as UTF-8.
pub struct Sample {
    pub text: Vec<u8>,
    pub is_whole: bool,
    /// Where `text` starts in the file, if the file is stored as just that text.
    offset: Option<u64>,
    /// Of the file's text, estimated.
    size: u64,
}

impl Sample {
    /// Notes the encoding in `reading`.
    pub fn take(file: &Arc<File>, reading: &mut Reading, question: &Question) -> Result<Self> {
        let mut source = decompressed(Sequential::whole(file.clone()), reading)?;
        let blame = |error: io::Error| file.version.blame(question.format, error);
        let (mut text, limit) = (Vec::new(), question.sample_bytes);
        source.by_ref().take(limit + 1).read_to_end(&mut text).map_err(blame)?;
        if let Some((_, what)) = PACKED.iter().find(|(start, _)| text.starts_with(start)) {
            return Err(file.version.corrupt(question.format, what));
        }
        let is_whole = text.len() as u64 <= limit;
        let whole_lines = |text: &[u8]| {
            let last = text.iter().rposition(|it| b"\r\n".contains(it)).filter(|_| !is_whole);
            last.map_or(text.len(), |last| last + 1)
        };
        let encoding = question.options.encoding.unwrap_or_else(|| {
            let lines = text[..whole_lines(&text)].split_inclusive(|&it| it == b'\n');
            let lines = lines.filter(|it| !it.is_ascii());
            let found =
                csv_nose::detect_encoding(&lines.take(TELLING_LINES).collect_vec().concat());
            Encoding::for_label(found.name.as_bytes()).unwrap_or(UTF_8)
        });
        reading.encoding = encoding.name().into();
        let (is_plain, mark) = (reading.compression.is_empty(), text.starts_with(UTF_8_MARK));
        let offset = if mark { UTF_8_MARK.len() } else { 0 };
        text.drain(..offset);
        if encoding != UTF_8 {
            text = encoding.decode(&text).0.into_owned().into_bytes();
        }
        text.truncate(whole_lines(&text));
        let size = file.version.size * if is_plain { 1 } else { COMPRESSION_RATIO };
        let offset = (is_plain && encoding == UTF_8).then_some(offset as u64);
        Ok(Self { text, is_whole, offset, size })
    }
}

/// Cuts a file into groups: between the sample's rows, and past those at whichever line end follows.
pub struct Cutter<'a> {
    sample: &'a Sample,
    group_bytes: u64,
    /// The start of each group.
    cuts: Vec<Span>,
    rows: u64,
}

impl<'a> Cutter<'a> {
    pub fn new(sample: &'a Sample) -> Self {
        let first = Span { rows_before: Some(0), lines_before: Some(0), ..Span::default() };
        let group_bytes = LEAST_GROUP_BYTES.max(sample.size / MOST_GROUPS);
        Self { sample, group_bytes, cuts: vec![first], rows: 0 }
    }

    /// For `rows` rows that no line end is known to part.
    pub fn uncut(self, rows: u64) -> Vec<Group> {
        Self { rows, ..self }.finish(false)
    }

    /// A row of the sample ends with the line end before `end`, which has `lines` lines before it.
    pub fn row(&mut self, end: u64, lines: u64) {
        self.rows += 1;
        let start = end + self.sample.offset.unwrap_or(0);
        let is_due = self.cuts.last().is_some_and(|last| start >= last.start + self.group_bytes);
        if is_due && end < self.sample.text.len() as u64 {
            let (rows_before, lines_before) = (Some(self.rows), Some(lines));
            self.cuts.push(Span { start, end: 0, rows_before, lines_before });
        }
    }

    /// `rows_are_lines` says that no row is expected to have a line end within it.
    pub fn finish(mut self, rows_are_lines: bool) -> Vec<Group> {
        let Sample { text, is_whole, offset, size } = self.sample;
        let rows_per_byte = self.rows.max(1) as f64 / text.len().max(1) as f64;
        let group = |index, bytes: u64, span| Group {
            index,
            rows: (bytes as f64 * rows_per_byte).ceil() as u64,
            bytes,
            span,
        };
        if *is_whole && self.rows == 0 {
            return Vec::new();
        } else if offset.is_none() {
            return vec![group(0, if *is_whole { text.len() as u64 } else { *size }, None)];
        } else if rows_are_lines && !is_whole {
            let starts = (text.len() as u64..*size).step_by(self.group_bytes as usize).skip(1);
            self.cuts.extend(starts.map(|start| Span { start, ..Span::default() }));
        }
        let ends = self.cuts.iter().skip(1).map(|next| next.start).chain([*size]);
        let spans = self.cuts.iter().zip(ends).map(|(cut, end)| Span { end, ..*cut });
        spans
            .zip(0..)
            .map(|(span, index)| group(index, span.end - span.start, Some(span)))
            .collect()
    }
}
