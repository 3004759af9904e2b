//! Spreads work over the cores when there is enough of it to pay for the threads.

use rustix::thread::sched_getaffinity;
use std::sync::OnceLock;

pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| sched_getaffinity(None).map_or(1, |set| set.count() as usize).clamp(1, 16))
}

/// The result of a thread, or its panic.
pub fn join<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs `work` on each item at once, the first on this thread, and gives the results in order.
pub fn each<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let mut items = items.into_iter();
    let Some(first) = items.next() else { return Vec::new() };
    std::thread::scope(|scope| {
        let others: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        std::iter::once(work(first)).chain(others.into_iter().map(join)).collect()
    })
}

/// Maps `items` in order. Each thread takes one stretch of them, with its own `state`.
pub fn map<T: Sync, S, R: Send, E: Send>(
    items: &[T],
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    const WORTH_A_THREAD: usize = 128;
    let stretches = items.chunks(items.len().div_ceil(cores()).max(WORTH_A_THREAD));
    let done = each(stretches, |stretch| {
        let mut state = state();
        stretch.iter().map(|item| work(&mut state, item)).collect::<Result<Vec<R>, E>>()
    });
    Ok(done.into_iter().collect::<Result<Vec<_>, E>>()?.into_iter().flatten().collect())
}

/// Like `map`, for work that needs no state and cannot fail.
pub fn infallible<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let Ok(done) = map(items, || (), |(), item| Ok::<_, std::convert::Infallible>(work(item)));
    done
}

