//! Values of any type as plain numbers, for hashes, bounds and estimates.

use arrow::array::Array;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::common::ScalarValue;

/// Whether two values of the type are equal exactly when their [`integers`] are.
pub fn is_integer(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_integer()
        || matches!(
            data_type,
            Date32 | Date64 | Timestamp(..) | Time32(_) | Time64(_) | Duration(_)
        )
        || matches!(data_type, Decimal32(..) | Decimal64(..))
}

/// The bits of each value as an `i64`. Those of a null are arbitrary.
pub fn integers(array: &dyn Array) -> Option<ScalarBuffer<i64>> {
    fn widen<T: ArrowNativeType + Into<i64>>(array: &dyn Array) -> ScalarBuffer<i64> {
        values::<T>(array).iter().map(|&value| value.into()).collect()
    }
    Some(match array.data_type().primitive_width().filter(|_| is_integer(array.data_type()))? {
        1 => widen::<i8>(array),
        2 => widen::<i16>(array),
        4 => widen::<i32>(array),
        _ => values(array),
    })
}

/// The values of a primitive array, as any type of their width.
pub fn values<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// A value's place on its type's number line, for estimates.
pub fn as_number(value: &ScalarValue) -> Option<f64> {
    match value {
        _ if value.is_null() => None,
        ScalarValue::Float32(value) => value.map(f64::from),
        ScalarValue::Float64(value) => *value,
        ScalarValue::Decimal128(value, ..) => value.map(|value| value as f64),
        ScalarValue::UInt8(value) => value.map(f64::from),
        ScalarValue::UInt16(value) => value.map(f64::from),
        ScalarValue::UInt32(value) => value.map(f64::from),
        ScalarValue::UInt64(value) => value.map(|value| value as f64),
        other => Some(integers(&other.to_array().ok()?)?[0] as f64),
    }
    .filter(|number| number.is_finite())
}

/// Bytes in memory for a value that takes `stored` in a file.
pub fn width(data_type: &DataType, stored: Option<f64>) -> f64 {
    data_type.primitive_width().map_or(16.0 + stored.unwrap_or(16.0), |width| width as f64)
}
