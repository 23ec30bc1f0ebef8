//! What a path or a URL names: a store, and a file or folder within that.

use std::fmt;
use std::path::{Component, PathBuf};

use datafusion::common::{DataFusionError, Result};
use ebbtide_proto::query_error::Kind;
use object_store::path::Path;
use url::Url;

use super::{LOCAL, display};
use crate::error::refuse;

/// A file or folder, by the one name that has no link or `..` in it.
#[derive(Clone)]
pub struct Place {
    /// For `Files::store`.
    pub store: String,
    pub path: Path,
}

impl Place {
    /// It need not exist.
    pub fn find(place: &str) -> Result<Self> {
        let invalid = |cause: &dyn fmt::Display| {
            refuse(Kind::Invalid, format!("cannot use {place}: {cause}"))
        };
        let mut local = PathBuf::from(place);
        if holds_secret(place) {
            return Err(secret_refused());
        } else if place.contains("://") {
            let mut url = Url::parse(place).map_err(|cause| invalid(&cause))?;
            if url.fragment().is_some() {
                return Err(invalid(&"write # in a URL as %23"));
            }
            let path = Path::from_url_path(url.path()).map_err(|cause| invalid(&cause))?;
            url.set_path("/");
            if url.as_str() != LOCAL {
                return Ok(Self { store: url.into(), path });
            }
            local = display(LOCAL, path).into();
        }
        let real = real_path(&local).map_err(|cause| invalid(&cause))?;
        let path = Path::from_absolute_path(real).map_err(|cause| invalid(&cause))?;
        Ok(Self { store: LOCAL.into(), path })
    }

    /// Where it is on this machine, unless it is in a bucket.
    pub fn local(&self) -> Option<PathBuf> {
        (self.store == LOCAL).then(|| self.to_string().into())
    }

    pub fn holds(&self, other: &Self) -> bool {
        self.store == other.store && other.path.prefix_matches(&self.path)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&display(&self.store, &self.path))
    }
}

/// Whether the text may be a URL with a password or a query, which must not be repeated.
pub fn may_hold_secret(text: &str) -> bool {
    let Some((_, rest)) = text.split_once("://") else { return false };
    // A key may have a slash, and so not parse as a password.
    rest.contains('?') || rest.split_once(':').is_some_and(|(_, after)| after.contains('@'))
}

/// A path such as `lake/at=10:00/to=ann@example.org` only looks so: it starts with a bucket's name.
pub fn holds_secret(place: &str) -> bool {
    let is_in_name = |it: u8| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b'_' | b'@');
    let bucket = place.split('/').nth(2).unwrap_or_default();
    may_hold_secret(place) && (place.contains('?') || !bucket.bytes().all(is_in_name))
}

pub fn secret_refused() -> DataFusionError {
    refuse(Kind::Denied, "a URL may not have a password or a ?: keys come from the environment")
}

/// Follows the links in the part of a path that exists. The rest may have only plain names.
fn real_path(path: &std::path::Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    // A link to nothing exists, and then fails: a write must not go through it.
    let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(&path);
    let mut real = existing.canonicalize()?;
    for part in path.components().skip(existing.components().count()) {
        let Component::Normal(name) = part else {
            return Err(std::io::Error::other(".. follows a folder that is not there"));
        };
        real.push(name);
    }
    Ok(real)
}
