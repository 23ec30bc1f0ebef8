//! Filters and decodes one row group, a window of rows at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use datafusion::common::Result;

use super::ahead::Group;
use super::column::{ColumnReader, Values, gather};
use super::{Recipe, Test, pages};
use crate::batch::{BATCH_ROWS, with_schema};
use crate::ops::stream::positions;
use crate::table::{File, Format};

/// Windows grow up to this as tests drop rows, so that batches stay full.
const WIDEST_WINDOW: usize = 8 * BATCH_ROWS;
/// A key filter that keeps more than this share of a window's rows sits out the next few windows.
const USELESS_SHARE: f64 = 0.9;
const WINDOWS_OUT: u8 = 7;

pub struct GroupReader {
    file: Arc<File>,
    recipe: Arc<Recipe>,
    columns: Vec<ColumnReader>,
    tests: Vec<TestState>,
    /// The runs of rows that are still to be read.
    rows: VecDeque<Range<usize>>,
    window_rows: usize,
}

#[derive(Clone, Default)]
struct TestState {
    /// Whether each entry of the column's dictionary passes. Empty if testing it failed.
    verdicts: Option<Vec<u8>>,
    windows_out: u8,
}

/// The rows of a window that have passed so far, and the columns decoded for them.
struct Window {
    rows: Range<usize>,
    selection: Option<UInt32Array>,
    decoded: Vec<Option<Values>>,
}

impl Window {
    fn len(&self) -> usize {
        self.selection.as_ref().map_or(self.rows.len(), Array::len)
    }
}

impl GroupReader {
    /// The group's chunks have been downloaded.
    pub fn new(group: Group, recipe: Arc<Recipe>) -> Result<Self> {
        let rows = pages::rows_to_read(&group, &recipe);
        let Group { file, footer, index, constants, chunks } = group;
        let fields = recipe.source.fields().iter();
        let columns = fields
            .map(|it| ColumnReader::new(&file.version, &chunks, &footer, index, it, &constants));
        let columns = columns.collect::<Result<_, _>>();
        let columns = columns.map_err(|error| file.version.blame(Format::Parquet, error))?;
        let tests = vec![TestState::default(); recipe.tests.len()];
        Ok(Self { file, recipe, columns, tests, rows, window_rows: BATCH_ROWS })
    }

    fn read_window(&mut self, rows: Range<usize>) -> Result<RecordBatch> {
        let recipe = self.recipe.clone();
        let width = recipe.output.fields().len();
        let mut window = Window { rows, selection: None, decoded: vec![None; self.columns.len()] };
        for (index, test) in recipe.tests.iter().enumerate() {
            let Some(keep) = self.test(index, test, &mut window)? else { continue };
            if keep.is_empty() {
                self.window_rows = WIDEST_WINDOW;
                return Ok(RecordBatch::new_empty(recipe.output.clone()));
            }
            let later = &recipe.tests[index + 1..];
            for (column, decoded) in window.decoded.iter_mut().enumerate() {
                let wanted =
                    column < width || later.iter().any(|test| test.columns().contains(&column));
                *decoded = decoded
                    .take()
                    .filter(|_| wanted)
                    .map(|values| values.narrow(&keep))
                    .transpose()?;
            }
            window.selection =
                Some(window.selection.map_or(keep.clone(), |rows| gather(&rows, &keep)));
        }
        self.window_rows = (BATCH_ROWS * window.rows.len() / window.len()).min(WIDEST_WINDOW);
        let columns =
            (0..width).map(|column| self.array(column, &mut window)).collect::<Result<_>>()?;
        with_schema(&recipe.output, columns, window.len())
            .map_err(|error| self.file.version.corrupt(Format::Parquet, error))
    }

    /// The positions of the rows that pass, or `None` if all do.
    fn test(
        &mut self,
        index: usize,
        test: &Test,
        window: &mut Window,
    ) -> Result<Option<UInt32Array>> {
        if self.tests[index].windows_out > 0 {
            self.tests[index].windows_out -= 1;
            return Ok(None);
        }
        let rows = window.len();
        let mut keep = None;
        if let &[column] = test.columns()
            && let Values::Coded(dictionary, codes) = self.values(column, window)?
        {
            let to_come: usize = self.rows.iter().map(Range::len).sum();
            let rows_to_test = rows * (to_come + window.rows.len()) / window.rows.len();
            let verdicts = &mut self.tests[index].verdicts;
            if verdicts.is_none() && dictionary.len() <= rows_to_test {
                // An entry that no surviving row has may fail the test, which must not fail the query.
                let passed = test.run(vec![dictionary.clone()], dictionary.len());
                *verdicts =
                    Some(passed.map_or(Vec::new(), |passed| passed.iter().map(u8::from).collect()));
            }
            keep = verdicts
                .as_deref()
                .filter(|it| !it.is_empty())
                .map(|it| passing(codes.values(), it));
        }
        let keep = match keep {
            Some(keep) => keep,
            None => {
                let columns = test.columns().iter().map(|&column| self.array(column, window));
                positions(&test.run(columns.collect::<Result<_>>()?, rows)?)
            }
        };
        if matches!(test, Test::Keys(..)) && keep.len() as f64 > USELESS_SHARE * rows as f64 {
            self.tests[index].windows_out = WINDOWS_OUT;
            return Ok(None);
        }
        Ok((keep.len() < rows).then_some(keep))
    }

    fn values(&mut self, column: usize, window: &mut Window) -> Result<Values> {
        if let Some(values) = &window.decoded[column] {
            return Ok(values.clone());
        }
        let values = self.columns[column].read(window.rows.clone(), window.selection.as_ref());
        let values = values.map_err(|error| self.file.version.blame(Format::Parquet, error))?;
        Ok(window.decoded[column].insert(values).clone())
    }

    fn array(&mut self, column: usize, window: &mut Window) -> Result<ArrayRef> {
        let array = self.values(column, window)?.array()?;
        window.decoded[column] = Some(Values::Plain(array.clone()));
        Ok(array)
    }
}

impl Iterator for GroupReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let run = self.rows.pop_front()?;
        let end = run.end.min(run.start + self.window_rows);
        if end < run.end {
            self.rows.push_front(end..run.end);
        }
        Some(self.read_window(run.start..end))
    }
}

/// The positions of the codes whose verdict is one, found without a branch.
fn passing(codes: &[u32], verdicts: &[u8]) -> UInt32Array {
    let (mut keep, mut count) = (vec![0; codes.len() + 1], 0);
    for (&code, position) in codes.iter().zip(0..) {
        keep[count] = position;
        count += usize::from(verdicts[code as usize]);
    }
    keep.truncate(count);
    keep.into()
}
