//! What clients hold handles to. A client may never come back, so each kind has a cap and an expiry.
//!
//! Each user has their own, so nobody can reach, use up or crowd out what another was issued.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ebbtide_engine::lru::ByteLru;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::logins::User;

/// What an entry costs besides the bytes that its owner counts.
const ENTRY_BYTES: usize = 1 << 10;

/// Each with when it was last used.
type Held<T> = ByteLru<Vec<u8>, (T, Instant)>;

pub struct Issued<T> {
    users: Mutex<HashMap<Arc<str>, Held<T>>>,
    lifetime: Duration,
    max_bytes: usize,
}

impl<T> Issued<T> {
    /// `max_bytes` is for each user.
    pub fn new(lifetime: Duration, max_bytes: usize) -> Self {
        Self { users: Mutex::default(), lifetime, max_bytes }
    }

    fn of(&self, user: &User) -> MappedMutexGuard<'_, Held<T>> {
        MutexGuard::map(self.users.lock(), |users| {
            users.entry(user.name.clone()).or_insert_with(|| ByteLru::new(self.max_bytes))
        })
    }

    pub fn put(&self, user: &User, handle: &[u8], value: T, bytes: usize) {
        self.of(user).put(handle.into(), (value, Instant::now()), bytes + ENTRY_BYTES);
    }

    /// Changes an entry, or a new one. `change` returns its bytes.
    pub fn update(&self, user: &User, handle: &[u8], change: impl FnOnce(&mut T) -> usize)
    where
        T: Default,
    {
        let mut held = self.of(user);
        let mut value = held.take(handle).map(|(value, _)| value).unwrap_or_default();
        let bytes = change(&mut value);
        held.put(handle.into(), (value, Instant::now()), bytes + ENTRY_BYTES);
    }

    pub fn get(&self, user: &User, handle: &[u8]) -> Option<T>
    where
        T: Clone,
    {
        let mut held = self.of(user);
        let (value, used) = held.get(handle)?;
        *used = Instant::now();
        Some(value.clone())
    }

    pub fn take(&self, user: &User, handle: &[u8]) -> Option<T> {
        self.of(user).take(handle).map(|(value, _)| value)
    }

    pub fn retain(&self, keep: impl Fn(&T) -> bool) {
        self.users.lock().values_mut().for_each(|held| held.retain(|(value, _)| keep(value)));
    }

    pub fn expire(&self) {
        for held in self.users.lock().values_mut() {
            while held.drop_oldest_if(|(_, used)| used.elapsed() > self.lifetime) {}
        }
    }
}
