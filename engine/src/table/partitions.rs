//! Hive partitions: columns whose values are in the folders' names, as in `year=2024/`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::compute::cast_with_options;
use arrow::datatypes::{DataType, Field, Schema};
use chrono::NaiveDate;
use datafusion::catalog::Session;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::split_conjunction;
use ebbtide_proto::query_error::Kind;
use itertools::Itertools;
use object_store::ObjectMeta;
use object_store::path::Path;
use percent_encoding::percent_decode_str;

use super::listing::below;
use crate::batch::with_schema;
use crate::error::refuse;

/// What a folder's name has for a null.
pub const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct Partition {
    pub name: String,
    /// One for each file.
    pub values: ArrayRef,
    /// Some file has a column of this name too, and there that counts.
    pub is_stored: bool,
}

impl Partition {
    /// The values are still text.
    pub fn find(root: &Path, files: &[ObjectMeta]) -> Vec<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (mut names, mut values) = (Vec::new(), HashMap::<String, Vec<Option<String>>>::new());
        for (index, file) in files.iter().enumerate() {
            let folders = below(root, &file.location).into_iter().dropping_back(1);
            for (name, value) in
                folders.filter_map(|it| it.split_once('=')).filter(|it| !it.0.is_empty())
            {
                let column = values.entry(decode(name)).or_insert_with_key(|name| {
                    names.push(name.clone());
                    vec![None; files.len()]
                });
                column[index] = (value != NULL).then(|| decode(value));
            }
        }
        let partition = |name: String| {
            let values = StringViewArray::from_iter(values[&name].iter().map(Option::as_deref));
            Self { name, values: Arc::new(values), is_stored: false }
        };
        names.into_iter().map(partition).collect()
    }

    /// Integers or dates if that loses nothing, as it would of `007`. Else text.
    pub fn guess_field(&self) -> Field {
        let all = |fits: fn(&str) -> bool| {
            let mut values = self.filled().flatten().peekable();
            values.peek().is_some() && values.all(fits)
        };
        let kind = if all(|text| text.parse::<i64>().is_ok_and(|it| it.to_string() == text)) {
            DataType::Int64
        } else if all(|text| text.parse::<NaiveDate>().is_ok_and(|it| it.to_string() == text)) {
            DataType::Date32
        } else {
            DataType::Utf8View
        };
        Field::new(&self.name, kind, true)
    }

    pub fn cast(self, table: &str, kind: &DataType) -> Result<Self> {
        let texts: ArrayRef = match kind.is_string() {
            true => self.values.clone(),
            false => Arc::new(StringViewArray::from_iter(self.filled())),
        };
        let values = cast_with_options(&texts, kind, &DEFAULT_CAST_OPTIONS).map_err(|cause| {
            refuse(Kind::BadData, format!("a folder {}=... of {table}: {cause}", self.name))
        })?;
        Ok(Self { values, ..self })
    }

    /// The values while they are text, with a null for the empty one, which only text can be.
    fn filled(&self) -> impl Iterator<Item = Option<&str>> {
        self.values.as_string_view().iter().map(|value| value.filter(|it| !it.is_empty()))
    }
}

/// For each of `files` files, whether it passes the filters that read partitions only.
pub fn passing(
    partitions: &[Partition],
    files: usize,
    state: &dyn Session,
    filters: &[Expr],
) -> Vec<bool> {
    let partitions = partitions.iter().filter(|it| !it.is_stored);
    let field = |it: &Partition| Field::new(&it.name, it.values.data_type().clone(), true);
    let schema = Arc::new(Schema::new(partitions.clone().map(field).collect_vec()));
    let test = |filter: &Expr| {
        let columns = partitions.clone().map(|it| it.values.clone()).collect();
        let filter =
            state.create_physical_expr(filter.clone(), &DFSchema::try_from(schema.clone())?)?;
        filter.evaluate(&with_schema(&schema, columns, files)?)?.into_array(files)
    };
    let applies = |filter: &&Expr| {
        let columns = filter.column_refs();
        let is_partition = columns.iter().all(|it| schema.column_with_name(&it.name).is_some());
        is_partition && !columns.is_empty() && !filter.is_volatile()
    };
    let mut passes = vec![true; files];
    // A filter that fails here prunes nothing: another may be its guard.
    for result in filters.iter().flat_map(split_conjunction).filter(applies).flat_map(test) {
        for (passes, verdict) in
            passes.iter_mut().zip(result.as_boolean_opt().into_iter().flatten())
        {
            *passes &= verdict == Some(true);
        }
    }
    passes
}
