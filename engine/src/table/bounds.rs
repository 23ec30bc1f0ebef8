//! The least and greatest value of a column in each row group, as far as they can be trusted.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, UInt64Array, new_null_array};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use ebbtide_proto::Zone;
use itertools::Itertools;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::RowGroupMetaData;

use super::drift::widen;
use super::member::TableFile;
use super::{FileTable, Format};
use crate::numbers::{as_number, integers};

/// Zones are of use if a row group's spans no more than this share of the table's, on average.
const WIDEST_ZONES: f64 = 0.75;

/// Each array has an entry for each row group of the table.
pub struct Bounds {
    pub mins: ArrayRef,
    pub maxes: ArrayRef,
    pub nulls: ArrayRef,
}

impl Bounds {
    pub fn of_table(table: &FileTable, field: &Field) -> Option<Self> {
        let partition =
            table.partitions.iter().find(|it| it.name == *field.name() && !it.is_stored);
        if let Some(partition) = partition {
            return Self::of_partition(table, &partition.values);
        } else if field.data_type().is_nested() {
            return None;
        }
        // Most tables have one schema, and so are converted in one go.
        let footers = table.files.iter().filter_map(TableFile::footer).collect_vec();
        let alike = footers
            .chunk_by(|a, b| a.schema() == b.schema() && a.parquet_schema() == b.parquet_schema());
        let runs = alike.map(|run| Self::of_files(run, field)).collect_vec();
        let all = |part: fn(&Self) -> &ArrayRef| {
            concat(&runs.iter().map(|run| part(run).as_ref()).collect_vec()).ok()
        };
        Some(Self {
            mins: all(|it| &it.mins)?,
            maxes: all(|it| &it.maxes)?,
            nulls: all(|it| &it.nulls)?,
        })
    }

    fn of_partition(table: &FileTable, values: &ArrayRef) -> Option<Self> {
        let files = table.files.iter().zip(0..);
        let files = files.flat_map(|(file, index)| std::iter::repeat_n(index, file.groups().len()));
        let values = take(values, &UInt32Array::from_iter_values(files), None).ok()?;
        let nulls = table.group_rows.iter().enumerate();
        let nulls = nulls.map(|(group, &rows)| if values.is_null(group) { rows } else { 0 });
        let nulls = Arc::new(UInt64Array::from_iter_values(nulls));
        Some(Self { mins: values.clone(), maxes: values, nulls })
    }

    /// The files have the same schema.
    fn of_files(footers: &[&ArrowReaderMetadata], field: &Field) -> Self {
        let groups = footers.iter().flat_map(|it| it.metadata().row_groups()).collect_vec();
        Self::read(footers[0], &groups, field).unwrap_or_else(|| {
            let unknown = new_null_array(field.data_type(), groups.len());
            let nulls = new_null_array(&DataType::UInt64, groups.len());
            Self { mins: unknown.clone(), maxes: unknown, nulls }
        })
    }

    pub fn read(
        footer: &ArrowReaderMetadata,
        groups: &[&RowGroupMetaData],
        field: &Field,
    ) -> Option<Self> {
        let converter = trusted(footer, groups, field)?;
        let (wanted, groups) = (field.data_type(), || groups.iter().copied());
        Some(Self {
            mins: cast(&converter.row_group_mins(groups()).ok()?, wanted).ok()?,
            maxes: cast(&converter.row_group_maxes(groups()).ok()?, wanted).ok()?,
            nulls: Arc::new(converter.row_group_null_counts(groups()).ok()?),
        })
    }

    pub fn range(&self) -> Option<(f64, f64)> {
        let numbers = |array: &ArrayRef| {
            let number = |group| as_number(&ScalarValue::try_from_array(array, group).ok()?);
            (0..array.len()).filter_map(number).collect_vec().into_iter()
        };
        Some((numbers(&self.mins).reduce(f64::min)?, numbers(&self.maxes).reduce(f64::max)?))
    }

    /// Each row group's zone where that is known, if the column is of integers.
    pub fn known_zones(&self) -> Option<Vec<Option<Zone>>> {
        let (mins, maxes) = (integers(&self.mins)?, integers(&self.maxes)?);
        let known = |group: usize| {
            let zone = Zone { low: mins[group], high: maxes[group] };
            // Unsigned bounds may be out of order as signed ones.
            (self.mins.is_valid(group) && self.maxes.is_valid(group) && !zone.is_empty())
                .then_some(zone)
        };
        Some((0..mins.len()).map(known).collect())
    }

    /// Each row group's zone, if the groups differ in them.
    pub fn zones(&self) -> Option<Vec<Zone>> {
        let known = self.known_zones()?;
        let whole = known.iter().flatten().copied().reduce(Zone::hull)?;
        let widths: f64 = known.iter().map(|zone| zone.unwrap_or(whole).width()).sum();
        let is_clustered = widths <= WIDEST_ZONES * whole.width() * known.len() as f64;
        is_clustered.then(|| known.into_iter().map(|zone| zone.unwrap_or(Zone::ALL)).collect())
    }

    pub fn are_disjoint(&self) -> bool {
        let complete = [&self.mins, &self.maxes, &self.nulls].iter().all(|it| it.null_count() == 0);
        let (Some(mins), Some(maxes), Some(nulls)) =
            (integers(&self.mins), integers(&self.maxes), integers(&self.nulls))
        else {
            return false;
        };
        let ranges = mins.iter().zip(maxes.iter()).sorted().collect_vec();
        complete
            && nulls.iter().all(|&count| count == 0)
            && ranges.iter().all(|(min, max)| min <= max)
            && ranges.iter().tuple_windows().all(|(before, after)| before.1 < after.0)
    }
}

/// Reads a column's bounds in these groups and their pages, if they hold for it as it is typed.
pub fn trusted<'a>(
    footer: &'a ArrowReaderMetadata,
    groups: &[&RowGroupMetaData],
    field: &Field,
) -> Option<StatisticsConverter<'a>> {
    // A declared type may order the values otherwise, as text does numbers.
    let stored = footer.schema().field_with_name(field.name()).ok()?.data_type();
    widen(stored, field.data_type(), Format::Parquet).filter(|wider| wider == field.data_type())?;
    let converter =
        StatisticsConverter::try_new(field.name(), footer.schema(), footer.parquet_schema());
    let converter = converter.ok()?.with_missing_null_counts_as_zero(false);
    let leaf = converter.parquet_column_index()?;
    // Old writers compared bytes as signed numbers, which gives wrong bounds.
    let mut chunks = groups.iter().filter_map(|group| group.columns().get(leaf)?.statistics());
    let is_signed = footer.parquet_schema().column(leaf).sort_order().is_signed()
        && stored.primitive_width().is_some_and(|width| width <= 8);
    (is_signed || !chunks.any(|it| it.is_min_max_deprecated())).then_some(converter)
}

/// Bounds leave out NaN, which sorts above every number, so those of floats are only estimates.
pub fn can_prune(field: &Field) -> bool {
    !field.data_type().is_floating()
}
