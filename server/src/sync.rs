//! Locks.

use std::sync::{Mutex, MutexGuard};

/// A poisoned lock is still usable here: no update under one leaves its data half changed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
