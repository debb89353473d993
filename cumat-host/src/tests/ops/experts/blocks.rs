//! Dispatch with each expert's rows rounded up to whole blocks.

use std::fmt::Debug;

use fastrand::Rng;

use super::CHOICES;
use crate::tests::ops::bags::{refilled, set_offsets, whole};
use crate::tests::ops::*;
use crate::tests::support::*;

conformance!(blocks_in_every_layout, blocks_of_whole_vectors, bad_blocks_are_refused);
late_tests!(too_few_blocks_are_an_error);

/// The order, the inverse, the offsets and the blocks' experts, with room for `count` blocks of `rows`.
fn blocked(ids: &[i64], n: usize, (count, rows): (usize, usize)) -> [Vec<i64>; 4] {
    let (mut order, mut inverse, mut offsets, mut owners) = (vec![], vec![-1; ids.len()], vec![0], vec![]);
    let mut shares = vec![Vec::new(); n];
    for (choice, &id) in ids.iter().enumerate().filter(|it| (0..n as i64).contains(it.1)) {
        shares[id as usize].push(choice);
    }
    for (expert, share) in shares.into_iter().enumerate() {
        for choice in share {
            inverse[choice] = order.len() as i64;
            order.push(choice as i64);
        }
        order.resize(order.len().next_multiple_of(rows), -1);
        owners.resize(order.len() / rows, expert as i64);
        offsets.push(order.len() as i64);
    }
    assert!(owners.len() <= Blocks::most(ids.len(), n, rows));
    order.resize(count * rows, -1);
    owners.resize(count, -1);
    [order, inverse, offsets, owners]
}

const BLOCK: usize = 3;

fn experts_of(size: Size) -> usize {
    size.rows.min(50)
}

pub const DISPATCH: Operation = Operation {
    name: "dispatch_rows_into",
    is_capturable: true,
    operands: |size @ Size { len, cols, .. }| {
        let (n, count) = (experts_of(size), Blocks::most(len * CHOICES, experts_of(size), BLOCK));
        let lists = [(1, count * BLOCK), (len, CHOICES), (1, count), (1, n + 1)];
        let lists = lists.map(|(rows, cols)| Spec::output(rows, cols).of(I64));
        [&[Spec::input(len, cols), Spec::ids(len, CHOICES, n), Spec::output(count * BLOCK, cols)], &lists[..]].concat()
    },
    model: |size, src, dst| {
        let [order, inverse, offsets, owners] = blocked(&whole(&src[1]), experts_of(size), (dst[3].cols, BLOCK));
        let token = |place: usize| usize::try_from(order[place]).map(|it| it / CHOICES);
        dst[0].set_each(|place, col| token(place).map_or(0.0, |it| src[0][(it, col)]));
        dst[1].set_each(|_, place| order[place] as f64);
        dst[2].set_each(|token, choice| inverse[token * CHOICES + choice] as f64);
        dst[3].set_each(|_, block| owners[block] as f64);
        set_offsets(&mut dst[4], &offsets);
    },
    run: |src, dst| {
        refilled(src, experts_of(src.size), dst, |bags, dst| {
            let [rows, order, inverse, owners] = dst else { unreachable!() };
            let (order, inverse, owners) = (&mut order.view_mut(), &mut inverse.view_mut(), &mut owners.view_mut::<i64>());
            let blocks = &mut Blocks::new(BLOCK, bags, owners);
            src.floats(0).dispatch_rows_into(&src.marked::<i64>(1), &mut rows.view_mut(), order, inverse, blocks)
        })
    },
};

pub fn reach_kernels(device: &Target) -> Result<()> {
    dispatch::<u32>(device, &mut Rng::with_seed(0), (9, 8, 2), (5, 4), true)
}

/// Some choices are out of range. Unless it `is_dense`, layouts are random and there may be too few blocks.
fn dispatch<T: Pod + Debug>(
    device: &Target,
    rng: &mut Rng,
    (len, cols, choices): (usize, usize, usize),
    (n, block): (usize, usize),
    is_dense: bool,
) -> Result<()> {
    fn place<T: Pod + Debug>(device: &Target, rng: &mut Rng, shape: Shape, is_dense: bool) -> Result<Placed<T>> {
        let layout = Layout::new(Order::RowMajor, 0, shape, shape.1)?;
        if is_dense { Placed::over(device, layout, random_values(rng, layout.end()), false) } else { Placed::random(device, rng, shape) }
    }
    let ids = Vec::from_iter((0..len * choices).map(|_| rng.i64(-1..=n as i64)));
    let (most, storage) = (Blocks::most(ids.len(), n, block), random_order(rng));
    let count = if is_dense || rng.bool() { most } else { rng.usize(..most + 3) };
    let experts = Placed::with_values(device, rng, storage, (len, choices), Some(&ids))?;
    let (tokens, mut rows) = (place::<T>(device, rng, (len, cols), is_dense)?, place(device, rng, (count * block, cols), is_dense)?);
    let (mut order, mut inverse) = (Placed::random(device, rng, (1, count * block))?, Placed::random(device, rng, (len, choices))?);
    let (mut owners, mut bags) = (Placed::<i32>::random(device, rng, (count, 1))?, Bags::uniform(device, n, 1)?);
    tokens.view().dispatch_rows_into(
        &experts.view().lenient(),
        &mut rows.view_mut().lenient(),
        &mut order.view_mut(),
        &mut inverse.view_mut(),
        &mut Blocks::new(block, &mut bags, &mut owners.view_mut()),
    )?;
    let (expected, values, context) = (blocked(&ids, n, (count, block)), tokens.initial(), (len, cols, choices, n, block));
    let row = |&choice: &i64| usize::try_from(choice).map_or(vec![T::zeroed(); cols], |it| values[it / choices * cols..][..cols].to_vec());
    rows.assert_holds(&Vec::from_iter(expected[0].iter().flat_map(row)), context);
    order.assert_holds(&expected[0], context);
    inverse.assert_holds(&expected[1], context);
    assert_same(&bags.offsets().to_vec()?, &expected[2], context);
    owners.assert_holds(&Vec::from_iter(expected[3].iter().map(|&it| it as i32)), context);
    Ok(())
}

fn blocks_in_every_layout(device: &Target) -> Result<()> {
    fn any<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        let (len, cols) = random_shape(rng, if device.is_cuda() { 3000 } else { 40 });
        let (choices, experts) = (rng.usize(..4), (random_len(rng, 200) - 1, random_len(rng, 9)));
        dispatch::<T>(device, rng, (len, cols, choices), experts, false)
    }
    let rng = &mut Rng::with_seed(1);
    (0..2).try_for_each(|_| for_each_size!(any(device, rng)))
}

fn blocks_of_whole_vectors(device: &Target) -> Result<()> {
    let (rng, scale) = (&mut Rng::with_seed(2), if device.is_cuda() { 300 } else { 1 });
    for (len, cols, choices, n, block) in [(150, 4, 2, 7, 16), (3, 1204, 3, 4, 5), (11, 28, 8, 4096, 2), (1, 8, 1, 3, 128)] {
        dispatch::<u32>(device, rng, (len * scale, cols, choices), (n, block), true)?;
    }
    Ok(())
}

fn dispatch_three(device: &Target, n: usize, (count, block): (usize, usize), rows: usize) -> Result<Vec<i32>> {
    let (tokens, mut dst) = (Matrix::from_slice(device, (3, 1), &[0, 1, 2])?, Matrix::zeros(device, (rows, 1))?);
    let (mut order, mut inverse, mut owners) = (dst.to_matrix()?, tokens.to_matrix()?, Matrix::<i32>::zeros(device, (1, count))?);
    let mut bags = Bags::uniform(device, n, 0)?;
    tokens.dispatch_rows_into(&tokens, &mut dst, &mut order, &mut inverse, &mut Blocks::new(block, &mut bags, &mut owners))?;
    owners.to_vec()
}

fn bad_blocks_are_refused(device: &Target) -> Result<()> {
    assert_error(dispatch_three(device, 3, (3, 0), 0), &["dispatch_rows_into", "no rows"]);
    assert_error(dispatch_three(device, 3, (3, 65_537), 0), &["rows in a block", "65536"]);
    assert_error(dispatch_three(device, 4097, (3, 2), 6), &["experts", "4096"]);
    assert_error(dispatch_three(device, 3, (3, 2), 5), &["each block", "6 x 1"]);
    Ok(())
}

fn too_few_blocks_are_an_error(device: &Target) -> Result<()> {
    let error = dispatch_three(device, 3, (2, 4), 8).unwrap_err();
    assert!(matches!(error, Error::TooLittleRoom { needed: 12, room: 8, .. }), "{error}");
    assert_eq!(dispatch_three(device, 3, (3, 4), 12)?, [0, 1, 2]);
    Ok(())
}
