//! Decodes chosen rows of a column that is not nested, and is plain or dictionary encoded.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunks::Chunks;
use super::column::Values;
use super::hybrid::{BLOCK, Hybrid};
use super::nulls::{Presence, spread};
use super::plain::{Builder, PlainPage, Wanted};

pub struct FlatReader {
    pages: SerializedPageReader<Chunks>,
    data_type: DataType,
    empty: Builder,
    /// Whether pages start with null levels.
    optional: bool,
    /// Whether the footer leaves it open that there are nulls. If so, the dictionary ends with one.
    may_have_nulls: bool,
    dictionary: Option<ArrayRef>,
    page: Option<DataPage>,
    /// The first row of the page after `page`.
    next_row: usize,
    group_rows: usize,
}

struct DataPage {
    first_row: usize,
    values: PageValues,
    /// Absent if the page has no null.
    presence: Option<Presence>,
}

enum PageValues {
    Plain(PlainPage),
    Codes(Hybrid),
}

/// The values that are not null, of the rows read so far. Writers put coded pages first.
struct Gathered {
    parts: Vec<ArrayRef>,
    codes: Vec<u32>,
    plain: Option<Builder>,
    /// Empty until there is a null.
    valid: BooleanBufferBuilder,
    rows: usize,
}

impl Gathered {
    /// With a bit for each row so far.
    fn valid(&mut self) -> &mut BooleanBufferBuilder {
        self.valid.append_n(self.rows - self.valid.len(), true);
        &mut self.valid
    }
}

impl FlatReader {
    /// `None` if the column is not of this kind.
    pub fn new(
        chunks: &Chunks,
        group: &RowGroupMetaData,
        leaf: usize,
        stored: &DataType,
        wanted: &DataType,
    ) -> Result<Option<Self>> {
        let chunk = group.column(leaf);
        let column = chunk.column_descr();
        let simple = |it| {
            matches!(
                it,
                Encoding::PLAIN
                    | Encoding::RLE
                    | Encoding::PLAIN_DICTIONARY
                    | Encoding::RLE_DICTIONARY
            )
        };
        let flat = column.max_rep_level() == 0 && column.max_def_level() <= 1;
        let builder =
            Builder::new(column, stored, wanted).filter(|_| flat && chunk.encodings().all(simple));
        let Some(empty) = builder else { return Ok(None) };
        let (optional, group_rows) = (column.max_def_level() == 1, group.num_rows() as usize);
        Ok(Some(Self {
            pages: SerializedPageReader::new(Arc::new(chunks.clone()), chunk, group_rows, None)?,
            data_type: wanted.clone(),
            empty,
            optional,
            may_have_nulls: optional
                && chunk.statistics().and_then(|it| it.null_count_opt()) != Some(0),
            dictionary: None,
            page: None,
            next_row: 0,
            group_rows,
        }))
    }

    pub fn read(&mut self, window: Range<usize>, mut selection: Option<&[u32]>) -> Result<Values> {
        let total = selection.map_or(window.len(), <[u32]>::len);
        let mut gathered = Gathered {
            parts: Vec::new(),
            codes: Vec::new(),
            plain: None,
            valid: BooleanBufferBuilder::new(0),
            rows: 0,
        };
        while gathered.rows < total {
            let row = window.start + selection.map_or(gathered.rows, |rest| rest[0] as usize);
            let mut page = self.seek(row)?;
            let end = window.end.min(self.next_row);
            let (wanted, count) = match &mut selection {
                None => (Wanted::Run(row - page.first_row, end - page.first_row), end - row),
                Some(rest) => {
                    let here;
                    (here, *rest) = rest
                        .split_at(rest.partition_point(|&at| window.start + (at as usize) < end));
                    (
                        Wanted::Some(here, window.start as isize - page.first_row as isize),
                        here.len(),
                    )
                }
            };
            let mut list = Vec::new();
            let wanted = match &page.presence {
                None => wanted,
                Some(presence) => presence.values(wanted, gathered.valid(), &mut list),
            };
            self.gather(&mut page.values, wanted, total - gathered.rows, &mut gathered)?;
            gathered.rows += count;
            self.page = Some(page);
        }
        self.finish(gathered)
    }

    fn gather(
        &self,
        page: &mut PageValues,
        wanted: Wanted,
        to_go: usize,
        into: &mut Gathered,
    ) -> Result<()> {
        match page {
            PageValues::Plain(page) => {
                self.flush_codes(into)?;
                let plain = into.plain.get_or_insert_with(|| self.empty.clone());
                plain.reserve(to_go);
                plain.append(page, wanted)
            }
            PageValues::Codes(codes) => {
                self.flush_plain(into)?;
                into.codes.reserve(to_go + BLOCK);
                match wanted {
                    Wanted::Run(first, end) => codes.read(first, end, &mut into.codes),
                    Wanted::Some(at, offset) => codes.pick(at, offset, &mut into.codes),
                }
            }
        }
    }

    fn flush_plain(&self, gathered: &mut Gathered) -> Result<()> {
        if let Some(plain) = gathered.plain.take() {
            gathered.parts.push(plain.finish(&self.data_type, false)?);
        }
        Ok(())
    }

    fn flush_codes(&self, gathered: &mut Gathered) -> Result<()> {
        if !gathered.codes.is_empty() {
            let codes = std::mem::take(&mut gathered.codes);
            gathered.parts.push(take(
                &self.dictionary_for(&codes)?,
                &UInt32Array::from(codes),
                None,
            )?);
        }
        Ok(())
    }

    fn dictionary_for(&self, codes: &[u32]) -> Result<ArrayRef> {
        let fits = |dictionary: &&ArrayRef| {
            let entries = (dictionary.len() - usize::from(self.may_have_nulls)) as u32;
            codes.iter().fold(true, |all, &code| all & (code < entries))
        };
        self.dictionary
            .as_ref()
            .filter(fits)
            .cloned()
            .ok_or_else(|| general("a code is not in the dictionary"))
    }

    fn finish(&self, mut gathered: Gathered) -> Result<Values> {
        let nulls =
            (!gathered.valid.is_empty()).then(|| NullBuffer::new(gathered.valid().finish()));
        let nulls = nulls.filter(|it| it.null_count() > 0);
        let only_codes =
            gathered.parts.is_empty() && gathered.plain.is_none() && self.dictionary.is_some();
        if only_codes && (self.may_have_nulls || nulls.is_none()) {
            let dictionary = self.dictionary_for(&gathered.codes)?;
            if let Some(nulls) = nulls {
                gathered.codes = spread(gathered.codes, nulls.inner(), dictionary.len() as u32 - 1);
            }
            return Ok(Values::Coded(dictionary, gathered.codes.into()));
        }
        self.flush_codes(&mut gathered)?;
        self.flush_plain(&mut gathered)?;
        let values = match &gathered.parts[..] {
            [] => self.empty.clone().finish(&self.data_type, false)?,
            [only] => only.clone(),
            parts => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        };
        let Some(nulls) = nulls else { return Ok(Values::Plain(values)) };
        let sources = spread((0..values.len() as u32).collect(), nulls.inner(), 0);
        Ok(Values::Plain(take(&values, &UInt32Array::new(sources.into(), Some(nulls)), None)?))
    }

    /// The page that has `row`. Those before it are skipped without being decompressed.
    fn seek(&mut self, row: usize) -> Result<DataPage> {
        if let Some(page) = self.page.take().filter(|_| row < self.next_row) {
            return Ok(page);
        }
        loop {
            let ends_early = || ParquetError::EOF("a column ends early".into());
            let next = self.pages.peek_next_page()?.ok_or_else(ends_early)?;
            if let Some(rows) =
                next.num_levels.filter(|&rows| !next.is_dict && self.next_row + rows <= row)
            {
                self.pages.skip_next_page()?;
                self.next_row += rows;
                continue;
            }
            let (bytes, rows, encoding, levels) = match self
                .pages
                .get_next_page()?
                .ok_or_else(ends_early)?
            {
                Page::DictionaryPage { buf, num_values, .. } => {
                    let mut values = self.empty.clone();
                    values.append(&mut PlainPage::new(buf), Wanted::Run(0, num_values as usize))?;
                    self.dictionary = Some(values.finish(&self.data_type, self.may_have_nulls)?);
                    continue;
                }
                Page::DataPage { buf, num_values, encoding, .. } if self.optional => {
                    let length =
                        u32::from_le_bytes(*buf.first_chunk().ok_or_else(ends_early)?) as usize;
                    (buf, num_values, encoding, 4..4 + length)
                }
                Page::DataPage { buf, num_values, encoding, .. } => {
                    (buf, num_values, encoding, 0..0)
                }
                Page::DataPageV2 {
                    buf,
                    num_values,
                    encoding,
                    def_levels_byte_len,
                    rep_levels_byte_len,
                    ..
                } => {
                    let start = rep_levels_byte_len as usize;
                    (buf, num_values, encoding, start..start + def_levels_byte_len as usize)
                }
            };
            let first_row = self.next_row;
            self.next_row += rows as usize;
            if levels.end > bytes.len() || self.next_row > self.group_rows {
                return Err(general("a page's sizes do not add up"));
            }
            if row < self.next_row {
                let values = page_values(bytes.slice(levels.end..), encoding)?;
                let presence = match self.optional {
                    true => Presence::read(bytes.slice(levels), rows as usize)?,
                    false => None,
                };
                return Ok(DataPage { first_row, values, presence });
            }
        }
    }
}

fn page_values(bytes: Bytes, encoding: Encoding) -> Result<PageValues> {
    match (encoding, bytes.first()) {
        (Encoding::PLAIN, _) | (_, None) => Ok(PageValues::Plain(PlainPage::new(bytes))),
        (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, Some(&width)) => {
            Ok(PageValues::Codes(Hybrid::new(bytes.slice(1..), width)?))
        }
        (other, _) => {
            Err(general(&format!("a page is encoded as {other}, which its column does not list")))
        }
    }
}

fn general(problem: &str) -> ParquetError {
    ParquetError::General(problem.into())
}
