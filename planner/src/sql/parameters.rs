//! A prepared statement's parameters, which are bound by position.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{ParamValues, Result, ScalarValue};
use datafusion::logical_expr::LogicalPlan;
use ebbtide_engine::error::refuse;
use ebbtide_proto::query_error::Kind;

const MAX_PARAMETERS: usize = 65_535;

/// The type that each parameter's place calls for, where that can be told.
fn types(plan: &LogicalPlan) -> Result<Vec<Option<DataType>>> {
    let mut types = Vec::new();
    for (name, data_type) in plan.get_parameter_types()? {
        let number = name.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok());
        let number = number.filter(|number| (1..=MAX_PARAMETERS).contains(number));
        let number = number.ok_or_else(|| {
            refuse(Kind::Invalid, format!("write the parameter {name} as ? or as $1, $2, ..."))
        })?;
        types.resize(types.len().max(number), None);
        types[number - 1] = data_type;
    }
    Ok(types)
}

/// Clients need a concrete type for each parameter, so an unknown one is given as text.
pub fn schema(plan: &LogicalPlan) -> Result<Schema> {
    let field = |(data_type, number): (Option<DataType>, usize)| {
        Field::new(
            format!("${number}"),
            super::types::plain(&data_type.unwrap_or(DataType::Utf8)),
            true,
        )
    };
    Ok(Schema::new(types(plan)?.into_iter().zip(1..).map(field).collect::<Vec<_>>()))
}

/// The one row of values that a client sent.
pub fn values(batches: &[RecordBatch]) -> Result<Vec<ScalarValue>> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    if rows > 1 {
        return Err(refuse(
            Kind::Invalid,
            format!("a query takes one row of parameters, not {rows}"),
        ));
    }
    let columns =
        batches.iter().filter(|batch| batch.num_rows() == 1).flat_map(RecordBatch::columns);
    columns.map(|column| ScalarValue::try_from_array(column, 0).map(unwrapped)).collect()
}

/// flightsql-dbapi sends each value in a union, and pandas a category in a dictionary.
fn unwrapped(value: ScalarValue) -> ScalarValue {
    match value {
        ScalarValue::Union(None, ..) => ScalarValue::Null,
        ScalarValue::Union(Some((_, value)), ..) | ScalarValue::Dictionary(_, value) => {
            unwrapped(*value)
        }
        value => value,
    }
}

/// Text and nulls take the type of their place. A number keeps its own, so 1.5 never becomes 1.
pub fn bind(plan: LogicalPlan, values: Vec<ScalarValue>) -> Result<LogicalPlan> {
    let types = types(&plan)?;
    if types.len() != values.len() {
        let (wanted, given) = (types.len(), values.len());
        return Err(refuse(
            Kind::Invalid,
            format!("the statement has {wanted} parameters, and {given} values were bound"),
        ));
    }
    if values.is_empty() {
        return Ok(plan);
    }
    let cast = |(value, data_type): (ScalarValue, Option<DataType>)| match data_type {
        Some(data_type) if value.is_null() || value.data_type().is_string() => {
            value.cast_to(&data_type).map(Into::into)
        }
        _ => Ok(value.into()),
    };
    plan.replace_params_with_values(&ParamValues::List(
        values.into_iter().zip(types).map(cast).collect::<Result<_>>()?,
    ))
}
