//! Spreads work over threads: computation over rayon's pool, and jobs that wait over a thread each.

use super::lock;
use rayon::prelude::*;
use std::sync::Mutex;
use std::thread::ScopedJoinHandle;

/// Fewer items than this are not worth handing to another thread.
const MIN_ITEMS_PER_TASK: usize = 64;

pub fn cores() -> usize {
    rayon::current_num_threads()
}

/// Maps `items` on all cores, keeping their order.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync + Send) -> Vec<R> {
    items
        .par_iter()
        .with_min_len(MIN_ITEMS_PER_TASK)
        .map(work)
        .collect()
}

/// Like `map`, for work that can fail. Each task gets its own value from `new_state`, such as a clone of a `Tree`.
pub fn try_map<T: Sync, S, R: Send, E: Send>(
    items: &[T],
    new_state: impl Fn() -> S + Sync + Send,
    work: impl Fn(&mut S, &T) -> Result<R, E> + Sync + Send,
) -> Result<Vec<R>, E> {
    items
        .par_iter()
        .with_min_len(MIN_ITEMS_PER_TASK)
        .map_init(new_state, work)
        .collect()
}

/// Runs `job` on every item at once, and gives the results in order.
///
/// This is for jobs that mostly wait, for a sandbox or the disk. Rayon's pool would run only one for each core, and
/// the lanes of a race have to run together.
pub fn on_own_threads<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    job: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for item in items {
            threads.push(scope.spawn(|| job(item)));
        }
        threads.into_iter().map(join).collect()
    })
}

/// Like `on_own_threads`, with at most `most` jobs at a time.
pub fn in_turns<T: Sync, R: Send>(
    items: &[T],
    most: usize,
    job: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let queue = Mutex::new(items.iter().enumerate());
    let take_next = || lock(&queue).next();
    let work_through_queue = |_worker| {
        let mut done = Vec::new();
        while let Some((position, item)) = take_next() {
            done.push((position, job(item)));
        }
        done
    };
    let workers = on_own_threads(0..most.min(items.len()), work_through_queue);
    let mut results: Vec<_> = workers.into_iter().flatten().collect();
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The result of a thread. If it panicked, so does this one.
pub fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
