//! Running several tools at once.

use std::convert::Infallible;

use rayon::iter::{ParallelBridge, ParallelIterator};

/// Maps `items` on up to `jobs` threads. They start in order, and the results keep that order.
pub fn parallel<T: Sync, R: Send>(jobs: usize, items: &[T], map: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let Ok(results) = until_error(jobs, items, |item| Ok::<R, Infallible>(map(item)));
    results
}

/// The same, starting no more items once one has failed.
pub fn until_error<T: Sync, R: Send, E: Send>(
    jobs: usize,
    items: &[T],
    map: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let slots: Vec<_> = items.iter().map(|_| std::sync::Mutex::new(None)).collect();
    for_each(jobs, items.len(), &|at| {
        let result = map(&items[at]);
        let go_on = result.is_ok().then_some(());
        *slots[at].lock().ok()? = Some(result);
        go_on
    });
    slots.into_iter().filter_map(|slot| slot.into_inner().ok()?).collect()
}

/// It is not generic, since each copy of rayon's iterators is slow to compile.
fn for_each(jobs: usize, count: usize, work: &(dyn Fn(usize) -> Option<()> + Sync)) {
    let threads = jobs.min(count);
    match (threads > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build()) {
        Some(Ok(pool)) => pool.install(|| (0..count).par_bridge().try_for_each(work)),
        _ => (0..count).try_for_each(work),
    };
}
