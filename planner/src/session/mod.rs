//! What one client has set, which no other client sees.

mod options;

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use uuid::Uuid;

use crate::issued::Issued;
use crate::logins::User;
pub use options::{Setting, Settings};

const IDLE_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const BYTES_FOR_EACH_USER: usize = 16 << 20;

/// The settings of all sessions. One that has set nothing takes no room.
#[derive(Clone)]
pub struct Sessions(Arc<Issued<Settings>>);

impl Default for Sessions {
    fn default() -> Self {
        Self(Arc::new(Issued::new(IDLE_LIFETIME, BYTES_FOR_EACH_USER)))
    }
}

impl Sessions {
    /// An id means something only together with its user, so a stolen one is worth nothing.
    pub fn open(&self, user: User, id: Uuid) -> Session {
        Session { user, id, sessions: self.clone() }
    }

    pub fn expire(&self) {
        self.0.expire();
    }
}

#[derive(Clone)]
pub struct Session {
    pub user: User,
    id: Uuid,
    sessions: Sessions,
}

impl Session {
    /// A session that lasts only as long as this value and its clones.
    pub fn new(user: User) -> Self {
        Sessions::default().open(user, Uuid::nil())
    }

    pub fn settings(&self) -> Settings {
        self.sessions.0.get(&self.user, self.id.as_bytes()).unwrap_or_default()
    }

    /// Applies what has been set to the options with which a statement is planned.
    pub fn configure(&self, options: &mut ConfigOptions) -> Result<()> {
        self.settings().apply(options)
    }

    /// `SET`, or with no value `RESET`.
    pub fn set(&self, name: &str, value: Option<&str>) -> Result<()> {
        if name.eq_ignore_ascii_case("all") && value.is_none() {
            self.close();
            return Ok(());
        }
        let setting = Setting::named(name)?;
        let value = value.map(|value| setting.checked(value)).transpose()?;
        self.sessions.0.update(&self.user, self.id.as_bytes(), |settings| {
            settings.set(setting, value);
            settings.bytes()
        });
        Ok(())
    }

    /// Forgets all that has been set.
    pub fn close(&self) {
        self.sessions.0.take(&self.user, self.id.as_bytes());
    }
}
