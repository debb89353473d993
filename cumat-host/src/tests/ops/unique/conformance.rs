use std::fmt::Debug;

use fastrand::Rng;

use crate::tests::support::keys::*;
use crate::tests::support::*;
use crate::{Direction, Matrix, Result, Shape, Sortable, bf16, f16};

conformance!(
    values_inverse_and_counts_match_a_sort_in_every_layout,
    the_count_is_true_beyond_the_capacity,
    bad_arguments_leave_the_destinations_alone,
);

#[derive(Debug, PartialEq)]
struct Found {
    values: Vec<u64>,
    count: u32,
    inverse: Option<Vec<u32>>,
    counts: Option<Vec<u32>>,
}

type Finder = fn(&Target, &mut Rng, Shape, &[u64], Shape) -> Result<Found>;

fn placed_unique<T: Sortable + Debug>(
    device: &Target,
    rng: &mut Rng,
    shape: Shape,
    keys: &[u64],
    room: Shape,
) -> Result<Found> {
    let (keys, order) = (Vec::from_iter(keys.iter().copied().map(from_bits)), random_order(rng));
    let src = Placed::<T>::with_values(device, rng, order, shape, Some(&keys))?;
    let (mut values, mut count) = (Placed::random(device, rng, room)?, Placed::random(device, rng, (1, 1))?);
    let [mut inverse, mut counts] =
        [shape, room].map(|shape| (rng.u8(..4) > 0).then(|| Placed::random(device, rng, shape).unwrap()));
    let wanted = (inverse.as_mut().map(Placed::view_mut), counts.as_mut().map(Placed::view_mut));
    src.view().unique_into(&mut values.view_mut().lenient(), &mut count.view_mut(), wanted.0, wanted.1)?;
    src.assert_untouched();
    Ok(Found {
        values: values.read(shape).into_iter().map(to_bits).collect(),
        count: count.read(shape)[0],
        inverse: inverse.map(|it| it.read(shape)),
        counts: counts.map(|it| it.read(shape)),
    })
}

fn check(device: &Target, rng: &mut Rng, (kind, find): (KeyKind, Finder), shape: Shape, keys: &[u64]) -> Result<()> {
    let order = kind.order(keys, Direction::Ascending);
    let runs = Vec::from_iter(order.chunk_by(|&a, &b| kind.compare(keys[a], keys[b]).is_eq()));
    let capacity = [runs.len(), keys.len() + 3, rng.usize(..=runs.len())][rng.usize(..3)];
    let room = if rng.bool() { (1, capacity) } else { (capacity, 1) };
    let found = find(device, rng, shape, keys, room)?;

    let (context, all_ones) = ((kind.name, shape, room), u64::MAX >> (64 - 8 * kind.bytes));
    let kept = || (0..capacity).map(|run| runs.get(run));
    assert_eq!(found.count as usize, runs.len(), "{context:?}");
    let values = Vec::from_iter(kept().map(|run| run.map_or(all_ones, |run| keys[run[0]])));
    assert_same(&found.values, &values, context);
    let counts = Vec::from_iter(kept().map(|run| run.map_or(0, |run| run.len() as u32)));
    found.counts.inspect(|found| assert_same(found, &counts, context));
    let mut inverse = vec![0; keys.len()];
    (0..).zip(&runs).for_each(|(number, run)| run.iter().for_each(|&at| inverse[at] = number));
    found.inverse.inspect(|found| assert_same(found, &inverse, context));
    Ok(())
}

fn values_inverse_and_counts_match_a_sort_in_every_layout(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let (rounds, most) = if device.is_cuda() { (10, 300_000) } else { (4, 2000) };
    for finder in for_each_key!(placed_unique as Finder: i32 u64 f16 bf16 f64 i8 u8 i16).repeat(rounds) {
        let shape = random_shape(rng, most);
        let keys = finder.0.random(rng, shape.0 * shape.1);
        check(device, rng, finder, shape, &keys)?;
    }
    Ok(())
}

fn the_count_is_true_beyond_the_capacity(device: &Target) -> Result<()> {
    let keys = Matrix::from_slice(device, (1, 6), &[9, 4, 9, 1, 6, 4])?;
    let (mut values, mut count) = (Matrix::zeros(device, (1, 2))?, Matrix::<u32>::zeros(device, (1, 1))?);
    let (mut inverse, mut counts) = (Matrix::zeros(device, (1, 6))?, Matrix::zeros(device, (2, 1))?);
    let room = &mut values.view_mut().lenient();
    keys.unique_into(room, &mut count, Some(inverse.view_mut()), Some(counts.view_mut()))?;
    assert_eq!((values.to_vec()?, count.to_vec()?), (vec![1, 4], vec![4]));
    assert_eq!((inverse.to_vec()?, counts.to_vec()?), (vec![3, 1, 3, 0, 2, 1], vec![1, 2]));

    keys.cols(..0)?.unique_into(&mut values, &mut count, None, Some(counts.view_mut()))?;
    assert_eq!((values.to_vec()?, count.to_vec()?), (vec![-1, -1], vec![0]));
    assert_eq!(counts.to_vec()?, [0, 0]);
    Ok(())
}

fn bad_arguments_leave_the_destinations_alone(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    let keys = Matrix::<i32>::zeros(device, (2, 3))?;
    for (shapes, word) in [
        ([(2, 2), (1, 1), (2, 3), (1, 4)], "one row or one column"),
        ([(1, 4), (1, 2), (2, 3), (1, 4)], "the count"),
        ([(1, 4), (1, 1), (1, 6), (1, 4)], "the inverse"),
        ([(1, 4), (1, 1), (2, 3), (5, 1)], "counts"),
    ] {
        let mut placed = shapes.map(|shape| Placed::<i32>::random(device, rng, shape).unwrap());
        let [mut values, mut count, inverse, counts] = placed.each_mut().map(Placed::view_mut);
        let result = keys.unique_into(&mut values, &mut count, Some(inverse), Some(counts));
        assert_error(result, &["unique_into", word]);
        placed.iter().for_each(Placed::assert_untouched);
    }
    Ok(())
}

gpu_test! {
    /// The inverse is too large for the cache, so its writes are put in order first.
    fn millions_of_keys() {
        let (device, rng, len) = (&Target::cuda()?, &mut Rng::with_seed(3), 9_000_001);
        let keys = Vec::from_iter((0..len).map(|_| rng.u64(..1 << 23)));
        for finder in for_each_key!(placed_unique as Finder: i32 u64) {
            check(device, rng, finder, (1, len), &keys)?;
        }
        Ok(())
    }
}
