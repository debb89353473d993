use std::fmt::Debug;

use fastrand::Rng;

use super::{raised, random_bags, ranges, sums_of};
use crate::tests::support::*;
use crate::{Bags, IntegerIndex, Lenient, Matrix, Pool, Result};

conformance!(
    any_offsets_and_lengths_follow_the_rule,
    each_type_has_its_own_negatives,
    uniform_bags_are_checked,
    a_refill_is_in_place_and_never_changes_a_clone,
    pooling_cuts_bags_at_the_end_of_the_indices,
    bad_arguments_leave_the_bags_alone,
);

fn offsets(bags: &Bags) -> Vec<i64> {
    bags.offsets().to_vec().unwrap()
}

fn any_offsets_and_lengths_follow_the_rule(device: &Target) -> Result<()> {
    let (rng, most) = (&mut Rng::with_seed(1), if device.is_cuda() { 3_000_000 } else { 5000 });
    for round in 0..10 {
        let len = if round == 0 { most } else { random_len(rng, most) };
        let mut values = Vec::from_iter((0..len as i64).map(|at| at / 3 + rng.i64(-20..20)));
        for _ in 0..round % 3 {
            values[rng.usize(..len)] = [i64::MIN, i64::MAX, 1 << 62][rng.usize(..3)];
        }
        let (order, shape) = (random_order(rng), if rng.bool() { (1, len) } else { (len, 1) });
        let placed = Placed::with_values(device, rng, order, shape, Some(&values))?;
        assert_same(&offsets(&Bags::from_offsets(&placed.view().lenient())?), &raised(&values), round);
        assert_same(&offsets(&Bags::from_lengths(&placed.view().lenient())?), &sums_of(&values), round);
    }
    let none = Bags::from_lengths(&Matrix::<i32>::zeros(device, (0, 7))?)?;
    assert!(none.is_empty() && offsets(&none) == [0]);
    Ok(())
}

fn each_type_has_its_own_negatives(device: &Target) -> Result<()> {
    fn run<I: IntegerIndex + Debug>(device: &Target, values: [I; 3], read: [i64; 3]) -> Result<()> {
        let values = Matrix::from_slice(device, (1, 3), &values)?;
        let values = values.view().lenient();
        assert_eq!(offsets(&Bags::from_offsets(&values)?), raised(&read));
        assert_eq!(offsets(&Bags::from_lengths(&values)?), sums_of(&read));
        Ok(())
    }
    run(device, [i32::MIN, i32::MAX, i32::MAX], [0, i32::MAX.into(), i32::MAX.into()])?;
    run(device, [1, u32::MAX, 5], [1, u32::MAX.into(), 5])?;
    run(device, [1u64 << 63, (1 << 63) - 1, u64::MAX], [0, i64::MAX, 0])
}

fn uniform_bags_are_checked(device: &Target) -> Result<()> {
    for (count, len) in [(0, 0), (0, usize::MAX), (3, 0), (700, 1 << 40)] {
        let expected = Vec::from_iter((0..=count).map(|bag| (bag * len) as i64));
        assert_eq!(offsets(&Bags::uniform(device, count, len)?), expected);
    }
    let (table, bags) = (Matrix::<f32>::zeros(device, (1, 1))?, Bags::uniform(device, 2, 2)?);
    assert_error(table.gather_rows_pooled(&[0; 5], &bags, Pool::sum()), &["got 5", "needs 4"]);
    assert_error(Bags::uniform(device, 2, 1 << 62), &["Bags::uniform", "2 bags of", "fewer"]);
    assert_error(Bags::uniform(device, usize::MAX, 0), &["Bags::uniform", "cannot get"]);
    Ok(())
}

fn a_refill_is_in_place_and_never_changes_a_clone(device: &Target) -> Result<()> {
    let address = |bags: &Bags| bags.offsets().input().region.address;
    let values = Matrix::from_slice(&device.new_stream()?, (1, 3), &[1, 2, 4])?;
    let mut bags = Bags::from_slice(device, &[0, 7, 8, 9])?;
    let first = address(&bags);
    bags.set_lengths(&values.view().lenient())?;
    assert_eq!((address(&bags), offsets(&bags)), (first, vec![0, 1, 3, 7]));
    assert_eq!(bags.offsets().stream(), device.stream());
    // They are no longer checked against their old end.
    let table = Matrix::from_slice(device, (1, 1), &[1])?;
    assert_eq!(table.gather_rows_pooled(&[0; 4], &bags, Pool::sum())?.to_vec()?, [1, 2, 1]);

    let clone = bags.clone();
    let zeros = Matrix::<i32>::zeros(device, (1, 3))?;
    assert_error(bags.set_lengths(&zeros), &["Bags::set_lengths", "a clone shares"]);
    assert_eq!(offsets(&clone), [0, 1, 3, 7]);
    drop(clone);
    assert_error(bags.set_offsets(&values), &["bags to refill", "got 3", "needs 2"]);
    bags.set_lengths(&zeros)?;
    assert_eq!((address(&bags), offsets(&bags)), (first, vec![0; 4]));
    Ok(())
}

fn pooling_cuts_bags_at_the_end_of_the_indices(device: &Target) -> Result<()> {
    let (rng, most) = (&mut Rng::with_seed(2), if device.is_cuda() { 600_000 } else { 1500 });
    let table = Matrix::from_slice(device, (3, 1), &[1.0f64, 10.0, 100.0])?;
    for round in 0..16 {
        let len = [0, most].get(round).copied().unwrap_or_else(|| random_len(rng, most));
        let (offsets, bags) = random_bags(device, rng, len)?;
        let entries = Vec::from_iter((0..len).map(|_| rng.i32(-1..3)));
        let list = Matrix::from_slice(device, (1, len), &entries)?;
        let mean = |bag: std::ops::Range<usize>| {
            let terms = entries[bag].iter().filter(|&&entry| entry >= 0);
            let count = terms.clone().count();
            terms.map(|&entry| 10f64.powi(entry)).fold(0.0, |sum, term| sum + term)
                / count.max(1) as f64
        };
        let means = table.gather_rows_pooled(&Lenient::new(&list)?, &bags, Pool::mean())?.to_vec()?;
        assert_same(&means, &Vec::from_iter(ranges(&offsets, len).into_iter().map(mean)), round);
    }
    Ok(())
}

fn bad_arguments_leave_the_bags_alone(device: &Target) -> Result<()> {
    let mut bags = Bags::uniform(device, 2, 3)?;
    let zeros = |device: &Target, shape| Matrix::<i32>::zeros(device, shape);
    assert_error(
        bags.set_offsets(&zeros(device, (1, 0))?),
        &["Bags::set_offsets", "one more than"],
    );
    assert_error(bags.set_lengths(&zeros(device, (2, 2))?), &["lengths must be one row", "2 x 2"]);
    assert_error(bags.set_lengths(&zeros(&Target::small_tiles(0), (1, 5))?), &["one device"]);
    assert_eq!(offsets(&bags), [0, 3, 6]);
    Ok(())
}
