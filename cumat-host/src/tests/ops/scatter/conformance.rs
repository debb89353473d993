use std::fmt::Debug;

use crate::{CachedTable, HostMatrix, Layout, Lenient, Matrix, Order, Pod, Result};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(
    a_bad_index_names_its_side,
    host_rows_for_the_copy_engine,
    scatters_and_copies_between_any_layouts,
    the_last_duplicate_wins_whole,
    lists_of_any_length_and_skew_keep_their_last_duplicates,
    rows_within_a_matrix_are_read_before_any_is_written,
    misaligned_rows_keep_their_last_duplicate,
    many_small_rows_go_to_the_host_and_back,
    long_rows_go_to_the_host_and_back,
    exchanges_as_if_out_and_then_in,
    bad_rows_change_nothing,
    a_cache_serves_hits_and_misses,
    a_cache_is_never_stale,
);

/// Zeros for a source that is out of range, and nothing for such a destination.
fn reference<T: Pod>(
    dst: &mut [T],
    src: &[T],
    cols: usize,
    pairs: impl Iterator<Item = (i64, i64)>,
) {
    let zeros = vec![T::zeroed(); cols];
    for (from, to) in pairs {
        if let Some(row) = dst.chunks_mut(cols).nth(to as usize) {
            row.copy_from_slice(src.chunks(cols).nth(from as usize).unwrap_or(&zeros));
        }
    }
}

fn scatters_and_copies_between_any_layouts(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..30 {
            let (len, cols) = random_shape(rng, 5000);
            let rows = random_len(rng, 5000 / cols);
            let src = Placed::<T>::random(device, rng, (len, cols))?;
            let mut dst = Placed::random(device, rng, (rows, cols))?;
            let mut expected = dst.initial();
            if rng.bool() {
                let to: Vec<_> = (0..len).map(|_| rng.i64(0..rows as i64)).collect();
                dst.view_mut().scatter_rows(&to, &src.view())?;
                reference(&mut expected, &src.initial(), cols, (0..).zip(to));
            } else {
                let [from, to] = [len, rows]
                    .map(|rows| Vec::from_iter((0..len).map(|_| rng.i64(-1..rows as i64 + 2))));
                let lists = Matrix::from_slice(device, (2, len), &[&from[..], &to].concat())?;
                dst.view_mut().copy_rows(
                    &Lenient::new(lists.row(1)?)?,
                    &src.view(),
                    &Lenient::new(lists.row(0)?)?,
                )?;
                reference(&mut expected, &src.initial(), cols, from.into_iter().zip(to));
            }
            dst.assert_holds(&expected, src.layout);
        }
        Ok(())
    }
    for_each_size!(run(device, &mut Rng::with_seed(1)))
}

fn the_last_duplicate_wins_whole(device: &Target) -> Result<()> {
    let src = Matrix::from_slice(device, (1000, 300), &Vec::from_iter(0..300_000))?;
    let mut dst = Matrix::zeros(device, (2, 300))?;
    dst.scatter_rows(&[1; 1000], &src)?;
    assert_eq!(dst.to_vec()?, [vec![0; 300], Vec::from_iter(299_700..300_000)].concat());
    Ok(())
}

/// Short lists are searched by each block. Long ones go through a table, which is hashed if the matrix
/// is tall, and inverted if it is short.
fn lists_of_any_length_and_skew_keep_their_last_duplicates(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(7);
    let long = if device.is_cuda() { 1_100_000 } else { 17_000 };
    // Several ranges of an inverted scatter.
    let longest = if device.is_cuda() { 10_000_000 } else { 5000 };
    for (len, rows, distinct) in [
        (290, 5000, 200),
        (3000, 5000, 2000),
        (longest, longest, longest),
        (long, 100, 100),
        (long, 2 * long - 1, long),
        (long, 3 * long, long),
        (long, 9 * long, long),
        (long, 9 * long, 2),
    ] {
        let keys = Vec::from_iter((0..distinct).map(|_| rng.i64(-1..=rows as i64)));
        let to = Vec::from_iter((0..len).map(|_| keys[rng.usize(..distinct)]));
        let positions = Vec::from_iter(1..=len as u32);
        let (list, src) = (Matrix::from_slice(device, (1, len), &to)?, Matrix::from_slice(device, (len, 1), &positions)?);
        let (mut dst, mut expected) = (Matrix::zeros(device, (rows, 1))?, vec![0; rows]);
        dst.scatter_rows(&Lenient::new(&list)?, &src)?;
        reference(&mut expected, &positions, 1, (0..).zip(to));
        assert!(dst.to_vec()? == expected, "{len} of {distinct} keys into {rows} rows");
    }
    Ok(())
}

fn rows_within_a_matrix_are_read_before_any_is_written(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(8);
    for _ in 0..30 {
        let (len, cols) = random_shape(rng, 5000);
        let rows = random_len(rng, 5000 / cols);
        let mut pool = Placed::<u16>::random(device, rng, (rows, cols))?;
        let [from, to] = [(); 2].map(|()| Vec::from_iter((0..len).map(|_| rng.i64(-1..=rows as i64))));
        let lists = Matrix::from_slice(device, (2, len), &[&from[..], &to].concat())?;
        pool.view_mut().copy_rows_within(&Lenient::new(lists.row(1)?)?, &Lenient::new(lists.row(0)?)?)?;
        let mut expected = pool.initial();
        reference(&mut expected, &pool.initial(), cols, from.into_iter().zip(to));
        pool.assert_holds(&expected, pool.layout);
    }

    let mut pool = HostMatrix::from_vec(device, (3, 1), vec![1, 2, 3])?;
    assert_error(pool.copy_rows_within(&[0, 1], &[1, 3]), &["copy_rows_within", "index 3", "source"]);
    assert_error(pool.copy_rows_within(&[0, -1], &[1, 2]), &["index -1", "destination"]);
    assert_error(pool.copy_rows_within(&[0, 1], &[1]), &["1 source indices", "needs 2"]);
    pool.copy_rows_within(&[0, 1, 2], &[1, 2, 0])?;
    assert_eq!(pool.as_slice()?, [2, 3, 1]);
    Ok(())
}

/// Rows of odd length are realigned: several in a tile, or each over several tiles.
fn misaligned_rows_keep_their_last_duplicate(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for (len, cols) in [(60, 67), (6, (16_501 / size_of::<T>()) | 1)] {
            let mut place = |rows| {
                let layout =
                    Layout::new(Order::RowMajor, rng.usize(1..16), (rows, cols), cols + 2)?;
                Placed::<T>::over(device, layout, random_values(rng, layout.end() + 1), false)
            };
            let (src, mut dst) = (place(len)?, place(len / 2)?);
            let [from, to] = [len, len / 2]
                .map(|rows| Vec::from_iter((0..len).map(|_| rng.i64(-1..rows as i64 + 1))));
            let lists = Matrix::from_slice(device, (2, len), &[&from[..], &to].concat())?;
            let (sources, targets) = (Lenient::new(lists.row(0)?)?, Lenient::new(lists.row(1)?)?);
            dst.view_mut().copy_rows(&targets, &src.view(), &sources)?;
            let mut expected = dst.initial();
            reference(&mut expected, &src.initial(), cols, from.into_iter().zip(to));
            dst.assert_holds(&expected, src.layout);
        }
        Ok(())
    }
    for_each_size!(run(device, &mut Rng::with_seed(6)))
}

/// Enough rows for a sort of several passes and stages.
fn many_small_rows_go_to_the_host_and_back(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    let (rows, len) = if device.is_cuda() { (3_000_000, 5_000_000) } else { (70_000, 20_000) };
    let indices: Vec<_> = (0..len).map(|_| rng.usize(..rows)).collect();
    let mut table = HostMatrix::zeros(device, (rows, 1))?;
    table.scatter_rows(
        &indices,
        &Matrix::from_slice(device, (len, 1), &Vec::from_iter(0..len as u32))?,
    )?;
    let mut expected = vec![0; rows];
    (0..).zip(&indices).for_each(|(position, &row)| expected[row] = position);
    assert!(table.as_slice()? == expected);
    assert!(
        table
            .gather_rows(&indices)?
            .to_vec()?
            .into_iter()
            .eq(indices.iter().map(|&row| expected[row]))
    );
    Ok(())
}

/// Long enough for the copy engine, in several batches, with gaps and duplicates.
fn long_rows_go_to_the_host_and_back(device: &Target) -> Result<()> {
    let (rng, cols) = (&mut Rng::with_seed(5), 60_001);
    let mut pool = |on_host| {
        let layout = Layout::new(Order::RowMajor, 3, (40, cols), cols + 2)?;
        Placed::over(device, layout, random_values::<u8>(rng, layout.end() + 5), on_host)
    };
    let (mut host, mut near) = (pool(true)?, pool(false)?);
    let (mut host_rows, mut near_rows) = (host.initial(), near.initial());
    let [from, to] = [(); 2].map(|()| Vec::from_iter((0..40).map(|_| rng.i64(0..40))));
    let pairs = |from: &[i64], to: &[i64]| std::iter::zip(from.to_vec(), to.to_vec());
    let all = Vec::from_iter(0..40);

    assert_error(host.view_mut().copy_rows(&[0, 40], &near.view(), &[0, 1]), &["index 40"]);
    host.view_mut().scatter_rows(&to, &near.view())?;
    reference(&mut host_rows, &near_rows, cols, pairs(&all, &to));
    host.view().gather_rows_into(&from, &mut near.view_mut())?;
    reference(&mut near_rows, &host_rows, cols, pairs(&from, &all));
    host.view_mut().copy_rows(&from, &near.view(), &to)?;
    reference(&mut host_rows, &near_rows, cols, pairs(&to, &from));
    host.assert_holds(&host_rows, "host");
    near.assert_holds(&near_rows, "device");
    Ok(())
}

fn exchanges_as_if_out_and_then_in(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(3);
    for round in 0..40 {
        let cols = random_len(rng, 3000);
        let (mut ours, mut theirs) = (
            Placed::<u16>::random(device, rng, (12, cols))?,
            Placed::random(device, rng, (20, cols))?,
        );
        // Even rounds use each row once, and odd ones reuse rows freely.
        let mut pick = |rows: usize| {
            let mut picks = Vec::from_iter(
                (0..rows).map(|row| if round % 2 == 0 { row } else { rng.usize(..rows) }),
            );
            rng.shuffle(&mut picks);
            picks
        };
        let pairs: Vec<_> = pick(12).into_iter().zip(pick(20)).collect();
        let (outgoing, incoming) = pairs.split_at(rng.usize(..=12));
        let incoming: Vec<_> = incoming.iter().map(|&(ours, theirs)| (theirs, ours)).collect();
        ours.view_mut().exchange_rows(&mut theirs.view_mut(), outgoing, &incoming)?;

        let signed = |&(from, to): &(usize, usize)| (from as i64, to as i64);
        let (mut our_rows, mut their_rows) = (ours.initial(), theirs.initial());
        reference(&mut their_rows, &our_rows, cols, outgoing.iter().map(signed));
        reference(&mut our_rows, &their_rows, cols, incoming.iter().map(signed));
        ours.assert_holds(&our_rows, round);
        theirs.assert_holds(&their_rows, round);
    }
    Ok(())
}

fn bad_rows_change_nothing(device: &Target) -> Result<()> {
    let mut dst = HostMatrix::from_vec(device, (3, 1), vec![1, 2, 3])?;
    let mut src = Matrix::from_slice(device, (2, 1), &[8, 9])?;
    assert_error(dst.scatter_rows(&[0, -1], &src), &["scatter_rows", "index -1 at position 1"]);
    assert_error(dst.scatter_rows(&[0], &src), &["source is 2 x 1", "1 x 1"]);
    assert_error(dst.copy_rows(&[0, 1], &src, &[1, 2]), &["index 2", "2 rows"]);
    assert_error(dst.copy_rows(&[0, 1], &src, &[1]), &["1 source indices", "needs 2"]);
    assert_error(dst.copy_rows(&[0], &src.t(), &[0]), &["1 x 2", "1 x 1"]);
    assert_error(src.exchange_rows(&mut dst, &[(0, 0)], &[(1, 2)]), &["exchange_rows", "index 2"]);
    assert_eq!((dst.to_vec()?, src.to_vec()?), (vec![1, 2, 3], vec![8, 9]));

    let padded = Matrix::from_slice(device, (1, 2), &[0, -1])?;
    dst.scatter_rows(&Lenient::new(&padded)?, &src)?;
    assert_eq!(dst.as_slice()?, [8, 2, 3]);
    dst.rows_mut(..0)?.scatter_rows(&Lenient::new(&padded)?, &src)?;
    dst.copy_rows(&[1, 1], &src.rows(..0)?, &Lenient::new(&padded)?)?;
    assert_eq!(dst.as_slice()?, [8, 0, 3]);
    let no_rows = src.with_layout(Layout::new(Order::ColMajor, 0, (0, 9000), usize::MAX)?)?;
    assert_eq!(no_rows.gather_rows(&Lenient::new(&padded)?)?.to_vec()?, [0; 18_000]);
    Ok(())
}

fn a_cache_serves_hits_and_misses(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(4);
    for cols in [1, 7, 64, 100, 429, 2001] {
        let values = random_values::<u16>(rng, 60 * cols);
        let mut cached =
            CachedTable::new(HostMatrix::from_vec(device, (60, cols), values.clone())?);
        for hot in [0, 30, 200] {
            cached.set_hot_rows(&Vec::from_iter((0..hot).map(|_| rng.usize(..60))))?;
            let indices: Vec<_> = (0..40).map(|_| rng.i64(-1..62)).collect();
            let list = Matrix::from_slice(device, (1, 40), &indices)?;
            let mut dst = Placed::random(device, rng, (40, cols))?;
            cached.gather_rows_into(&Lenient::new(&list)?, &mut dst.view_mut())?;
            let mut expected = dst.initial();
            reference(&mut expected, &values, cols, indices.into_iter().zip(0..));
            dst.assert_holds(&expected, hot);
        }
        assert_error(cached.set_hot_rows(&[60]), &["set_hot_rows", "index 60"]);
        assert_error(cached.gather_rows(&[60]), &["index 60"]);
    }
    Ok(())
}

fn a_cache_is_never_stale(device: &Target) -> Result<()> {
    let mut cached = CachedTable::new(HostMatrix::from_vec(device, (2, 1), vec![1, 2])?);
    cached.set_hot_rows(&[1])?;
    let mut before = Matrix::zeros(&device.new_stream()?, (2, 1))?;
    cached.gather_rows_into(&[1, 0], &mut before)?;

    // A change that fails halfway, one that panics, and one that leaves too few rows.
    assert_error(
        cached.update(|table| table.fill(3).and_then(|()| table.row_mut(2)?.fill(4))),
        &["row_mut"],
    );
    assert_eq!(
        (cached.gather_rows(&[1, 0])?.to_vec()?, before.to_vec()?),
        (vec![3, 3], vec![2, 1])
    );
    let panicking = |table: &mut HostMatrix<i32>| -> Result<()> {
        table.as_mut_slice()?[1] = 5;
        std::panic::resume_unwind(Box::new(()))
    };
    assert!(
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| cached.update(panicking)))
            .is_err()
    );
    assert_eq!(cached.gather_rows(&[1])?.to_vec()?, [5]);
    let shorter = HostMatrix::from_vec(device, (1, 2), vec![6, 7])?;
    assert_error(cached.update(|table| Ok(std::mem::replace(table, shorter))), &["index 1"]);
    assert_eq!(cached.gather_rows(&[0])?.to_vec()?, [6, 7]);
    Ok(())
}

fn a_bad_index_names_its_side(device: &Target) -> Result<()> {
    let (src, mut dst) = (Matrix::<u8>::zeros(device, (2, 1))?, Matrix::zeros(device, (3, 1))?);
    assert_error(dst.copy_rows(&[2], &src, &[2]), &["copy_rows", "rows of the source"]);
    assert_error(dst.copy_rows(&[3], &src, &[0]), &["copy_rows", "rows of the destination"]);
    Ok(())
}

/// The legacy default stream takes no batch of copies.
fn host_rows_for_the_copy_engine(device: &Target) -> Result<()> {
    let (rows, cols) = (40, 56 << 10);
    let (values, reversal) =
        (random_values::<u8>(&mut Rng::with_seed(1), rows * cols), Vec::from_iter((0..rows).rev()));
    let fetched =
        HostMatrix::from_vec(device, (rows, cols), values.clone())?.gather_rows(&reversal)?;
    assert!(fetched.to_vec()?.chunks(cols).eq(values.chunks(cols).rev()));
    let mut host = HostMatrix::zeros(device, (rows, cols))?;
    host.scatter_rows(&reversal, &fetched)?;
    assert!(host.as_slice()? == values);
    Ok(())
}
