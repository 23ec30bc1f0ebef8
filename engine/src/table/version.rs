//! One version of a file, and the errors that name it.

use std::error::Error;
use std::fmt;

use datafusion::common::DataFusionError;
use ebbtide_proto::query_error::Kind;
use object_store::ObjectMeta;

use super::Format;
use crate::error::{carried, carry, causes, refuse, store_error_kind};
use crate::wire;

/// The store of every local file.
pub const LOCAL: &str = "file:///";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileVersion {
    pub store: String,
    pub path: String,
    pub size: u64,
    pub e_tag: Option<String>,
    pub version: Option<String>,
}

impl FileVersion {
    pub fn new(store: &str, meta: ObjectMeta) -> Self {
        let ObjectMeta { location, size, e_tag, version, .. } = meta;
        Self { store: store.into(), path: location.into(), size, e_tag, version }
    }

    pub fn of(split: &wire::Split) -> Self {
        let wire::Split { store, path, size, e_tag, version, .. } = split;
        let (e_tag, version) = (e_tag.clone(), version.clone());
        Self { store: store.clone(), path: path.clone(), size: *size, e_tag, version }
    }

    pub fn split(&self, groups: Vec<wire::split::Group>) -> wire::Split {
        let Self { store, path, size, e_tag, version } = self.clone();
        wire::Split { store, path, size, e_tag, version, groups, ..Default::default() }
    }

    pub fn corrupt(&self, format: Format, cause: impl fmt::Display) -> DataFusionError {
        refuse(Kind::BadData, format!("{self} is not a valid {format} file: {cause}"))
    }

    /// Names the file in a decoder's error, unless reading it failed, which has its own message.
    pub fn blame(&self, format: Format, error: impl Error + 'static) -> DataFusionError {
        carried(&error).map_or_else(|| self.corrupt(format, &error), |it| carry(it.clone()))
    }

    pub(super) fn changed(&self) -> DataFusionError {
        refuse(Kind::BadData, format!("{self} changed while the query ran: run it again"))
    }

    pub(super) fn unreadable(&self, error: object_store::Error) -> DataFusionError {
        use object_store::Error::{NotFound, Precondition};
        // The refusal to resume a cut answer comes wrapped.
        match causes(&error).filter_map(|it| it.downcast_ref()).last() {
            Some(NotFound { .. }) => refuse(Kind::NotFound, format!("the file {self} is missing")),
            Some(Precondition { .. }) => self.changed(),
            _ => refuse(store_error_kind(&error), format!("cannot read {self}: {error}")),
        }
    }
}

impl fmt::Display for FileVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&display(&self.store, &self.path))
    }
}

/// A path within a store, as a user would write it.
pub fn display(store: &str, path: impl fmt::Display) -> String {
    format!("{}{path}", if store == LOCAL { "/" } else { store })
}

impl wire::Split {
    pub fn with_groups(&self, groups: Vec<wire::split::Group>) -> Self {
        let (constants, reading) = (self.constants.clone(), self.reading.clone());
        Self { constants, reading, ..FileVersion::of(self).split(groups) }
    }

    pub fn is_local(&self) -> bool {
        self.store == LOCAL
    }
}
