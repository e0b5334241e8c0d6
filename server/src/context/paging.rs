//! Cutting lists into pages, so that a reader meets each item once while the list changes.
//!
//! Most lists are sorted by something that changes, such as how urgent a regression is, so no
//! sort key can serve as a cursor. A cursor names the order that the list had at its first page,
//! and a position in that order.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use hashlink::LinkedHashMap;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::sync::locked;

/// How many items the remembered orders hold together, at eight bytes each.
const REMEMBERED_ITEMS: usize = 2_000_000;

/// What an order costs besides its items, counted in items.
const ORDER_OVERHEAD: usize = 16;

/// A place in a list. It is written as one decimal number.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Cursor {
    /// The digest of an order, or 0 for the order that the list has now.
    order: u64,
    position: usize,
}

impl Cursor {
    pub const START: Self = Self { order: 0, position: 0 };
}

impl TryFrom<String> for Cursor {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let number: u128 = text.parse()?;
        Ok(Self { order: (number >> 64) as u64, position: number as usize })
    }
}

impl std::fmt::Display for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (u128::from(self.order) << 64 | self.position as u128).fmt(f)
    }
}

/// Which part of a list to give.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub start: Cursor,
    pub size: usize,
}

impl Window {
    pub const ALL: Self = Self::first(usize::MAX);

    pub const fn first(size: usize) -> Self {
        Self { start: Cursor::START, size }
    }
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page.
    pub next: Option<String>,
    pub total: usize,
    #[serde(skip)]
    pub previous: Option<String>,
    /// How many items come before this page.
    #[serde(skip)]
    pub skipped: usize,
}

impl<T> Page<T> {
    /// The same page of the same list, with fuller items.
    pub fn with<U>(&self, items: Vec<U>) -> Page<U> {
        let Self { next, total, previous, skipped, .. } = self;
        Page { items, next: next.clone(), total: *total, previous: previous.clone(), skipped: *skipped }
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The digests of each order's items, by the order's own digest. Least recently used first.
#[derive(Default)]
struct Orders {
    by_digest: LinkedHashMap<u64, Arc<[u64]>>,
    items: usize,
}

/// Remembers the orders that recent cursors name.
#[derive(Default)]
pub struct Pager(Mutex<Orders>);

impl Pager {
    /// One page of a list. `key` gives what tells an item from all others, and never changes.
    ///
    /// Past the first page, the list is the items that it had then and still has, in their order then.
    pub fn cut<T, K: Hash>(&self, window: Window, items: Vec<T>, key: impl Fn(&T) -> K) -> Result<Page<T>> {
        let keys: Arc<[u64]> = items.iter().map(|item| digest(key(item))).collect();
        let now = digest(&keys).max(1);
        if [0, now].contains(&window.start.order) {
            if items.len() > window.size {
                self.remember(now, keys);
            }
            return Ok(page(window, now, items, |index| index));
        }
        let then = locked(&self.0).by_digest.to_back(&window.start.order).cloned().ok_or(Error::CursorExpired)?;
        let mut by_key: HashMap<u64, T> = keys.iter().copied().zip(items).collect();
        let (positions, items): (Vec<usize>, Vec<T>) =
            then.iter().enumerate().filter_map(|(position, key)| Some((position, by_key.remove(key)?))).unzip();
        Ok(page(window, window.start.order, items, |index| positions[index]))
    }

    fn remember(&self, order: u64, keys: Arc<[u64]>) {
        let (mut orders, cost) = (locked(&self.0), |keys: Arc<[u64]>| keys.len() + ORDER_OVERHEAD);
        orders.items += cost(keys.clone());
        orders.items -= orders.by_digest.insert(order, keys).map_or(0, cost);
        while orders.items > REMEMBERED_ITEMS && orders.by_digest.len() > 1 {
            orders.items -= orders.by_digest.pop_front().map_or(0, |(_, keys)| cost(keys));
        }
    }
}

/// `position` gives each item's place in the order, from its index in `items`.
fn page<T>(window: Window, order: u64, items: Vec<T>, position: impl Fn(usize) -> usize) -> Page<T> {
    let total = items.len();
    let skipped = (0..total).find(|&index| position(index) >= window.start.position).unwrap_or(total);
    let cursor = |index| Cursor { order, position: position(index) }.to_string();
    let end = skipped.saturating_add(window.size);
    // The first page shows the list as it is now, new items included.
    let previous = if skipped > window.size { cursor(skipped - window.size) } else { Cursor::START.to_string() };
    Page {
        items: items.into_iter().skip(skipped).take(window.size).collect(),
        next: (end < total).then(|| cursor(end)),
        total,
        previous: (skipped > 0).then_some(previous),
        skipped,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(pager: &Pager, cursor: &str, size: usize, list: &[u32]) -> Result<Page<u32>> {
        pager.cut(Window { start: cursor.to_owned().try_into().unwrap(), size }, list.to_vec(), |item| *item)
    }

    #[test]
    fn each_item_that_stays_is_given_once_however_the_list_changes() {
        for seed in 0..300 {
            let (mut random, pager) = (fastrand::Rng::with_seed(seed), Pager::default());
            let first: Vec<u32> = (0..random.u32(0..30)).collect();
            let (mut list, mut seen, mut cursor) = (first.clone(), Vec::new(), Some("0".to_owned()));
            let mut added = 100..;
            while let Some(at) = cursor {
                let page = cut(&pager, &at, random.usize(1..6), &list).unwrap();
                assert!(page.items.iter().all(|item| list.contains(item)), "seed {seed}");
                seen.extend(page.items);
                cursor = page.next;
                if random.bool() {
                    list.retain(|_| random.u8(..10) > 0);
                    list.extend(added.by_ref().take(random.usize(..3)));
                    random.shuffle(&mut list);
                }
            }
            assert!(seen.is_sorted_by(|a, b| a < b), "seed {seed}: {seen:?}");
            let stayed = list.iter().filter(|item| first.contains(item));
            assert!(stayed.into_iter().all(|item| seen.contains(item)), "seed {seed}: {seen:?} of {list:?}");
        }
    }

    #[test]
    fn going_back_keeps_the_order_until_the_first_page() {
        let (pager, changed) = (Pager::default(), [9, 7, 6, 5, 4, 2, 1]);
        let first = cut(&pager, "0", 2, &[1, 2, 3, 4, 5, 6, 7]).unwrap();
        let second = cut(&pager, &first.next.unwrap(), 2, &changed).unwrap();
        let third = cut(&pager, &second.next.unwrap(), 2, &changed).unwrap();
        assert_eq!((&third.items[..], third.skipped, third.total, &third.next), (&[6, 7][..], 4, 6, &None));
        let back = cut(&pager, &third.previous.unwrap(), 2, &changed).unwrap();
        assert_eq!(back.items, [4, 5]);
        assert_eq!(cut(&pager, &back.previous.unwrap(), 2, &changed).unwrap().items, [9, 7]);
    }

    #[test]
    fn a_forgotten_order_serves_only_a_list_that_has_not_changed() {
        let next = cut(&Pager::default(), "0", 1, &[1, 2, 3]).unwrap().next.unwrap();
        assert_eq!(cut(&Pager::default(), &next, 1, &[1, 2, 3]).unwrap().items, [2]);
        assert!(matches!(cut(&Pager::default(), &next, 1, &[0, 1, 2, 3]), Err(Error::CursorExpired)));
    }

    #[test]
    fn a_small_number_is_a_position_in_the_list_as_it_is() {
        assert_eq!(cut(&Pager::default(), "2", 5, &[1, 2, 3]).unwrap().items, [3]);
        assert!(cut(&Pager::default(), &u64::MAX.to_string(), 5, &[1, 2, 3]).unwrap().items.is_empty());
    }

    #[test]
    fn the_orders_used_longest_ago_are_forgotten() {
        let pager = Pager::default();
        for order in [1, 2, 1, 3] {
            pager.remember(order, vec![0; REMEMBERED_ITEMS * 2 / 5].into());
        }
        assert_eq!(locked(&pager.0).by_digest.keys().collect::<Vec<_>>(), [&1, &3]);
    }
}
