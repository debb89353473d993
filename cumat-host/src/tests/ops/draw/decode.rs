//! A language model's decode step never waits, and a graph of it draws anew on each replay.

use fastrand::Rng;

use super::conformance::normal;
use super::reference::{Options, PLAIN};
use crate::Direction::Descending;
use crate::tests::ops::random::uniform;
use crate::tests::support::spy::{Call, Spy};
use crate::tests::support::*;
use crate::{Draw, Emulation, Lenient, Matrix, Random, Result, Scan};

graph_tests!(each_replay_has_new_random_bits);

/// A long scan, a sort and a draw, with larger calls outside the graph between its replays.
fn each_replay_has_new_random_bits(device: &Target) -> Result<()> {
    let (len, rows, cols) = if device.is_cuda() { (1 << 20, 3, 20_001) } else { (600, 2, 70) };
    let (rng, options) = (&mut Rng::with_seed(1), Options { top_k: 50, top_p: 0.9, ..PLAIN });
    let mut terms = Matrix::<u32>::zeros(device, (1, len))?;
    let (mut sums, mut sorted) = (terms.to_matrix()?, terms.to_matrix()?);
    let mut logits = Matrix::<f32>::zeros(device, (rows, cols))?;
    let mut tokens = Matrix::<i64>::zeros(device, (rows, 1))?;
    let mut state = Matrix::from_slice(device, (1, 2), &[77, 0])?;
    let (graph, ()) = OwnersGraph::capture(device, device.stream(), || {
        terms.prefix_sum_into(Scan::along_rows(), &mut sums)?;
        sums.sort_into(Descending, &mut sorted)?;
        logits.draw_into(options.for_all_rows(), Random::philox(&mut state), &mut tokens)
    })?;
    for replay in 0..100 {
        let mut values = Vec::from_iter((0..len).map(|_| rng.u32(..1000)));
        let new_logits = Vec::from_iter((0..rows * cols).map(|_| normal(rng)));
        terms.copy_from_slice(&values)?;
        logits.copy_from_slice(&new_logits)?;
        if replay % 10 == 0 {
            let larger = Matrix::<f32>::zeros(device, (rows, cols * (2 + replay as usize / 10)))?;
            larger.draw::<i64>(Draw::new(), Random::uniforms(&larger.col(0)?))?;
        }
        graph.replay();

        (1..len).for_each(|i| values[i] += values[i - 1]);
        values.reverse();
        assert_same(&sorted.to_vec()?, &values, replay);
        for (row, token) in tokens.to_vec()?.into_iter().enumerate() {
            let logits = Vec::from_iter(new_logits[row * cols..][..cols].iter().map(|&it| it.into()));
            let uniform = uniform(&[77, replay], 8, 1, (row, 0));
            assert!(options.allows(&logits, uniform, token), "replay {replay}, row {row}");
        }
    }
    assert_eq!(state.to_vec()?, [77, 100]);
    Ok(())
}

/// It draws, looks the tokens up, writes their rows to a cache, and drops the sequences that drew token 0.
#[test]
fn a_step_neither_waits_nor_allocates() -> Result<()> {
    let spy = Spy::emulated(Emulation::new());
    let device = &spy.open().unwrap();
    let logits = Matrix::from_slice(device, (3, 3), &[0f32, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0])?;
    let embeddings = Matrix::from_slice(device, (3, 1), &[10, 11, 12])?;
    let slots = Matrix::from_slice(device, (3, 1), &[3, 0, 1])?;
    let (mut cache, mut rows) = (Matrix::zeros(device, (4, 1))?, Matrix::zeros(device, (3, 1))?);
    let (mut tokens, mut kept, mut kept_slots) = (slots.to_matrix()?, slots.to_matrix()?, slots.to_matrix()?);
    let (mut state, mut count) = (Matrix::zeros(device, (1, 2))?, Matrix::zeros(device, (1, 1))?);
    let mut step = || {
        logits.draw_into(Draw::new().top_p(0.5), Random::philox(&mut state), &mut tokens)?;
        embeddings.gather_rows_into(&Lenient::new(&tokens)?, &mut rows)?;
        cache.scatter_rows(&slots, &rows)?;
        tokens.nonzero_into(&mut kept, &mut count)?;
        slots.gather_rows_or_into(&Lenient::new(&kept)?, -1, &mut kept_slots)
    };
    // The first loads the kernels, and takes scratch memory.
    step()?;
    spy.arm(None);
    (0..5).try_for_each(|_| step())?;
    let calls = spy.books().calls.clone();
    assert!(calls[&Call::Launch] >= 5 * 6, "{calls:?}");
    for call in [Call::Synchronize, Call::Allocate, Call::Copy, Call::Load] {
        assert!(!calls.contains_key(&call), "{calls:?}");
    }
    assert_eq!((cache.to_vec()?, kept_slots.to_vec()?), (vec![10, 11, 0, 12], vec![3, 1, -1]));
    assert!(spy.books().calls.contains_key(&Call::Synchronize), "reading a result counts as a wait");
    Ok(())
}
