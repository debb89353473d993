use std::fmt::Debug;

use fastrand::Rng;

use super::{Sources, ids, padded, picked, unpadded};
use crate::tests::ops::bags::{lenient_bags, random_bags, ranges};
use crate::tests::support::*;
use crate::{Bags, Indices, Lenient, Matrix, Pod, Result};

conformance!(
    any_bags_in_every_layout,
    the_forms_that_wait_trim,
    no_bags_no_rows_and_no_width,
    bad_arguments_leave_the_destinations_alone,
);

graph_tests!(a_minibatch_is_replayed_with_other_bags);

fn rows_of<T: Pod + Debug>(src: &Placed<T>, from: &Sources, fill: T) -> Vec<T> {
    let (values, cols) = (src.initial(), src.layout.shape().1);
    let item = |row: Option<usize>, col| row.map_or(fill, |row| values[row * cols + col]);
    from.iter().flat_map(|&row| (0..cols).map(move |col| item(row, col))).collect()
}

fn any_bags_in_every_layout(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        let most = if device.is_cuda() { 100_000 } else { 700 };
        let (len, room, cols) =
            (random_len(rng, most), rng.usize(..most), [1, 1, 3][rng.usize(..3)]);
        let ((offsets, bags), width) = (random_bags(device, rng, len)?, rng.usize(..4));
        let (src, cut) = (Placed::<T>::random(device, rng, (len, cols))?, ranges(&offsets, len));
        let fill = if rng.u8(..4) == 0 { T::zeroed() } else { random_values(rng, 1)[0] };

        let mut dst = Placed::random(device, rng, (bags.len() * width, cols))?;
        src.view().lenient().pad_bags_into(&bags, fill, &mut dst.view_mut())?;
        dst.assert_holds(&rows_of(&src, &padded(&cut, width), fill), "pad");

        let dense = Placed::<T>::random(device, rng, (bags.len() * width, cols))?;
        let mut dst = Placed::random(device, rng, (room, cols))?;
        dense.view().lenient().unpad_bags_into(&bags, fill, &mut dst.view_mut())?;
        dst.assert_holds(&rows_of(&dense, &unpadded(&offsets, width, room), fill), "unpad");

        let picks =
            Vec::from_iter((0..random_len(rng, most)).map(|_| rng.i64(-1..=bags.len() as i64)));
        let (list, mut new) = (Matrix::from_slice(device, (picks.len(), 1), &picks)?, Bags::uniform(device, picks.len(), 0)?);
        src.view().gather_bags_into(
            &bags,
            &Lenient::new(&list)?,
            fill,
            &mut dst.view_mut().lenient(),
            &mut new,
        )?;
        let (from, new_offsets) = picked(&cut, &picks, room);
        dst.assert_holds(&rows_of(&src, &from, fill), "gather");
        assert_same(&new.offsets().to_vec()?, &new_offsets, "gather");

        let shape = if rng.bool() { (1, room) } else { (room, 1) };
        let mut dst = Placed::<i32>::random(device, rng, shape)?;
        bags.bag_ids_into(&mut dst.view_mut())?;
        let expected = ids(&offsets, room).into_iter().map(|id| id.map_or(-1, |id| id as i32));
        dst.assert_holds(&Vec::from_iter(expected), "ids");
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    (0..8).try_for_each(|_| run::<u64>(device, rng).and_then(|()| run::<[u8; 3]>(device, rng)))
}

gpu_test! {
    fn one_huge_bag_among_millions_of_empty_ones() {
        let (device, count, len) = (&Target::cuda()?, 5_000_000, 3_000_000);
        let mut lengths = vec![0; count];
        (lengths[1], lengths[count / 2], lengths[count - 2]) = (1, len - 3, 2);
        let bags = Bags::from_lengths(&Matrix::from_slice(device, (1, count), &lengths)?)?;
        let expected = Vec::from_iter((0..count).flat_map(|id| std::iter::repeat_n(id, lengths[id])));
        let ids = bags.bag_ids::<usize>()?;
        assert_same(&ids.to_vec()?, &expected, "ids");
        let (gathered, _) = ids.t().gather_bags(&bags, &Vec::from_iter((0..count).rev()))?;
        assert_same(&gathered.to_vec()?, &Vec::from_iter(expected.into_iter().rev()), "gather");
        Ok(())
    }
}

fn the_forms_that_wait_trim(device: &Target) -> Result<()> {
    // The first position is in no bag, and the last bag runs past the values.
    let bags = lenient_bags(device, &[1, 3, 3, 6])?;
    let values = Matrix::from_slice(device, (1, 5), &[10, 11, 12, 13, 14])?;
    assert_eq!(bags.bag_ids::<u32>()?.to_vec()?, [u32::MAX, 0, 0, 2, 2, 2]);
    let (gathered, new) =
        values.t().gather_bags(&bags, &Indices::from_slice(device, &[2, 1, 0, 2])?)?;
    assert_eq!((gathered.shape(), gathered.to_vec()?), ((6, 1), vec![13, 14, 11, 12, 13, 14]));
    assert_eq!(new.offsets().to_vec()?, [0, 2, 2, 4, 6]);
    let dense = values.t().pad_bags(&bags, 2, -1)?;
    assert_eq!(dense.to_vec()?, [11, 12, -1, -1, 13, 14]);
    assert_eq!(dense.view().lenient().unpad_bags(&bags, -2)?.to_vec()?, [-2, 11, 12, 13, 14, -2]);
    Ok(())
}

fn no_bags_no_rows_and_no_width(device: &Target) -> Result<()> {
    let (none, pairs) = (Bags::uniform(device, 0, 5)?, Bags::uniform(device, 2, 2)?);
    let empty = Matrix::<i32>::zeros(device, (0, 1))?;
    assert_eq!(none.bag_ids::<i64>()?.shape(), (1, 0));
    assert_eq!(empty.pad_bags(&none, 9, 1)?.shape(), (0, 1));
    assert_eq!(empty.view().lenient().unpad_bags(&pairs, 7)?.to_vec()?, [7; 4]);
    let (gathered, new) = empty.gather_bags(&none, &[0; 0])?;
    assert!(gathered.is_empty() && new.is_empty());

    let (mut dst, mut new) = (Matrix::zeros(device, (2, 1))?, Bags::uniform(device, 2, 0)?);
    let list = Matrix::from_slice(device, (1, 2), &[0, -1])?;
    empty.gather_bags_into(&none, &Lenient::new(&list)?, 7, &mut dst, &mut new)?;
    assert_eq!((dst.to_vec()?, new.offsets().to_vec()?), (vec![7, 7], vec![0; 3]));
    empty.unpad_bags_into(&none, 8, &mut dst)?;
    assert_eq!(dst.to_vec()?, [8, 8]);

    // Rows with no columns take no memory, however many they are.
    let long = Bags::uniform(device, 2, 1 << 61)?;
    let rows = Matrix::<i32>::zeros(device, (1 << 62, 0))?;
    assert_eq!(rows.gather_bags(&long, &[1])?.0.shape(), (1 << 61, 0));
    assert_eq!(rows.gather_bags(&long, &[1; 9])?.1.offsets().to_vec()?[9], i64::MAX);
    Ok(())
}

fn bad_arguments_leave_the_destinations_alone(device: &Target) -> Result<()> {
    let (bags, mut new) = (Bags::uniform(device, 2, 2)?, Bags::uniform(device, 1, 5)?);
    let values = Matrix::<i32>::zeros(device, (4, 1))?;
    let mut dst = Placed::<i32>::random(device, &mut Rng::with_seed(2), (2, 3))?;
    let mut gather = |values: crate::View<i32>, pick: i32| {
        values.gather_bags_into(&bags, &[pick], 1, &mut dst.view_mut(), &mut new)
    };
    assert_error(gather(values.view(), 2), &["gather_bags_into", "index 2", "2 bags"]);
    assert_error(gather(values.t(), 0), &["got 1 rows", "needs 4", "`values.t()`"]);
    assert_error(gather(values.view(), 0), &["2 x 3", "1 columns", "as a column"]);
    let column = &mut dst.view_mut().rows_mut(..1)?.t_mut();
    assert_error(values.pad_bags_into(&bags, 1, column), &["pad_bags_into", "3 rows", "2 bags"]);
    assert_error(values.rows(..3)?.unpad_bags_into(&bags, 1, column), &["3 rows", "reshape"]);
    assert_error(values.pad_bags(&bags, usize::MAX, 1), &["pad_bags", "smaller width"]);
    assert_error(
        bags.bag_ids_into(&mut dst.view_mut()),
        &["bag_ids_into", "one row or one column"],
    );
    dst.assert_untouched();
    assert_eq!(new.offsets().to_vec()?, [0, 5]);
    Ok(())
}

/// The same graph meets even bags, one long bag, and more rows than it has room for.
fn a_minibatch_is_replayed_with_other_bags(device: &Target) -> Result<()> {
    let (count, len, room) = (300, 600, 700);
    let edges = Matrix::from_slice(device, (len, 1), &Vec::from_iter(0..len as i64))?;
    let (mut degrees, mut picks) =
        (Matrix::zeros(device, (1, count))?, Matrix::zeros(device, (1, count))?);
    let (mut nodes, mut batch) =
        (Bags::uniform(device, count, 0)?, Bags::uniform(device, count, 0)?);
    let (mut neighbours, mut sums) =
        (Matrix::zeros(device, (room, 1))?, Matrix::zeros(device, (count, 1))?);
    let (graph, ()) = OwnersGraph::capture(device, device.stream(), || {
        nodes.set_lengths(&degrees.view().lenient())?;
        let room = &mut neighbours.view_mut().lenient();
        edges.gather_bags_into(&nodes, &Lenient::new(&picks)?, -1, room, &mut batch)?;
        edges.gather_rows_pooled_into(
            &Lenient::new(&neighbours)?,
            &batch,
            crate::Pool::sum(),
            &mut sums,
        )
    })?;
    for (long, stride) in [(2, 1), (500, 1), (500, 0), (0, 7)] {
        let lengths = Vec::from_iter((0..count).map(|node| if node == 0 { long } else { 2 }));
        let chosen = Vec::from_iter((0..count as i64).map(|node| node * stride));
        degrees.copy_from_slice(&lengths)?;
        picks.copy_from_slice(&chosen)?;
        graph.replay();
        let (from, offsets) = picked(&ranges(&super::sums_of(&lengths), len), &chosen, room);
        let sum = |bag: std::ops::Range<usize>| from[bag].iter().flatten().sum::<usize>() as i64;
        assert_same(
            &sums.to_vec()?,
            &Vec::from_iter(ranges(&offsets, room).into_iter().map(sum)),
            long,
        );
    }
    Ok(())
}
