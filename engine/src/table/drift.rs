//! Files whose schemas have drifted apart: one schema that holds them all, and rows cast to it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::kernels::cmp::neq;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::float_semantics::normalize_floats;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::nested_struct::cast_column;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::binary::binary_numeric_coercion;
use ebbtide_proto::query_error::Kind;

use super::{FileVersion, Format};
use crate::batch::with_schema;
use crate::error::refuse;

/// Columns are matched by name, and one that a file lacks is null there.
#[derive(Default)]
pub struct Columns {
    /// Each with the number of schemas that have it.
    fields: Vec<(Field, usize)>,
    places: HashMap<String, usize>,
    schemas: usize,
}

pub struct Clash {
    pub name: String,
    pub before: DataType,
    pub here: DataType,
}

impl Columns {
    pub fn add(&mut self, schema: &Schema, format: Format) -> Result<(), Box<Clash>> {
        self.schemas += 1;
        for field in schema.fields() {
            let (name, here) = (field.name(), field.data_type());
            let Some(&place) = self.places.get(name) else {
                self.places.insert(name.clone(), self.fields.len());
                self.fields.push((Field::new(name, here.clone(), field.is_nullable()), 1));
                continue;
            };
            let (known, seen) = &mut self.fields[place];
            let wider = widen(known.data_type(), here, format).ok_or_else(|| Clash {
                name: name.clone(),
                before: known.data_type().clone(),
                here: here.clone(),
            })?;
            *known = Field::new(name, wider, known.is_nullable() || field.is_nullable());
            *seen += 1;
        }
        Ok(())
    }

    pub fn finish(self) -> Vec<Field> {
        let finish = |(field, seen): (Field, usize)| {
            let nullable = field.is_nullable() || seen < self.schemas;
            field.with_nullable(nullable)
        };
        self.fields.into_iter().map(finish).collect()
    }
}

/// A type that holds the values of both, and keeps their order.
pub fn widen(a: &DataType, b: &DataType, format: Format) -> Option<DataType> {
    use DataType::*;
    let item = |a: &FieldRef, b: &FieldRef| {
        let wider = widen(a.data_type(), b.data_type(), format)?;
        Some(Arc::new(Field::new(a.name(), wider, true)))
    };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => {
            widen(values, other, format)?
        }
        _ if a.is_string() && b.is_string() => Utf8View,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => BinaryView,
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => Float64,
        _ if a.is_numeric() && b.is_numeric() => binary_numeric_coercion(a, b)?,
        (Date32 | Date64, Date32 | Date64) => Date64,
        (Date32, time @ Timestamp(_, None)) | (time @ Timestamp(_, None), Date32) => time.clone(),
        // A time without a zone is no instant, so the two kinds do not mix.
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), if zone == other { zone.clone() } else { Some("UTC".into()) })
        }
        (List(a), List(b)) => List(item(a, b)?),
        (List(a) | LargeList(a), List(b) | LargeList(b)) => LargeList(item(a, b)?),
        (Struct(a), Struct(b)) => {
            let mut members = Columns::default();
            members.add(&Schema::new(a.clone()), format).ok()?;
            members.add(&Schema::new(b.clone()), format).ok()?;
            Struct(members.finish().into())
        }
        // There a type is only a guess from the values, and each of those is text too.
        _ if format.is_text() && !a.is_nested() && !b.is_nested() => Utf8View,
        _ => return None,
    })
}

/// `field`, with each type in it that is not a list or a struct replaced.
pub fn map_leaves(field: &Field, replace: &impl Fn(&DataType) -> DataType) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::List(item) => DataType::List(map_leaves(item, replace).into()),
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(|it| map_leaves(it, replace)).collect())
        }
        leaf => replace(leaf),
    })
}

pub fn conform(batch: &RecordBatch, schema: &SchemaRef, file: &FileVersion) -> Result<RecordBatch> {
    let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        Some(column) => cast(column, field, file),
    };
    let columns = schema.fields().iter().map(column).collect::<Result<_>>()?;
    Ok(with_schema(schema, columns, batch.num_rows())?)
}

/// A value that does not fit is an error, and is never made null or cut to a whole number.
pub fn cast(column: &ArrayRef, field: &Field, file: &FileVersion) -> Result<ArrayRef> {
    let (from, to) = (column.data_type(), field.data_type());
    let convert = || {
        let converted = cast_column(column, to, &DEFAULT_CAST_OPTIONS)?;
        if to.is_integer() && from.is_numeric() && !from.is_integer() {
            let back = cast_column(&converted, from, &DEFAULT_CAST_OPTIONS)?;
            if neq(&back, &normalize_floats(column))?.true_count() > 0 {
                return exec_err!("a value has a fraction, which {to} cannot hold");
            }
        }
        Ok(converted)
    };
    let converted = if from == to { Ok(column.clone()) } else { convert() };
    converted.map_err(|cause| {
        let (name, cause) = (field.name(), cause.message());
        refuse(Kind::BadData, format!("{file}, column {name}: {cause}; {DECLARE}"))
    })
}

/// What to do about a value that does not fit its column.
pub const DECLARE: &str = "CREATE EXTERNAL TABLE can give the column another type";
