//! A list of file versions as a DataFusion table, whose scans pin that list.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;

use super::formats;
use super::member::{Contents, TableFile};
use super::partitions::{self, Partition};
use super::statistics::ColumnStatistics;
use crate::error::carry;
use crate::ops::{Node, Plan};
use crate::wire;
use crate::wire::encode_scalar;
use crate::wire::node::Op;
use crate::wire::split::{Constant, Group};

pub struct FileTable {
    name: String,
    schema: SchemaRef,
    pub(super) files: Vec<TableFile>,
    pub(super) partitions: Vec<Partition>,
    /// The rows of each row group, file by file.
    pub(super) group_rows: Vec<u64>,
    statistics: Vec<OnceLock<ColumnStatistics>>,
}

impl FileTable {
    pub(super) fn new(
        name: &str,
        schema: SchemaRef,
        files: Vec<TableFile>,
        partitions: Vec<Partition>,
    ) -> Self {
        let group_rows = files.iter().flat_map(TableFile::groups).map(|it| it.rows).collect();
        let statistics = schema.fields().iter().map(|_| OnceLock::new()).collect();
        Self { name: name.into(), schema, files, partitions, group_rows, statistics }
    }

    pub(super) fn memory_size(&self) -> usize {
        self.files.iter().map(TableFile::memory_size).sum::<usize>() + self.schema.fields().size()
    }

    /// What a task needs to read `groups` of a file, and the columns of `schema`.
    fn split(&self, index: usize, groups: Vec<Group>, schema: &SchemaRef) -> Result<wire::Split> {
        let file = &self.files[index];
        let mut split = file.version.split(groups);
        for Partition { name, values, .. } in &self.partitions {
            if schema.column_with_name(name).is_some() && !file.stores(name) {
                let value = encode_scalar(&ScalarValue::try_from_array(values, index)?)?;
                split.constants.push(Constant { column: name.clone(), value });
            }
        }
        if let Contents::Surveyed(reading, _) = &file.contents {
            let reading = split.reading.insert(reading.as_ref().clone());
            if schema.fields().len() < self.schema.fields().len() {
                formats::skip_new_keys(reading);
            }
        }
        Ok(split)
    }

    pub(super) fn column(&self, index: usize) -> &ColumnStatistics {
        self.statistics[index]
            .get_or_init(|| ColumnStatistics::gather(self, self.schema.field(index)))
    }

    /// Which row groups may have a row that passes the filters.
    fn prune(&self, state: &dyn Session, filters: &[Expr]) -> Result<Option<Vec<bool>>> {
        let filter = conjunction(filters.iter().cloned()).filter(|_| self.group_rows.len() > 1);
        let Some(filter) = filter else { return Ok(None) };
        let filter =
            state.create_physical_expr(filter, &DFSchema::try_from(self.schema.clone())?)?;
        PruningPredicateBuilder::new()
            .with_file_schema(self.schema.clone())
            .try_build(filter)?
            .prune(self)
            .map(Some)
    }
}

impl fmt::Debug for FileTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FileTable({}, {} files)", self.name, self.files.len())
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters prune here. They stay in the plan, and move into the scan when stages are cut.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let projection =
            projection.map_or_else(|| (0..self.statistics.len()).collect(), <[_]>::to_vec);
        let columns: Vec<_> = projection.iter().map(|&index| self.column(index)).collect();
        // A filter that cannot be turned into a test of statistics prunes nothing.
        let kept = self.prune(state, filters).ok().flatten();
        let mut wanted =
            limit.filter(|_| filters.is_empty()).map_or(u64::MAX, |limit| limit as u64);
        let passing = partitions::passing(&self.partitions, self.files.len(), state, filters);
        let schema = Arc::new(self.schema.project(&projection)?);
        let (mut ordinals, mut splits, mut read) = (0.., Vec::new(), Vec::new());
        for (index, file) in self.files.iter().enumerate() {
            if let Some(damage) = file.damage().filter(|_| passing[index]) {
                return Err(carry(damage.clone()));
            }
            let mut groups = Vec::new();
            for (mut group, ordinal) in file.groups().into_iter().zip(&mut ordinals) {
                let may_pass = passing[index] && kept.as_ref().is_none_or(|kept| kept[ordinal]);
                if wanted == 0 || group.rows == 0 || !may_pass {
                    continue;
                }
                // Only a footer counts rows exactly, and only Parquet is read by column.
                if file.footer().is_some() {
                    wanted = wanted.saturating_sub(group.rows);
                    group.bytes = columns.iter().map(|column| column.group_bytes[ordinal]).sum();
                }
                groups.push(group);
                read.push(ordinal);
            }
            if !groups.is_empty() {
                splits.push(self.split(index, groups, &schema)?);
            }
        }
        let table = wire::Table {
            name: self.name.clone(),
            rows: self.group_rows.iter().sum(),
            splits,
            columns: columns.iter().map(|column| column.summary(&read)).collect(),
        };
        Ok(Node::new(Op::Table(table), schema, Vec::new()).into())
    }
}
