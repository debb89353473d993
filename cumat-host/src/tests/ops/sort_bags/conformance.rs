use std::fmt::Debug;
use std::iter::repeat_n;

use fastrand::Rng;

use crate::Direction::{Ascending, Descending};
use crate::indices::Extent;
use crate::runtime::transfer::upload_dense;
use crate::tests::support::keys::*;
use crate::tests::support::*;
use crate::{Bags, Direction, Matrix, Result, Shape, Sortable, f16};

conformance!(
    bags_match_a_stable_sort_in_every_layout,
    lengths_at_the_edges_of_each_method,
    long_lists_are_shared_out,
    runs_of_empty_bags_leave_no_trace,
    keys_in_no_bag_stay_and_lenient_bags_are_cut,
    empty_shapes_are_valid,
    bad_arguments_leave_the_destinations_alone,
);

/// Each bag's row is padded with this key.
const FILL: u64 = 0x55;

#[derive(Clone, Copy, Debug)]
enum Form {
    Sort,
    Argsort,
    TopK(usize),
}

/// Values as bits, and positions if there are any.
type Sorted = (Vec<u64>, Option<Vec<i64>>);
type Sorter = fn(&Target, &mut Rng, &[u64], &Bags, Form, Direction) -> Result<Sorted>;

/// Sorts in random placements. Only a top-k has 32-bit positions, which keeps this quick to compile.
fn placed_sort<T: Sortable + Debug>(
    device: &Target,
    rng: &mut Rng,
    keys: &[u64],
    bags: &Bags,
    form: Form,
    direction: Direction,
) -> Result<Sorted> {
    let list =
        |rng: &mut Rng| -> Shape { if rng.bool() { (1, keys.len()) } else { (keys.len(), 1) } };
    let (typed, order, shape) =
        (Vec::from_iter(keys.iter().copied().map(from_bits)), random_order(rng), list(rng));
    let src = Placed::<T>::with_values(device, rng, order, shape, Some(&typed))?;
    let shape = if let Form::TopK(k) = form { (bags.len(), k) } else { list(rng) };
    let (keys, mut values) = (src.view(), Placed::random(device, rng, shape)?);
    let positions = match form {
        Form::Sort => {
            keys.sort_bags_into(bags, direction, &mut values.view_mut()).map(|()| None)?
        }
        Form::Argsort => {
            let shape = list(rng);
            let mut positions = Placed::<i64>::random(device, rng, shape)?;
            keys.argsort_bags_into(
                bags,
                direction,
                &mut values.view_mut(),
                &mut positions.view_mut(),
            )?;
            Some(positions.read(shape))
        }
        Form::TopK(_) => {
            let (mut positions, fill) =
                (Placed::<i32>::random(device, rng, shape)?, from_bits(FILL));
            keys.top_k_bags_into(
                bags,
                direction,
                fill,
                &mut values.view_mut(),
                &mut positions.view_mut(),
            )?;
            Some(positions.read(shape).into_iter().map(i64::from).collect())
        }
    };
    src.assert_untouched();
    Ok((values.read(shape).into_iter().map(to_bits).collect(), positions))
}

fn sorters() -> [(KeyKind, Sorter); 6] {
    for_each_key!(placed_sort as Sorter: f32 i64 f16 u32 f64 i8)
}

fn offsets_of(lengths: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut offsets = vec![0];
    lengths.into_iter().for_each(|len| offsets.push(offsets[offsets.len() - 1] + len));
    offsets
}

/// The bags are made in any way that suits their offsets.
fn check(
    device: &Target,
    rng: &mut Rng,
    (kind, sort): (KeyKind, Sorter),
    form: Form,
    offsets: &[usize],
    keys: &[u64],
) -> Result<()> {
    let (on_device, end) =
        (Matrix::from_slice(device, (1, offsets.len()), offsets)?, offsets[offsets.len() - 1]);
    let bags = if end > keys.len() {
        Bags::from_offsets(&on_device.view().lenient())?
    } else if offsets[0] == 0 && end == keys.len() && rng.bool() {
        Bags::from_slice(device, offsets)?
    } else {
        Bags::from_offsets(&on_device)?
    };
    let direction = if rng.bool() { Ascending } else { Descending };
    let (values, positions) = sort(device, rng, keys, &bags, form, direction)?;

    let (mut order, mut first) = (Vec::from_iter(0..keys.len() as i64), Vec::new());
    for bag in offsets.windows(2).map(|it| it[0].min(keys.len())..it[1].min(keys.len())) {
        for (place, from) in bag.clone().zip(kind.order(&keys[bag.clone()], direction)) {
            order[place] = (bag.start + from) as i64;
        }
        if let Form::TopK(k) = form {
            first.extend(order[bag].iter().copied().chain(repeat_n(-1, k)).take(k));
        }
    }
    let order = if let Form::TopK(_) = form { first } else { order };
    let expected = Vec::from_iter(order.iter().map(|&it| *keys.get(it as usize).unwrap_or(&FILL)));
    let context = (kind.name, form, direction, keys.len(), &offsets[..offsets.len().min(20)]);
    assert_same(&values, &expected, context);
    positions.inspect(|positions| assert_same(positions, &order, context));
    Ok(())
}

/// With random keys, of a random type.
fn check_any(
    device: &Target,
    rng: &mut Rng,
    form: Form,
    offsets: &[usize],
    len: usize,
) -> Result<()> {
    let sorter = sorters()[rng.usize(..sorters().len())];
    let keys = if len == 0 { Vec::new() } else { sorter.0.random(rng, len) };
    check(device, rng, sorter, form, offsets, &keys)
}

fn check_lengths(
    device: &Target,
    rng: &mut Rng,
    lengths: impl IntoIterator<Item = usize>,
) -> Result<()> {
    let offsets = offsets_of(lengths);
    check_any(device, rng, Form::Argsort, &offsets, offsets[offsets.len() - 1])
}

/// The keys that one block sorts. The emulator is too slow for more than a few such groups of the real size.
fn block_room(device: &Target) -> Option<usize> {
    match device.stream().gpu() {
        _ if device.is_cuda() => Some(8192),
        Some(gpu) if !gpu.card.small_tiles => None,
        _ => Some(512),
    }
}

fn bags_match_a_stable_sort_in_every_layout(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let (rounds, most) = match device.emulator {
        Some(_) => (1, 3000),
        None if device.is_cpu() => (1, 5000),
        None => (4, 300_000),
    };
    for sorter in sorters().repeat(rounds) {
        for form in [Form::Sort, Form::Argsort, Form::TopK(rng.usize(1..20))] {
            let (longest, mut left) = ([most, 200, 10][rng.usize(..3)], rng.usize(1..most));
            let keys = sorter.0.random(rng, left);
            let offsets = offsets_of(std::iter::from_fn(|| {
                let len =
                    (left > 0).then(|| (random_len(rng, longest) - rng.usize(..2)).min(left))?;
                left -= len;
                Some(len)
            }));
            check(device, rng, sorter, form, &offsets, &keys)?;
        }
    }
    Ok(())
}

fn lengths_at_the_edges_of_each_method(device: &Target) -> Result<()> {
    let (rng, Some(room)) = (&mut Rng::with_seed(2), block_room(device)) else { return Ok(()) };
    let window = room - room / 16;
    // On a GPU, only a list that fills every multiprocessor has the longest windows.
    let total = if device.is_cuda() { 200 * room } else { 4 * room };
    for len in
        [1, 64, 95, 96, 127, window - 1, window, window + 1, room, room + 1, 2 * room + 1, total]
    {
        check_lengths(device, rng, repeat_n(len, total / len))?;
    }
    // A group of 256 bags, or of more, with one that is not tiny.
    for bags in [256, 257] {
        check_lengths(
            device,
            rng,
            [vec![1; bags - 1], vec![130, room + 9]].concat().repeat(total / room),
        )?;
    }
    Ok(())
}

/// The CPU's threads share these, and sort the longest together.
fn long_lists_are_shared_out(device: &Target) -> Result<()> {
    if device.emulator.is_some() {
        return Ok(());
    }
    let (rng, sorter) = (&mut Rng::with_seed(8), sorters()[1]);
    let keys = sorter.0.random(rng, 70_000);
    check(device, rng, sorter, Form::Argsort, &[2, 900, 40_000, 40_000, 69_000, 69_990], &keys)
}

fn runs_of_empty_bags_leave_no_trace(device: &Target) -> Result<()> {
    let (rng, Some(room)) = (&mut Rng::with_seed(3), block_room(device)) else { return Ok(()) };
    let empty = vec![0; if device.is_cuda() { 2_000_000 } else { 9 * room }];
    for len in [3, 150, room + 1] {
        check_lengths(device, rng, [&empty[..], &[len, 1], &empty, &[len], &empty].concat())?;
    }
    Ok(())
}

fn keys_in_no_bag_stay_and_lenient_bags_are_cut(device: &Target) -> Result<()> {
    let (rng, Some(room)) = (&mut Rng::with_seed(4), block_room(device)) else { return Ok(()) };
    let (len, most) = (3 * room, i64::MAX as usize);
    let cases: [&[usize]; 6] = [
        &[7],
        &[5, 200, 209],
        &[room + 3, len - 1],
        &[0, 9, len + 1, most],
        &[len - 99, most],
        &[len + 1, most],
    ];
    for offsets in cases {
        check_any(device, rng, Form::Argsort, offsets, len)?;
        check_any(device, rng, Form::TopK(100), offsets, len)?;
    }
    Ok(())
}

fn empty_shapes_are_valid(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(5);
    for form in [Form::Sort, Form::Argsort, Form::TopK(0), Form::TopK(2)] {
        for (offsets, len) in [(&[0][..], 0), (&[0, 0, 0], 0), (&[0], 3), (&[0, 3], 3)] {
            check_any(device, rng, form, offsets, len)?;
        }
    }
    Ok(())
}

fn bad_arguments_leave_the_destinations_alone(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(6);
    let (keys, bags) = (Matrix::<f32>::zeros(device, (1, 6))?, Bags::uniform(device, 2, 3)?);
    let (mut values, mut positions) =
        (Placed::random(device, rng, (6, 1))?, Placed::<i64>::random(device, rng, (1, 5))?);
    let (mut dst, mut places) = (values.view_mut(), positions.view_mut());
    assert_error(
        keys.reshape((2, 3))?.sort_bags(&bags, Ascending),
        &["sort_bags", "one row or one column", "2 x 3"],
    );
    let result = keys.sort_bags_into(&Bags::uniform(device, 1, 5)?, Ascending, &mut dst);
    assert_error(result, &["sort_bags_into", "last offset", "5", "6"]);
    let result = keys.argsort_bags_into(&bags, Ascending, &mut dst, &mut places);
    assert_error(result, &["argsort_bags_into", "positions", "5", "6"]);
    let result = keys.top_k_bags_into(&bags, Ascending, 0.0, &mut dst, &mut places);
    assert_error(result, &["top_k_bags_into", "values", "2 x 1", "6 x 1"]);
    values.assert_untouched();
    positions.assert_untouched();
    Ok(())
}

/// A refill that fails halfway can leave such offsets. The emulator fails any access that is out of bounds.
#[test]
fn offsets_that_go_back_keep_the_kernels_in_bounds() -> Result<()> {
    let (device, rng, len) = (&Target::small_tiles(9), &mut Rng::with_seed(9), 2000);
    let keys = Matrix::from_slice(device, (1, len), &random_values::<u16>(rng, len))?;
    for count in [3, 5, 8, 20, 40, 300] {
        let offsets = Vec::from_iter((0..=count).map(|_| rng.u64(..len as u64 + 500)));
        let write = &mut |dst: crate::runtime::Output| {
            upload_dense("test", dst, |start, chunk| {
                chunk.copy_from_slice(&bytemuck::cast_slice(&offsets)[start..][..chunk.len()])
            })
        };
        // SAFETY: the upload writes every offset.
        let bags = unsafe { Bags::build("test", device.stream(), count, Extent::Lenient, write) }?;
        keys.top_k_bags::<i32>(&bags, 2, Ascending, 0)?;
        assert_eq!(device.synchronize(), Ok(()), "{offsets:?}");
    }
    Ok(())
}

gpu_test! {
    /// Look-backs race only when there are many tiles.
    fn lists_of_millions() {
        let (device, rng, len) = (&Target::cuda()?, &mut Rng::with_seed(7), 1 << 22);
        let skewed = offsets_of((1..40_000).map(|rank| (f64::from(rank).powf(-0.7) * 5e4) as usize));
        for (sorter, form) in sorters().into_iter().zip([Form::Sort, Form::Argsort, Form::TopK(5)]) {
            let keys = Vec::from_iter((0..len).map(|_| rng.u64(..) >> (64 - 8 * sorter.0.bytes)));
            check(device, rng, sorter, form, &skewed, &keys)?;
            check(device, rng, sorter, form, &[1, len], &keys)?;
        }
        Ok(())
    }
}
