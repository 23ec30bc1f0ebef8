//! A cache that is bounded by the bytes of its entries.

use std::borrow::Borrow;
use std::hash::Hash;

use lru::LruCache;

pub struct ByteLru<K, V> {
    entries: LruCache<K, (V, usize)>,
    bytes: usize,
    max_bytes: usize,
}

impl<K: Hash + Eq, V> ByteLru<K, V> {
    pub fn new(max_bytes: usize) -> Self {
        Self { entries: LruCache::unbounded(), bytes: 0, max_bytes }
    }

    /// Makes room, if need be, by dropping what has gone unused longest.
    pub fn put(&mut self, key: K, value: V, bytes: usize) {
        self.take(&key);
        self.bytes += bytes;
        while self.bytes > self.max_bytes && self.drop_oldest_if(|_| true) {}
        self.entries.put(key, (value, bytes));
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.entries.get_mut(key).map(|(value, _)| value)
    }

    pub fn take<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (value, bytes) = self.entries.pop(key)?;
        self.bytes -= bytes;
        Some(value)
    }

    pub fn retain(&mut self, keep: impl Fn(&V) -> bool)
    where
        K: Clone,
    {
        let dropped = self.entries.iter().filter(|(_, (value, _))| !keep(value));
        for key in dropped.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.take(&key);
        }
    }

    /// Returns whether it dropped one.
    pub fn drop_oldest_if(&mut self, condition: impl FnOnce(&V) -> bool) -> bool {
        let due = self.entries.peek_lru().is_some_and(|(_, (value, _))| condition(value));
        if due && let Some((_, (_, bytes))) = self.entries.pop_lru() {
            self.bytes -= bytes;
        }
        due
    }
}
