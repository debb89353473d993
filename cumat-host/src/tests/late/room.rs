//! Destinations that are too small.

use super::{assert_late, long, row};
use crate::tests::support::*;
use crate::{Bags, Gradient, Matrix, Result, ViewMut};

late_tests!(too_little_room_is_an_error_unless_it_is_lenient, bags_need_room_for_each_position);

/// Lists the numbers below `len` in a column. It returns the call's result, and where their count is.
type Lister = fn(&Target, usize, &mut ViewMut<i64>) -> Result<(Result<()>, Matrix<i64>)>;

/// Each has more input than results, so that room for those is not room for any input.
const LISTERS: [(&str, &str, Lister); 5] = [
    ("nonzero_into", "nonzero elements", |device, len, dst| {
        let mut count = row(device, &[0])?;
        let mask = row(device, &[vec![1u8; len], vec![0; 3]].concat())?;
        Ok((mask.nonzero_into(dst, &mut count), count))
    }),
    ("unique_into", "distinct values", |device, len, dst| {
        let mut count = row(device, &[0])?;
        Ok((with_repeats(device, len)?.unique_into(dst, &mut count, None, None), count))
    }),
    ("sum_by_key_into", "distinct indices", |device, len, dst| {
        let (keys, mut count) = (with_repeats(device, len)?, row(device, &[0])?);
        let terms = Matrix::<f32>::zeros(device, (keys.len(), 2))?;
        let mut sums = Matrix::<f32>::zeros(device, (dst.len(), 2))?;
        Ok((
            Gradient::of_gather(&terms).sum_by_key_into(&keys, 2 * len, dst, &mut sums, &mut count),
            count,
        ))
    }),
    ("gather_bags_into", "rows in the picked bags", |device, len, dst| {
        let (values, bags) = (numbers(device, len)?, Bags::from_slice(device, &[0, 2, len])?);
        let mut picked = Bags::uniform(device, 2, 0)?;
        let result = values.t().gather_bags_into(&bags, &[0, 1], -1, dst, &mut picked);
        Ok((result, picked.offsets().col(2)?.to_matrix()?))
    }),
    ("dispatch_rows_into", "rows to dispatch", |device, len, dst| {
        let (tokens, mut groups) = (numbers(device, len + 1)?, Bags::uniform(device, 1, 0)?);
        let experts = row(device, &[vec![0i64; len], vec![-1]].concat())?;
        let (order, inverse) = (&mut experts.to_matrix()?, &mut experts.t().to_matrix()?);
        let result = tokens.t().dispatch_rows_into(&experts.t(), dst, order, inverse, &mut groups);
        Ok((result, groups.offsets().col(1)?.to_matrix()?))
    }),
];

fn numbers(device: &Target, len: usize) -> Result<Matrix<i64>> {
    row(device, &Vec::from_iter(0..len as i64))
}

fn with_repeats(device: &Target, len: usize) -> Result<Matrix<i64>> {
    row(device, &Vec::from_iter((0..len as i64).rev().chain([0, 1, 0])))
}

fn too_little_room_is_an_error_unless_it_is_lenient(device: &Target) -> Result<()> {
    let (rng, long) = (&mut fastrand::Rng::with_seed(1), long(device));
    for (name, what, list) in LISTERS {
        for (len, room) in [(9, 4), (9, 0), (9, 8), (9, 9), (long, long - 1)] {
            let (mut dst, fitting) =
                (Placed::random(device, rng, (room, 1))?, Vec::from_iter(0..room as i64));
            let (result, count) = list(device, len, &mut dst.view_mut())?;
            if room < len {
                assert_late(
                    device,
                    result,
                    &format!("{name}: there are {len} {what}, but room for {room};"),
                );
                assert_eq!(count.to_vec()?, [len as i64], "{name}");
                let (result, count) = list(device, len, &mut dst.view_mut().lenient())?;
                assert_eq!((result, count.to_vec()?), (Ok(()), vec![len as i64]), "{name}");
            } else {
                result?;
            }
            dst.assert_holds(&fitting, name);
        }
    }
    Ok(())
}

fn bags_need_room_for_each_position(device: &Target) -> Result<()> {
    let (lengths, padded) = (row(device, &[2, 3])?, row(device, &[1, 2, 0, 3, 4, 5])?);
    let (known, bags) = (Bags::from_slice(device, &[0, 2, 5])?, Bags::from_lengths(&lengths)?);
    let lenient = Bags::from_lengths(&lengths.view().lenient())?;
    for room in [4, 0] {
        let mut dst = Matrix::<i32>::zeros(device, (room, 1))?;
        let message =
            |name| format!("{name}: there are 5 positions in the bags, but room for {room};");
        assert_late(device, bags.bag_ids_into(&mut dst), &message("Bags::bag_ids_into"));
        assert_late(
            device,
            padded.t().unpad_bags_into(&bags, 0, &mut dst),
            &message("unpad_bags_into"),
        );
        assert_error(known.bag_ids_into(&mut dst), &[&message("Bags::bag_ids_into")]);
        lenient.bag_ids_into(&mut dst)?;
        assert_eq!(dst.to_vec()?, [0, 0, 1, 1][..room]);
        padded.t().unpad_bags_into(&bags, 0, &mut dst.view_mut().lenient())?;
        assert_eq!(dst.to_vec()?, [1, 2, 3, 4][..room]);
    }
    device.synchronize()
}
