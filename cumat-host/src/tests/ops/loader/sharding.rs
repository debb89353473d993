//! How rows are dealt to ranks and cut into batches, at every small size. No device has a say in that.

use crate::{Device, Loader, LoaderOptions, PageableTable, Result};

/// Rows, ranks and the batch size.
fn sizes() -> impl Iterator<Item = (usize, usize, usize)> {
    let with_rows = |rows| (1..=4).flat_map(move |ranks| (1..=4).map(move |size| (rows, ranks, size)));
    (0..=19).flat_map(with_rows).chain([(401, 4, 100), (1001, 4, 125), (1001, 4, 100), (9, 2, usize::MAX)])
}

fn batches(rows: usize, options: LoaderOptions) -> Result<Vec<Vec<usize>>> {
    let loader = Loader::new(&Device::cpu(), PageableTable::<u8>::new((rows, 0), [])?, options)?;
    loader.map(|batch| Ok(batch?.indices().to_vec())).collect()
}

/// The shuffles of two epochs, which `the_order_never_changes` pins.
fn shuffles(rows: usize) -> Result<[Vec<usize>; 2]> {
    let mut epochs = batches(rows, LoaderOptions::new(usize::MAX).seed(5).epochs(2))?.into_iter();
    Ok([(); 2].map(|()| epochs.next().unwrap_or_default()))
}

#[test]
fn ranks_get_every_row_in_as_many_batches_and_none_is_needlessly_empty() -> Result<()> {
    for case @ (rows, ranks, size) in sizes() {
        let ([order, _], count) = (shuffles(rows)?, rows.div_ceil(ranks).div_ceil(size));
        for rank in 0..ranks {
            let found = batches(rows, LoaderOptions::new(size).seed(5).shard(rank, ranks))?;
            let dealt = Vec::from_iter(order.iter().copied().skip(rank).step_by(ranks));
            assert_eq!((found.len(), found.concat()), (count, dealt), "{case:?}");
            let allowed = usize::from(rows >= count * ranks)..=size;
            assert!(found.iter().all(|batch| allowed.contains(&batch.len())), "{case:?}");
        }
    }
    Ok(())
}

/// The batches of one rank and epoch in version 0.1.0, where `every_row` was off by default.
fn batches_of_0_1(
    order: &[usize],
    (rank, ranks, size): (usize, usize, usize),
    every_row: bool,
    drop_last: bool,
) -> Vec<Vec<usize>> {
    let dealt = if every_row { order } else { &order[..order.len() / ranks * ranks] };
    let share = Vec::from_iter(dealt.iter().copied().skip(rank).step_by(ranks));
    let mut batches = Vec::from_iter(share.chunks(size).map(Vec::from));
    let longest = dealt.len().div_ceil(ranks);
    batches.resize(if drop_last { longest / size } else { longest.div_ceil(size) }, Vec::new());
    batches
}

#[test]
fn a_checkpoint_of_version_0_1_misses_no_row() -> Result<()> {
    let settings =
        [(None, false), (None, true), (Some(false), false), (Some(false), true), (Some(true), false)];
    for (rows, ranks, size) in sizes() {
        let orders = shuffles(rows)?;
        for (rank, (every_row, drop_last)) in (0..ranks).flat_map(|rank| settings.map(|it| (rank, it))) {
            let options = LoaderOptions::new(size).seed(5).epochs(2).shard(rank, ranks).drop_last(drop_last);
            let options = every_row.into_iter().fold(options, LoaderOptions::every_row);
            let [first, second] = orders.each_ref().map(|order| {
                batches_of_0_1(order, (rank, ranks, size), every_row == Some(true), drop_last)
            });
            for number in 0..=first.len() {
                let options = options.clone().resume_at(0, number);
                let (found, context) = (batches(rows, options.clone())?, (rows, options));
                if drop_last || every_row == Some(false) || rows % ranks == 0 {
                    assert_eq!(found, [&first[number..], &second].concat(), "{context:?}");
                    continue;
                }
                // All that was still due comes, and at most one more row.
                let per_epoch = rows.div_ceil(ranks).div_ceil(size);
                let (rest, next) = found.split_at(per_epoch - number);
                for (found, due) in [(rest, &first[number..]), (next, &second)] {
                    let (found, due) = (found.concat(), due.concat());
                    assert!(found.starts_with(&due) || found.ends_with(&due), "{context:?}");
                    assert!(found.len() <= due.len() + 1, "{context:?}");
                }
            }
        }
    }
    Ok(())
}
