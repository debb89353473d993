use fastrand::Rng;

use super::grouped;
use crate::tests::support::*;
use crate::{Bags, Error, Grouped, Lenient, Matrix, Pool, Result};

conformance!(
    groups_match_a_stable_sort_in_every_layout,
    empty_groups_and_padding,
    keys_and_results_of_other_types,
    tokens_go_to_their_experts_and_back,
    bad_arguments_leave_the_destinations_alone,
);

#[track_caller]
fn check(device: &Target, keys: &[i64], n: usize) -> Result<()> {
    let Grouped { order, inverse, bags } = Matrix::from_slice(device, (keys.len(), 1), keys)?.view().lenient().group_by(n)?;
    let found = [order.to_vec()?, inverse.to_vec()?, bags.offsets().to_vec()?];
    found
        .iter()
        .zip(grouped(keys, n))
        .for_each(|(found, expected)| assert_same(found, &expected, n));
    Ok(())
}

fn groups_match_a_stable_sort_in_every_layout(device: &Target) -> Result<()> {
    let (rng, most) = (&mut Rng::with_seed(1), if device.is_cuda() { 200_000 } else { 600 });
    for _ in 0..10 {
        let (shape, n, order) = (random_shape(rng, most), random_len(rng, most), random_order(rng));
        let (len, used) = (shape.0 * shape.1, random_len(rng, n) as i64);
        let keys = Vec::from_iter((0..len).map(|_| rng.i64(-1..=used) * (n as i64 / used)));
        let placed = Placed::with_values(device, rng, order, shape, Some(&keys))?;
        let line = if rng.bool() { (1, len) } else { (len, 1) };
        let (mut order, mut inverse) =
            (Placed::random(device, rng, line)?, Placed::random(device, rng, shape)?);
        let mut bags = Bags::uniform(device, n, 1)?;
        placed.view().lenient().group_by_into(&mut order.view_mut(), &mut inverse.view_mut(), &mut bags)?;
        let expected = grouped(&keys, n);
        order.assert_holds(&expected[0], n);
        inverse.assert_holds(&expected[1], n);
        assert_same(&bags.offsets().to_vec()?, &expected[2], n);
    }
    Ok(())
}

fn empty_groups_and_padding(device: &Target) -> Result<()> {
    // The first, a middle and the last group are empty.
    check(device, &[3, 1, 1, 3, 1], 5)?;
    check(device, &[-1, 5, i64::MIN, i64::MAX, 1 << 32], 5)?;
    check(device, &[2; 300], 3)?;
    check(device, &[0, -1], 0)?;
    check(device, &[], 0)?;
    check(device, &[], 3)?;
    let Grouped { order, inverse, bags } = Matrix::<i32>::zeros(device, (1 << 60, 0))?.group_by::<u32>(1)?;
    assert_eq!((order.shape(), inverse.shape(), bags.len()), ((1, 0), (1 << 60, 0), 1));
    Ok(())
}

gpu_test! {
    fn thirty_million_groups_or_one() {
        let (device, n) = (&Target::cuda()?, 30_000_000);
        check(device, &[n as i64 - 2, 7, -1, 7, 20_000_000], n)?;
        check(device, &vec![5; 1 << 21], 256)
    }
}

fn keys_and_results_of_other_types(device: &Target) -> Result<()> {
    let keys = Matrix::from_slice(device, (2, 2), &[1, i32::MIN, 0, 1])?;
    let Grouped { order, inverse, .. } = keys.t().lenient().group_by::<u32>(2)?;
    assert_eq!([order.to_vec()?, inverse.to_vec()?], [[1, 0, 3, u32::MAX], [1, 0, u32::MAX, 2]]);
    let Grouped { order, .. } = Matrix::from_slice(device, (1, 3), &[u64::MAX, 1, 0])?.group_by::<i32>(2)?;
    assert_eq!(order.to_vec()?, [2, 1, -1]);
    Ok(())
}

fn tokens_go_to_their_experts_and_back(device: &Target) -> Result<()> {
    let tokens = Matrix::from_slice(device, (3, 1), &[1.0f32, 10.0, 100.0])?;
    let experts = Matrix::from_slice(device, (3, 2), &[2, 0, 0, -1, 3, 2])?;
    let choices = Bags::uniform(device, 3, 2)?;
    let Grouped { order, inverse, bags: groups } = experts.group_by::<i32>(4)?;
    let owners = choices.bag_ids::<i32>()?.t().gather_rows_or(&Lenient::new(&order)?, -1)?;
    let dispatched = tokens.gather_rows(&Lenient::new(&owners)?)?;
    assert_eq!(dispatched.to_vec()?, [1.0, 10.0, 1.0, 100.0, 100.0, 0.0]);
    let by_expert = tokens.gather_rows_pooled(&Lenient::new(&owners)?, &groups, Pool::sum())?;
    assert_eq!(by_expert.to_vec()?, [11.0, 0.0, 101.0, 100.0]);
    let places = Lenient::new(inverse.reshape((1, 6))?)?;
    assert_eq!(
        dispatched.gather_rows_pooled(&places, &choices, Pool::sum())?.to_vec()?,
        [2.0, 10.0, 200.0]
    );
    Ok(())
}

fn bad_arguments_leave_the_destinations_alone(device: &Target) -> Result<()> {
    let (rng, keys) = (&mut Rng::with_seed(2), Matrix::<i64>::zeros(device, (2, 3))?);
    let mut bags = Bags::uniform(device, 2, 3)?;
    for (order, inverse, words) in [
        ((2, 3), (2, 3), "the order must be one row or one column"),
        ((1, 5), (2, 3), "got 5 places in the order, but needs 6"),
        ((6, 1), (3, 2), "the inverse is 3 x 2, but must be 2 x 3"),
    ] {
        let (mut order, mut inverse) =
            (Placed::random(device, rng, order)?, Placed::random(device, rng, inverse)?);
        let result =
            keys.group_by_into::<i64>(&mut order.view_mut(), &mut inverse.view_mut(), &mut bags);
        assert_error(result, &["group_by_into", words]);
        order.assert_untouched();
        inverse.assert_untouched();
        assert_eq!(bags.offsets().to_vec()?, [0, 3, 6]);
    }
    let error = assert_error(keys.group_by::<i64>(usize::MAX), &["group_by"]);
    assert!(matches!(error, Error::OutOfMemory { .. }));
    Ok(())
}
