//! The types that clients are sent, and that tables store.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::logical_expr::LogicalPlan;

/// The result of a write.
pub fn count_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("count", DataType::Int64, true)]))
}

/// Every column is nullable, since DataFusion's logical and physical plans can disagree about that.
pub fn client_schema(plan: &LogicalPlan) -> SchemaRef {
    let fields = plan.schema().fields().iter().map(|field| plain_field(field).with_nullable(true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Without views, dictionaries or metadata.
pub fn plain_schema(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter();
    let fields = fields.map(|it| Field::new(it.name(), plain(it.data_type()), it.is_nullable()));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn plain_field(field: &FieldRef) -> Field {
    field.as_ref().clone().with_data_type(plain(field.data_type()))
}

/// A type without views or dictionaries at any depth, which older clients cannot read.
pub fn plain(data_type: &DataType) -> DataType {
    use DataType::*;
    let nested = |field| Arc::new(plain_field(field));
    match data_type {
        Utf8View => Utf8,
        BinaryView => Binary,
        Dictionary(_, values) => plain(values),
        RunEndEncoded(_, values) => plain(values.data_type()),
        List(item) | ListView(item) => List(nested(item)),
        LargeList(item) | LargeListView(item) => LargeList(nested(item)),
        FixedSizeList(item, size) => FixedSizeList(nested(item), *size),
        Map(entries, sorted) => Map(nested(entries), *sorted),
        Struct(fields) => Struct(fields.iter().map(nested).collect()),
        other => other.clone(),
    }
}
