//! Bad offsets and lengths, and bags that are too long for their list or their width.

use std::fmt::Debug;

use super::{assert_late, long, row};
use crate::tests::support::*;
use crate::{
    Bags, CachedTable, Direction, Gradient, HostMatrix, IntegerIndex, Matrix, Pool, Result, op,
};

late_tests!(
    the_first_bad_offset_or_length_is_named,
    bags_may_end_before_their_list_but_not_past_it,
    nor_may_they_end_past_the_rows_that_they_reduce,
    the_first_bag_that_is_longer_than_the_width_is_named,
);

fn the_first_bad_offset_or_length_is_named(device: &Target) -> Result<()> {
    fn check<I: IntegerIndex + Debug>(
        device: &Target,
        values: &[I],
        [offset, length]: [Option<usize>; 2],
    ) -> Result<()> {
        let (matrix, len) = (row(device, values)?, values.len());
        let (mut by_offsets, mut by_lengths) =
            (Bags::uniform(device, len - 1, 0)?, Bags::uniform(device, len, 0)?);
        let check =
            |result: Result<()>, name: &str, noun: &str, position: Option<usize>| match position {
                Some(at) => assert_late(
                    device,
                    result,
                    &format!("Bags::{name}: {noun} {:?} at position {at} ", values[at]),
                ),
                None => assert_eq!(result.and_then(|()| device.synchronize()), Ok(())),
            };
        check(Bags::from_offsets(&matrix).map(drop), "from_offsets", "offset", offset);
        check(by_offsets.set_offsets(&matrix.t()), "set_offsets", "offset", offset);
        check(Bags::from_lengths(&matrix).map(drop), "from_lengths", "length", length);
        check(by_lengths.set_lengths(&matrix.t()), "set_lengths", "length", length);
        Ok(())
    }
    check(device, &[0, 5, 3, 8], [Some(2), None])?;
    check(device, &[-1], [Some(0), Some(0)])?;
    check(device, &[2, 2, i32::MIN, -4, 1], [Some(2), Some(2)])?;
    check(device, &[1, u32::MAX, 5], [Some(2), None])?;
    check(device, &[3, 1u64 << 63, u64::MAX], [Some(1), Some(1)])?;
    let len = long(device);
    let mut values = Vec::from_iter(0..len as i64);
    check(device, &values, [None; 2])?;
    values[len - 1] = -3;
    check(device, &values, [Some(len - 1); 2])?;
    (values[len / 2], values[len - 9]) = (1, i64::MIN);
    check(device, &values, [Some(len / 2), Some(len - 9)])?;

    let repaired = Bags::from_offsets(&row(device, &[0, 5, 3, 8])?.view().lenient())?;
    assert_eq!(repaired.offsets().to_vec()?, [0, 5, 5, 8]);
    Ok(())
}

/// Uses two bags on a list of zeros, as the indices or as the rows.
type User = fn(&Target, &Bags, &Matrix<i32>) -> Result<()>;

const USERS: [(&str, &str, User); 8] = [
    ("gather_rows_pooled", "indices", |device, bags, list| {
        row(device, &[1.0f32])?.gather_rows_pooled(list, bags, Pool::mean()).map(drop)
    }),
    ("CachedTable::gather_rows_pooled", "indices", |device, bags, list| {
        let mut table = CachedTable::new(HostMatrix::<f32>::zeros(device, (1, 1))?);
        table.set_hot_rows(&[0])?;
        table.gather_rows_pooled(list, bags, Pool::sum()).map(drop)
    }),
    ("add_gradient", "indices", |device, bags, list| {
        let terms = row(device, &[1.0f32, 2.0])?;
        row(device, &[0.0f32])?.add_gradient(
            list,
            Gradient::of_pooled(terms.t(), bags, Pool::sum()),
            1.0,
        )
    }),
    ("sum_by_key_into", "indices", |device, bags, list| {
        let (terms, mut sums) = (row(device, &[1.0f32, 2.0])?, row(device, &[0.0f32])?);
        let (keys, count) = (&mut row(device, &[0])?, &mut row(device, &[0])?);
        Gradient::of_pooled(terms.t(), bags, Pool::sum())
            .sum_by_key_into(list, 1, keys, &mut sums, count)
    }),
    ("gather_bags_into", "rows", |device, bags, list| {
        let (dst, picked) =
            (&mut Matrix::zeros(device, (1, 1))?, &mut Bags::uniform(device, 1, 0)?);
        list.t().gather_bags_into(bags, &[0], 0, dst, picked)
    }),
    ("pad_bags", "rows", |_, bags, list| list.t().pad_bags(bags, list.len() + 1, 0).map(drop)),
    ("sort_bags", "keys", |_, bags, list| list.sort_bags(bags, Direction::Ascending).map(drop)),
    ("top_k_bags", "keys", |_, bags, list| {
        list.top_k_bags::<i64>(bags, 1, Direction::Ascending, 0).map(drop)
    }),
];

fn bags_may_end_before_their_list_but_not_past_it(device: &Target) -> Result<()> {
    for len in [0, 5, long(device)] {
        let (list, past) = (row(device, &vec![0; len])?, row(device, &[0, 0, len + 1])?);
        let (strict, cut) =
            (Bags::from_offsets(&past)?, Bags::from_offsets(&past.view().lenient())?);
        let short = Bags::from_offsets(&row(device, &[0, 0, len / 2])?)?;
        for (name, what, user) in USERS {
            let message = format!(
                "{name}: got {len} {what} for the bags' last offset, but needs {}",
                len + 1
            );
            assert_late(device, user(device, &strict, &list), &message);
            for bags in [&short, &cut] {
                assert_eq!(
                    user(device, bags, &list).and_then(|()| device.synchronize()),
                    Ok(()),
                    "{name}"
                );
            }
        }
    }
    Ok(())
}

fn the_first_bag_that_is_longer_than_the_width_is_named(device: &Target) -> Result<()> {
    let many = long(device);
    for (count, first, width, cols) in
        [(3, 1, 4, 1), (3, 1, 0, 1), (3, 0, 4, 0), (many, many - 2, 1, 1), (many, 9, 0, 1)]
    {
        let mut lengths = vec![width.min(1); count];
        (lengths[first], lengths[count - 1]) = (7, 8);
        let bags = Bags::from_lengths(&row(device, &lengths)?)?;
        let rows = |rows| Matrix::<u8>::zeros(device, (rows, cols));
        let (mut ragged, padded) = (rows(lengths.iter().sum())?, rows(count * width)?);
        let message = |name| format!("{name}: bag {first} has 7 rows, but the width is {width};");
        assert_late(device, ragged.pad_bags(&bags, width, 1), &message("pad_bags"));
        assert_late(
            device,
            padded.unpad_bags_into(&bags, 1, &mut ragged),
            &message("unpad_bags_into"),
        );
    }

    let (values, known) = (row(device, &[1, 2, 3, 4, 5, 6, 7])?, Bags::uniform(device, 1, 7)?);
    assert_error(
        values.t().pad_bags(&known, 4, 0),
        &["pad_bags: a bag has 7 rows, but the width is 4"],
    );
    for bags in [known, Bags::from_lengths(&row(device, &[7])?)?] {
        assert_eq!(values.t().lenient().pad_bags(&bags, 4, 0)?.to_vec()?, [1, 2, 3, 4]);
        assert_eq!(values.t().pad_bags(&bags, 7, 0)?.to_vec()?, values.to_vec()?);
    }
    Ok(())
}

fn nor_may_they_end_past_the_rows_that_they_reduce(device: &Target) -> Result<()> {
    for len in [5, long(device)] {
        let src = Matrix::from_slice(device, (len, 1), &vec![1.0f32; len])?;
        let offsets = row(device, &[0, 2, len + 3])?;
        let (bags, expected) = (
            Bags::from_offsets(&offsets)?,
            format!("got {len} rows for the bags' last offset, but needs {}", len + 3),
        );
        assert_late(device, src.reduce(&bags, op::Sum).map(drop), &format!("reduce: {expected}"));
        assert_late(device, src.scan(&bags, op::Max).map(drop), &format!("scan: {expected}"));
        assert_late(device, src.softmax(&bags).map(drop), &format!("softmax: {expected}"));
        let lenient = Bags::from_offsets(&offsets.view().lenient())?;
        assert_eq!(src.reduce(&lenient, op::Sum)?.to_vec()?, [2.0, len as f32 - 2.0]);
    }
    Ok(())
}
