//! `COPY ... TO`: what files it makes, and where.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, Result, TableReference, internal_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::{CopyToStatement, Statement};
use ebbtide_engine::error::refuse;
use ebbtide_engine::table;
use ebbtide_engine::write::{Encoding, Folder, Format, Shape};
use ebbtide_proto::query_error::Kind;
use itertools::Itertools;

use super::command::Command;
use super::context::Context;
use super::types::plain_schema;
use super::update::Target;
use crate::catalog::Access;
use crate::warehouse::Destination;

impl Context {
    pub async fn copy(&self, mut copy: CopyToStatement) -> Result<Command> {
        let cluster = &self.scope.sources.cluster;
        let place = cluster.places.resolve(&copy.target, Access::Write)?;
        let open = |path: &str| Folder::open(&place.store, path, &cluster.fetcher.files);
        let (parent, name) =
            place.path.as_ref().rsplit_once('/').unwrap_or(("", place.path.as_ref()));
        let on_disk = place.local().map(|path| path.is_dir());
        // DataFusion would take these for the columns' exact names, quotes and all.
        let partition_names = std::mem::take(&mut copy.partitioned_by);
        let one_file = name.contains('.')
            && !copy.target.ends_with('/')
            && partition_names.is_empty()
            && on_disk != Some(true);
        // It also knows fewer names of formats, and needs one only to plan.
        let stored_as = copy.stored_as.replace("PARQUET".into());
        let mut encoding = encoding(stored_as.as_deref(), name, one_file)?;
        let LogicalPlan::Copy(copy) = self.state.statement_to_plan(Statement::CopyTo(copy)).await?
        else {
            return internal_err!("COPY was planned as something else");
        };
        let overwrite = apply_options(&copy.options, &mut encoding)?;

        let (folder, name) = (Folder::at(&place, &cluster.fetcher.files)?, name.to_owned());
        let destination = match on_disk {
            _ if one_file => Destination::File { folder: open(parent)?, name, overwrite },
            Some(false) => Destination::NewFolder { parent: open(parent)?, name },
            _ => Destination::Folder { folder, overwrite },
        };

        let query = self.query(Arc::unwrap_or_clone(copy.input))?;
        let schema = plain_schema(&self.result_schema(&query));
        let position = |name: &String| {
            schema
                .index_of(name)
                .or_else(|_| schema.index_of(TableReference::parse_str(name).table()))
        };
        let partitioned_by: Vec<_> = partition_names.iter().map(position).try_collect()?;
        let partitioned_by = partitioned_by.into_iter().unique().collect_vec();
        let query = sorted(query, &partitioned_by)?;
        let shape = Shape { schema, encoding, partitioned_by, one_file };
        shape.check()?;
        Ok(Command::Write(query, Target::Files(destination, shape)))
    }
}

/// Sorts by the partitions, so that a task has one file open at a time, and then as the query did.
fn sorted(query: LogicalPlan, partitioned_by: &[usize]) -> Result<LogicalPlan> {
    if partitioned_by.is_empty() {
        return Ok(query);
    }
    let key = |&index: &usize| {
        Expr::Column(Column::from(query.schema().qualified_field(index))).sort(true, false)
    };
    let mut keys = partitioned_by.iter().map(key).collect_vec();
    if let LogicalPlan::Sort(sort) = &query {
        keys.extend(sort.expr.iter().cloned());
    }
    LogicalPlanBuilder::from(query).sort(keys)?.build()
}

/// What `STORED AS` says, or else the name's extensions. A folder that tells nothing has Parquet.
fn encoding(stored_as: Option<&str>, name: &str, one_file: bool) -> Result<Encoding> {
    let name = name.to_lowercase();
    let (stem, compression) = table::without_compression(&name);
    let extension = stem.rsplit_once('.').map(|(_, extension)| extension);
    let extension = extension.filter(|it| one_file || table::Format::named(it).is_some());
    let named = stored_as.or(extension).unwrap_or("parquet").to_lowercase();
    let format = match table::Format::named(&named) {
        Some(table::Format::Parquet) => Format::Parquet,
        Some(table::Format::Csv) => Format::Csv,
        Some(table::Format::Json) => Format::Json,
        Some(table::Format::Arrow) => Format::Arrow,
        None => {
            let message =
                format!("{named} is no format: say STORED AS PARQUET, CSV, JSON or ARROW");
            return Err(refuse(Kind::Invalid, message));
        }
    };
    let delimiter = [Some(named.as_str()), extension].into_iter().find_map(|name| match name? {
        "tsv" | "tab" => Some('\t'.into()),
        "psv" => Some('|'.into()),
        _ => None,
    });
    let compression = (!compression.is_empty()).then(|| compression.into());
    Ok(Encoding { format: format.into(), compression, delimiter, ..Encoding::default() })
}

/// Returns whether to overwrite.
fn apply_options(options: &HashMap<String, String>, encoding: &mut Encoding) -> Result<bool> {
    let (mut overwrite, is_csv) = (false, encoding.format() == Format::Csv);
    for (name, value) in options {
        let name = name.strip_prefix("format.").unwrap_or(name);
        let invalid = |wanted: &str| refuse(Kind::Invalid, format!("the option {name} {wanted}"));
        let flag = || value.to_lowercase().parse().map_err(|_| invalid("is true or false"));
        match name {
            "overwrite" => overwrite = flag()?,
            "compression" => encoding.compression = Some(value.to_lowercase()),
            "header" | "has_header" if is_csv => encoding.header = Some(flag()?),
            "null_value" if is_csv => encoding.null_value = Some(value.clone()),
            "delimiter" if is_csv => match value.as_bytes() {
                b"\\t" => encoding.delimiter = Some('\t'.into()),
                &[byte] if !b"\"\r\n".contains(&byte) => encoding.delimiter = Some(byte.into()),
                _ => return Err(invalid("is one ASCII character, and no quote or line end")),
            },
            _ => {
                let known =
                    "overwrite and compression, and for CSV header, delimiter and null_value";
                return Err(invalid(&format!("is unknown: COPY has {known}")));
            }
        }
    }
    Ok(overwrite)
}
