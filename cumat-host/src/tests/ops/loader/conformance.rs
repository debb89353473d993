use std::collections::HashSet;
use std::fmt::Debug;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::tests::support::Target;
use crate::{
    Device, Emulation, HostMatrix, Loader, LoaderOptions, Matrix, PageableTable, Pod, Result,
};
use fastrand::Rng;

use crate::tests::support::{assert_error, assert_same, random_values};

conformance!(
    every_row_reaches_one_rank,
    the_last_batch_is_empty_only_for_lack_of_rows,
    no_shuffle_keeps_the_order_of_the_table,
    tables_of_every_kind_share_one_shuffle,
    the_order_never_changes,
    every_epoch_has_every_row_once,
    resuming_gives_the_remaining_batches,
    ranks_can_get_equal_shares,
    reused_buffers_wait_for_queued_work,
    held_batches_outlive_the_loader,
    matrices_may_be_replaced,
    fetches_ahead_to_its_depth,
    stopping_in_mid_epoch,
    every_rayon_worker_may_wait_for_a_batch,
    empty_tables,
    bad_input,
);

/// Each row holds its own number.
fn numbers(rows: usize) -> Result<PageableTable<usize>> {
    PageableTable::new((rows, 1), (0..rows).collect::<Vec<_>>())
}

/// The epoch, number and rows of each batch, which the device must have delivered.
fn batches(
    device: &Target,
    rows: usize,
    options: LoaderOptions,
) -> Result<Vec<(u64, usize, Vec<usize>)>> {
    let mut batches = Vec::new();
    for batch in Loader::new(device, numbers(rows)?, options)? {
        let batch = batch?;
        assert_eq!(batch.matrices().to_vec()?, batch.indices());
        batches.push((batch.epoch(), batch.number(), batch.indices().to_vec()));
    }
    Ok(batches)
}

fn tables_of_every_kind_share_one_shuffle(device: &Target) -> Result<()> {
    fn check<T: Pod + Debug>(found: &Matrix<T>, table: &[T], rows: &[usize]) -> Result<()> {
        let cols = found.ncols();
        let expected: Vec<_> =
            rows.iter().flat_map(|row| &table[row * cols..][..cols]).copied().collect();
        assert_same(&found.to_vec()?, &expected, rows);
        assert_eq!(found.stream(), found.device().stream());
        Ok(())
    }
    let (rng, rows) = (&mut Rng::with_seed(1), 150);
    let frames = random_values::<f32>(rng, rows * 429);
    let pixels = random_values::<u8>(rng, rows * 7);
    let labels = random_values::<i64>(rng, rows);
    let file = random_values::<u8>(rng, 5 + rows * 6);
    let tables = (
        PageableTable::new((rows, 429), frames.clone())?,
        Arc::new(HostMatrix::from_vec(device, (rows, 7), pixels.clone())?),
        Matrix::from_slice(device, (1, rows), &labels)?.into_transposed(),
        PageableTable::<[u8; 3]>::from_bytes((rows, 2), file.clone(), 5)?,
    );
    let mut delivered = 0;
    for batch in Loader::new(device, tables, LoaderOptions::new(64).epochs(3))? {
        let batch = batch?;
        let (found, rows) = (batch.matrices(), batch.indices());
        check(&found.0, &frames, rows)?;
        check(&found.1, &pixels, rows)?;
        check(&found.2, &labels, rows)?;
        check(&found.3, bytemuck::cast_slice(&file[5..]), rows)?;
        delivered += rows.len();
    }
    assert_eq!(delivered, 3 * rows);
    Ok(())
}

/// The values come from a separate implementation of the documented algorithm.
fn the_order_never_changes(device: &Target) -> Result<()> {
    let expected =
        [(0, 0, vec![3, 9, 4, 1, 6, 2, 7, 5, 8, 0]), (1, 0, vec![2, 9, 3, 8, 7, 5, 4, 1, 0, 6])];
    assert_eq!(batches(device, 10, LoaderOptions::new(10).epochs(2))?, expected);

    let first = |rows, seed, epoch| {
        let table = PageableTable::<u8>::new((rows, 0), [])?;
        let options = LoaderOptions::new(4).seed(seed).epochs(u64::MAX).resume_at(epoch, 0);
        Loader::new(device, table, options)?.next().unwrap().map(|batch| batch.indices().to_vec())
    };
    assert_eq!(first(81_920, 42, 3)?, [27_034, 50_427, 59_702, 78_793]);
    let expected = [1_495_267_113, 2_481_189_421, 2_492_304_684, 1_453_772_510];
    assert_eq!(first(5_000_000_000, u64::MAX, 1)?, expected);
    Ok(())
}

fn every_epoch_has_every_row_once(device: &Target) -> Result<()> {
    for (rows, size) in [(1, 1), (3, usize::MAX), (256, 64), (257, 64), (20_000, 9000)] {
        let options = LoaderOptions::new(size).seed(5).epochs(2);
        let mut all = batches(device, rows, options.clone())?;
        assert_eq!(all.len(), 2 * rows.div_ceil(size));
        for (epoch, batches) in all.chunks(rows.div_ceil(size)).enumerate() {
            assert!(batches.iter().enumerate().all(|(i, it)| (it.0, it.1) == (epoch as u64, i)));
            let mut seen: Vec<_> = batches.iter().flat_map(|it| it.2.clone()).collect();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..rows));
        }
        all.retain(|it| it.2.len() == size);
        assert_eq!(batches(device, rows, options.drop_last(true).prefetch(1))?, all);
    }
    Ok(())
}

fn resuming_gives_the_remaining_batches(device: &Target) -> Result<()> {
    let options = LoaderOptions::new(4).seed(9).epochs(3).shard(1, 2);
    let all = batches(device, 21, options.clone())?;
    for (done, &(epoch, number, _)) in all.iter().enumerate() {
        let rest = batches(device, 21, options.clone().resume_at(epoch, number + 1))?;
        assert_eq!(rest, all[done + 1..]);
    }
    Ok(())
}

fn ranks_can_get_equal_shares(device: &Target) -> Result<()> {
    for (rows, world_size) in [(24, 3), (25, 3), (29, 3), (2, 3)] {
        let order = batches(device, rows, LoaderOptions::new(rows))?.remove(0).2;
        for rank in 0..world_size {
            let dealt = order.chunks_exact(world_size).map(|round| round[rank]).collect::<Vec<_>>();
            let options = LoaderOptions::new(4).every_row(false).shard(rank, world_size);
            let found = batches(device, rows, options)?;
            assert!(found.iter().map(|it| &it.2[..]).eq(dealt.chunks(4)));
        }
    }
    Ok(())
}

fn reused_buffers_wait_for_queued_work(device: &Target) -> Result<()> {
    let table = HostMatrix::from_vec(device, (100, 1), (0..100).collect::<Vec<usize>>())?;
    let mut copies = Vec::new();
    for batch in Loader::new(device, table, LoaderOptions::new(7).epochs(2))? {
        let mut batch = batch?;
        // Drives the loader's stream on, so that it would overtake the earlier copies if it could.
        batch.matrices().wait()?;
        copies.push((batch.matrices().to_matrix()?, batch.indices().to_vec()));
        batch.matrices_mut().fill(0)?;
    }
    for (copy, rows) in copies {
        assert_eq!(copy.to_vec()?, rows);
    }
    Ok(())
}

fn held_batches_outlive_the_loader(device: &Target) -> Result<()> {
    let loader = Loader::new(device, (numbers(100)?,), LoaderOptions::new(3).prefetch(1))?;
    assert_eq!(loader.batches_per_epoch(), 34);
    let held = loader.collect::<Result<Vec<_>>>()?;
    assert_eq!(held.iter().flat_map(|batch| batch.indices()).collect::<HashSet<_>>().len(), 100);
    for batch in held {
        assert_eq!(batch.matrices().0.to_vec()?, batch.indices());
    }
    Ok(())
}

fn matrices_may_be_replaced(device: &Target) -> Result<()> {
    let other = Device::emulated(Emulation::new());
    for batch in Loader::new(device, numbers(40)?, LoaderOptions::new(4))? {
        let mut batch = batch?;
        assert_eq!(&batch.matrices().device(), &device.device);
        assert_eq!(batch.matrices().to_vec()?, batch.indices());
        *batch.matrices_mut() = match batch.number() % 2 {
            0 => Matrix::zeros(&other, (4, 1))?,
            _ => Matrix::zeros(device, (1, 4))?,
        };
    }
    Ok(())
}

fn fetches_ahead_to_its_depth(device: &Target) -> Result<()> {
    struct Watched(mpsc::Sender<()>);

    impl AsRef<[u8]> for Watched {
        fn as_ref(&self) -> &[u8] {
            self.0.send(()).unwrap();
            &[0; 100]
        }
    }

    let (sender, reads) = mpsc::channel();
    let table = PageableTable::new((100, 1), Watched(sender))?;
    reads.try_iter().for_each(drop);
    let expect_reads = |count| {
        (0..count).for_each(|_| reads.recv_timeout(Duration::from_secs(60)).unwrap());
        assert!(reads.recv_timeout(Duration::from_millis(50)).is_err());
    };
    let mut loader = Loader::new(device, table, LoaderOptions::new(1).prefetch(3))?;
    expect_reads(3);
    loader.next().unwrap()?;
    expect_reads(1);
    Ok(())
}

fn stopping_in_mid_epoch(device: &Target) -> Result<()> {
    let values: Arc<[usize]> = (0..100).collect();
    let locked = Arc::new(HostMatrix::from_vec(device, (100, 1), values.to_vec())?);
    let start = || {
        let tables = (PageableTable::new((100, 1), values.clone())?, locked.clone());
        Loader::new(device, tables, LoaderOptions::new(8).epochs(u64::MAX))
    };
    for taken in 0..4 {
        let held = start()?.take(taken).collect::<Result<Vec<_>>>()?;
        assert_eq!((Arc::strong_count(&values), Arc::strong_count(&locked)), (1, 1));
        for batch in held {
            assert_eq!(batch.matrices().1.to_vec()?, batch.indices());
        }
    }
    let mut loader = start()?;
    let batch = loader.next().unwrap()?;
    std::mem::forget(loader);
    drop((values, locked));
    assert_eq!(batch.matrices().1.to_vec()?, batch.indices());
    device.synchronize()
}

fn every_rayon_worker_may_wait_for_a_batch(device: &Target) -> Result<()> {
    const ROWS: usize = 1 << 14;
    let all_busy = std::sync::Barrier::new(rayon::current_num_threads());
    let first_len = || {
        all_busy.wait();
        let mut loader = Loader::new(device, numbers(ROWS)?, LoaderOptions::new(ROWS))?;
        loader.next().unwrap().map(|batch| batch.indices().len())
    };
    assert!(rayon::broadcast(|_| first_len()).into_iter().all(|len| len == Ok(ROWS)));
    Ok(())
}

fn empty_tables(device: &Target) -> Result<()> {
    let endless = LoaderOptions::new(4).epochs(u64::MAX);
    assert_eq!(batches(device, 0, endless.clone())?, []);
    assert_eq!(batches(device, 3, endless.drop_last(true))?, []);
    assert_eq!(batches(device, 3, LoaderOptions::new(4).epochs(0))?, []);
    Ok(())
}

fn bad_input(device: &Target) -> Result<()> {
    let (options, table) = (|| LoaderOptions::new(4), numbers(10)?);
    let start = |options| Loader::new(device, table.clone(), options);
    assert_error(start(LoaderOptions::new(0)), &["Loader::new", "batch size is 0"]);
    assert_error(start(options().prefetch(0)), &["depth is 0", "1..=1024"]);
    assert_error(start(options().prefetch(usize::MAX)), &["1..=1024"]);
    assert_error(start(options().shard(2, 2)), &["rank is 2", "world size, 2"]);
    assert_error(start(options().shard(0, 0)), &["world size, 0"]);
    assert_error(start(options().resume_at(0, 4)), &["batch 4", "epoch of 3"]);

    let uneven = Loader::new(device, (table, numbers(9)?), options());
    assert_error(uneven, &["9 rows in table 1", "needs 10"]);
    let elsewhere = Matrix::<u8>::zeros(&Device::emulated(Emulation::new()), (10, 1))?;
    assert_error(Loader::new(device, elsewhere, options()), &["Loader::new", "one device"]);

    assert_error(PageableTable::new((2, 2), vec![0u8; 3]), &["3 values", "2 x 2"]);
    let bytes: &[u8] = bytemuck::cast_slice(&[0u32; 4]);
    let from_bytes = |shape, offset| PageableTable::<u32>::from_bytes(shape, bytes, offset);
    assert_eq!(from_bytes((3, 1), 4)?.as_slice(), [0; 3]);
    assert_error(from_bytes((2, 2), 4), &["needs 20 bytes", "got 16"]);
    assert_error(from_bytes((1, 1), usize::MAX), &["got 16"]);
    assert_error(from_bytes((1, 1), 1), &["offset 1", "4 divides"]);
    Ok(())
}

/// The rows in each batch of each of four ranks.
fn of_four_ranks(device: &Target, rows: usize, options: LoaderOptions) -> Result<Vec<Vec<Vec<usize>>>> {
    let of_rank = |rank| batches(device, rows, options.clone().shard(rank, 4));
    (0..4).map(|rank| Ok(Vec::from_iter(of_rank(rank)?.into_iter().map(|it| it.2)))).collect()
}

fn every_row_reaches_one_rank(device: &Target) -> Result<()> {
    let options = || LoaderOptions::new(120);
    let mut seen = of_four_ranks(device, 1001, options())?.concat().concat();
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..1001));
    for (options, kept) in [(options().every_row(false), 1000), (options().drop_last(true), 960)] {
        assert_eq!(of_four_ranks(device, 1001, options)?.concat().concat().len(), kept);
    }
    let both = options().every_row(true).drop_last(true);
    assert_error(batches(device, 5, both), &["every_row", "drop_last"]);
    Ok(())
}

fn the_last_batch_is_empty_only_for_lack_of_rows(device: &Target) -> Result<()> {
    let sizes = |rows, size| -> Result<Vec<Vec<usize>>> {
        let ranks = of_four_ranks(device, rows, LoaderOptions::new(size))?;
        Ok(ranks.iter().map(|rank| rank.iter().map(Vec::len).collect()).collect())
    };
    assert_eq!(sizes(401, 100)?, [[100, 1], [99, 1], [99, 1], [99, 1]]);
    assert_eq!(sizes(3, 2)?, [[1], [1], [1], [0]]);
    assert_eq!(sizes(6, 1)?, [[1, 1], [1, 1], [1, 0], [1, 0]]);
    Ok(())
}

fn no_shuffle_keeps_the_order_of_the_table(device: &Target) -> Result<()> {
    let found = batches(device, 5, LoaderOptions::new(3).shuffle(false).epochs(2).seed(7))?;
    assert_eq!(Vec::from_iter(found.into_iter().flat_map(|it| it.2)), [0, 1, 2, 3, 4].repeat(2));
    Ok(())
}
