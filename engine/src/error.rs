//! Sorts DataFusion's errors into outages and real errors, however deeply they are wrapped.

use std::error::Error;
use std::io;

use arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use ebbtide_proto::query_error::Kind;
use ebbtide_proto::{Failure, QueryError};

/// Carries a typed failure through DataFusion's operators.
pub fn carry(failure: impl Into<Failure>) -> DataFusionError {
    DataFusionError::External(Box::new(failure.into()))
}

pub fn refuse(kind: Kind, message: impl std::fmt::Display) -> DataFusionError {
    carry(QueryError::new(kind, message))
}

/// The typed failure among an error's causes.
pub fn carried<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Failure> {
    causes(error).find_map(|it| it.downcast_ref())
}

/// An error and its causes, the innermost last.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |it| match it.downcast_ref::<io::Error>() {
        // Its own `source` skips the error that it wraps.
        Some(wrapper) => wrapper.get_ref().map(|it| it as _),
        None => (*it).source(),
    })
}

/// Sorts the failure of a disk or a bucket. Only `Unavailable` is worth another attempt.
pub(crate) fn store_error_kind(error: &(dyn Error + 'static)) -> Kind {
    use io::ErrorKind::{InvalidFilename, NotADirectory};
    use object_store::Error::{PermissionDenied, Unauthenticated};
    let kind = |cause: &(dyn Error + 'static)| match (
        cause.downcast_ref(),
        cause.downcast_ref().map(io::Error::kind),
    ) {
        (Some(PermissionDenied { .. } | Unauthenticated { .. }), _) => Some(Kind::Denied),
        (_, Some(InvalidFilename | NotADirectory)) => Some(Kind::Invalid),
        _ => None,
    };
    causes(error).find_map(kind).unwrap_or(Kind::Unavailable)
}

pub fn failure(error: &DataFusionError) -> Failure {
    if let Some(failure) = carried(error) {
        return failure.clone();
    }
    let root = error.find_root();
    let kind = match root {
        DataFusionError::SQL(..)
        | DataFusionError::Plan(_)
        | DataFusionError::SchemaError(..)
        | DataFusionError::Configuration(_)
        | DataFusionError::Execution(_)
        | DataFusionError::External(_) => Kind::Invalid,
        DataFusionError::ArrowError(cause, _) => match **cause {
            ArrowError::NotYetImplemented(_) => Kind::Unsupported,
            ArrowError::MemoryError(_) => Kind::Exhausted,
            _ => Kind::Invalid,
        },
        DataFusionError::NotImplemented(_) => Kind::Unsupported,
        DataFusionError::ResourcesExhausted(_) => Kind::Exhausted,
        DataFusionError::ParquetError(_) => Kind::BadData,
        DataFusionError::ObjectStore(_) | DataFusionError::IoError(_) => Kind::Unavailable,
        _ => Kind::Internal,
    };
    let message = match root {
        DataFusionError::SQL(cause, _) => cause.to_string(),
        DataFusionError::Internal(message) => format!("internal error: {message}"),
        other => other.message().into_owned(),
    };
    QueryError::new(kind, message).into()
}

/// For work that fetches nothing, where every failure is a real error.
pub fn query_error(error: &DataFusionError) -> QueryError {
    match failure(error) {
        Failure::Query(error) => error,
        Failure::Fetch(failed) => QueryError::new(Kind::Unavailable, failed),
    }
}

/// The error of a query whose work panicked.
pub fn panicked(payload: Box<dyn std::any::Any + Send>) -> QueryError {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    QueryError::new(Kind::Internal, format!("internal error: the query's work panicked: {text}"))
}
