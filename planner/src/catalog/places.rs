//! Which paths and URLs SQL may name: those within `--allow`, and to read, those within `--data`.

use datafusion::common::{DataFusionError, Result};
use ebbtide_engine::error::refuse;
use ebbtide_engine::table::{LOCAL, Place, display, may_hold_secret, secret_refused};
use ebbtide_proto::query_error::Kind;
use object_store::path::Path;

use crate::Settings;

pub struct Places {
    data: Option<Place>,
    allowed: Vec<Place>,
    pub warehouse: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

impl Places {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self {
            data: settings.data.as_deref().map(Place::find).transpose()?,
            allowed: settings.allow.iter().map(|it| Place::find(it)).collect::<Result<_>>()?,
            warehouse: Place::find(&settings.warehouse)?,
        })
    }

    /// Checks a path or URL that SQL names. It need not exist yet.
    ///
    /// Every refusal is the same, so none tells what there is outside.
    pub fn resolve(&self, place: &str, access: Access) -> Result<Place> {
        match Place::find(place) {
            Ok(found) if self.permit(&found, access) => Ok(found),
            _ if may_hold_secret(place) => Err(secret_refused()),
            _ => Err(denied(place, access)),
        }
    }

    fn permit(&self, place: &Place, access: Access) -> bool {
        let mut allowed = self.allowed.iter().filter(|root| root.holds(place));
        let data = self.data.as_ref();
        !self.warehouse.holds(place)
            && match access {
                Access::Read => allowed.next().is_some() || data.is_some_and(|it| it.holds(place)),
                // To allow a folder around `--data` leaves that read-only.
                Access::Write => {
                    let touched = data.filter(|data| data.holds(place) || place.holds(data));
                    allowed.any(|root| touched.is_none_or(|data| data.holds(root)))
                        && !place.holds(&self.warehouse)
                }
            }
    }

    pub(super) fn in_warehouse(&self, store: &str, path: &Path) -> bool {
        self.warehouse.store == store && path.prefix_matches(&self.warehouse.path)
    }

    /// Checks a file that a listing found, which follows links.
    pub(super) fn check_listed(&self, store: &str, path: &Path) -> Result<()> {
        match store {
            LOCAL => self.resolve(&display(store, path), Access::Read).map(drop),
            _ => Ok(()),
        }
    }

    /// A relative path starts from `--data` if its first part is there, and else from the working folder.
    pub fn absolute(&self, place: &str) -> String {
        if place.contains("://") || place.starts_with('/') {
            return place.into();
        }
        let here = std::env::current_dir().unwrap_or_default();
        let first = place.split('/').next().filter(|it| !["", ".", ".."].contains(it));
        let data = self.data.as_ref().and_then(Place::local);
        let start = data.filter(|data| first.is_some_and(|first| data.join(first).exists()));
        start.unwrap_or(here).join(place).to_string_lossy().into()
    }
}

fn denied(place: &str, access: Access) -> DataFusionError {
    let places = match access {
        Access::Read => "read: those within --data or --allow",
        Access::Write => "write: those within --allow",
    };
    refuse(
        Kind::Denied,
        format!(
            "{place} is outside the places that SQL may {places}, and apart from the warehouse"
        ),
    )
}
