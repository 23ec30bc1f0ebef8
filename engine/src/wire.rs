//! The messages of plans and tasks, and single values as bytes.

use bytes::Bytes;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion_proto::protobuf;
use prost::Message;

mod generated {
    include!(concat!(env!("OUT_DIR"), "/plan.rs"));
}

pub use generated::*;

pub(crate) fn parse<T: Message + Default>(bytes: impl bytes::Buf) -> Result<T> {
    T::decode(bytes).map_err(|error| internal_datafusion_err!("a malformed plan: {error}"))
}

pub(crate) fn encode_scalar(value: &ScalarValue) -> Result<Bytes> {
    Ok(protobuf::ScalarValue::try_from(value)?.encode_to_vec().into())
}

pub(crate) fn decode_scalar(bytes: &[u8]) -> Result<ScalarValue> {
    Ok(ScalarValue::try_from(&parse::<protobuf::ScalarValue>(bytes)?)?)
}
