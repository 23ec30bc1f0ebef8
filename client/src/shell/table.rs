//! Aligned tables in bounded memory.
//!
//! Aligning needs every row in hand, so a large result comes as several tables, one after another.
//! A terminal gets only the first, and is told what was left out.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeStringArray, RecordBatch};
use arrow::datatypes::Schema;
use arrow::util::pretty::pretty_format_batches;

use super::cells::{self, escape_controls};
use super::terminal::{note, print};

const TERMINAL_PAGE: PageLimits = PageLimits { rows: 1_000, bytes: 2 << 20 };
const SCRIPT_PAGE: PageLimits = PageLimits { rows: 100_000, bytes: 16 << 20 };
/// Room for the plan of a stage.
const TERMINAL_CELL_CHARACTERS: usize = 20_000;

struct PageLimits {
    rows: usize,
    /// Counts padding: one wide cell widens every line.
    bytes: usize,
}

pub(super) struct Table {
    names: Vec<String>,
    on_terminal: bool,
    page: Page,
    rows_left_out: usize,
    cells_cut: usize,
}

impl Table {
    pub(super) fn new(schema: &Schema, on_terminal: bool) -> Self {
        let names = schema.fields().iter().map(|field| escape_controls(field.name()).into_owned());
        let page = Page::new(schema.fields().len());
        Self { names: names.collect(), on_terminal, page, rows_left_out: 0, cells_cut: 0 }
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> anyhow::Result<()> {
        let limits = if self.on_terminal { TERMINAL_PAGE } else { SCRIPT_PAGE };
        let formatters = batch.columns().iter().map(|column| cells::formatter(column));
        let formatters = formatters.collect::<Result<Vec<_>, _>>()?;
        for index in 0..batch.num_rows() {
            if self.rows_left_out > 0 {
                self.rows_left_out += batch.num_rows() - index;
                break;
            }
            let cells = formatters.iter().map(|formatter| formatter.value(index).to_string());
            let row: Vec<_> = cells.map(|text| self.cell(&text)).collect();
            if !self.page.has_room(&row, &limits) {
                if self.on_terminal {
                    self.rows_left_out = 1;
                    continue;
                }
                self.print_page()?;
            }
            self.page.push(row);
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> anyhow::Result<()> {
        self.print_page()?;
        for (count, what) in [(self.rows_left_out, "Rows left out"), (self.cells_cut, "Values cut")]
        {
            if count > 0 {
                note(format_args!(
                    "{what}: {count}. Use --format csv, or a pipe, to get everything."
                ));
            }
        }
        Ok(())
    }

    fn cell(&mut self, text: &str) -> String {
        if self.on_terminal
            && let Some((cut, _)) = text.char_indices().nth(TERMINAL_CELL_CHARACTERS)
        {
            self.cells_cut += 1;
            return format!("{}…", escape_controls(&text[..cut]));
        }
        escape_controls(text).into_owned()
    }

    fn print_page(&mut self) -> anyhow::Result<()> {
        let page = std::mem::replace(&mut self.page, Page::new(self.names.len()));
        let columns = page
            .columns
            .into_iter()
            .map(|cells| Arc::new(LargeStringArray::from(cells)) as ArrayRef);
        let batch = RecordBatch::try_from_iter(self.names.iter().zip(columns))?;
        print(&format!("{}\n", pretty_format_batches(&[batch])?))
    }
}

/// The rows of one table, and the room that they will take.
struct Page {
    columns: Vec<Vec<String>>,
    widths: Vec<usize>,
    rows: usize,
    lines: usize,
}

impl Page {
    fn new(columns: usize) -> Self {
        Self { columns: vec![Vec::new(); columns], widths: vec![0; columns], rows: 0, lines: 0 }
    }

    fn has_room(&self, row: &[String], limits: &PageLimits) -> bool {
        let widths = self.widths.iter().zip(row).map(|(&widest, cell)| widest.max(width(cell)));
        let bytes = widths.sum::<usize>() * (self.lines + height(row));
        self.rows == 0 || (self.rows < limits.rows && bytes <= limits.bytes)
    }

    fn push(&mut self, row: Vec<String>) {
        self.rows += 1;
        self.lines += height(&row);
        for ((column, widest), cell) in self.columns.iter_mut().zip(&mut self.widths).zip(row) {
            *widest = width(&cell).max(*widest);
            column.push(cell);
        }
    }
}

fn width(cell: &str) -> usize {
    cell.lines().map(str::len).max().unwrap_or(0) + " | ".len()
}

fn height(row: &[String]) -> usize {
    row.iter().map(|cell| cell.split('\n').count()).max().unwrap_or(1)
}
