//! Joining many terms in whichever order is fastest.

use core::mem::MaybeUninit;

/// Joins `count` terms, which is at least one. The order follows from that number alone.
#[inline(always)]
pub(super) fn fold_in_any_order<T: Copy>(
    count: usize,
    term: impl Fn(usize) -> T,
    join: impl Fn(T, T) -> T,
) -> T {
    #[allow(clippy::redundant_closure, reason = "a call through a reference may not be inlined")]
    let (term, join) = (inlined!(|i| term(i)), inlined!(|left, right| join(left, right)));
    if cfg!(target_arch = "nvptx64") || count <= FEW {
        return in_chains(count, term, join);
    }
    let (mut total, mut done) = (None, 0);
    while done < count {
        let len = (count - done).min(LAYERS * MOST_WIDTH);
        let part = in_layers(len, inlined!(|i| term(done + i)), join);
        (total, done) = (Some(total.map_or(part, |total| join(total, part))), done + len);
    }
    total.expect("there is a term")
}

/// As many as a GPU's thread takes at once.
pub(super) const FEW: usize = 32;

/// Several chains keep a processor's pipelines full.
#[inline(always)]
fn in_chains<T: Copy>(count: usize, term: impl Fn(usize) -> T, join: impl Fn(T, T) -> T) -> T {
    let (mut total, rounds) = (term(0), count / 4);
    if rounds > 0 {
        let mut chains = [total, term(1), term(2), term(3)];
        for round in 1..rounds {
            for i in 0..4 {
                chains[i] = join(chains[i], term(4 * round + i));
            }
        }
        total = join(join(chains[0], chains[2]), join(chains[1], chains[3]));
    }
    for i in (4 * rounds).max(1)..count {
        total = join(total, term(i));
    }
    total
}

const LAYERS: usize = 4;
const MOST_WIDTH: usize = 512;

/// Cuts the terms into layers, joins those side by side, and repeats that on the results. Compilers turn such
/// loops into vector instructions, whatever the join.
#[inline(always)]
fn in_layers<T: Copy>(
    count: usize,
    term: impl Fn(usize) -> T + Copy,
    join: impl Fn(T, T) -> T + Copy,
) -> T {
    let mut buffers = [[MaybeUninit::<T>::uninit(); MOST_WIDTH + LAYERS]; 2];
    let [mut from, mut to] = buffers.each_mut().map(|buffer| buffer.as_mut_ptr().cast::<T>());
    // SAFETY: a pass writes at most `MOST_WIDTH` joins and fewer than `LAYERS` other terms, and the next reads
    // only those.
    unsafe {
        let mut count = join_layers(count, term, join, from);
        while count > 8 {
            count = join_layers(count, |i| from.add(i).read(), join, to);
            (from, to) = (to, from);
        }
        in_chains(count, |i| from.add(i).read(), join)
    }
}

/// Returns how many terms it has written to `results`.
#[inline(always)]
unsafe fn join_layers<T: Copy>(
    count: usize,
    term: impl Fn(usize) -> T,
    join: impl Fn(T, T) -> T,
    results: *mut T,
) -> usize {
    let width = count / LAYERS;
    for i in 0..width {
        let (left, right) =
            (join(term(i), term(width + i)), join(term(2 * width + i), term(3 * width + i)));
        // SAFETY: the caller has room.
        unsafe { results.add(i).write(join(left, right)) };
    }
    for i in 0..count % LAYERS {
        // SAFETY: as above.
        unsafe { results.add(width + i).write(term(LAYERS * width + i)) };
    }
    width + count % LAYERS
}
