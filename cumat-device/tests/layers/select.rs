//! Teams of lanes, and sorting and selecting within a block.

use cumat_device::raw::block::{BlockReduce, BlockSelect, sort_distinct};
use cumat_device::raw::intrinsics::sync_threads;
use cumat_device::raw::shared::SharedLayout;
use cumat_device::raw::warp::Team;

use crate::support::{in_block, thread, values};

#[test]
fn each_team_reduces_sums_and_votes_among_its_members() {
    let values = Vec::from_iter(values(32).iter().map(|&value| value as u32 % 100));
    for lanes in [1, 4, 32] {
        let results = in_block(32, 0, || {
            let (team, value) = (Team::new(lanes as u32), values[thread()]);
            // SAFETY: every lane makes every call.
            unsafe { (team.min(value), team.sums(value), team.first(value == team.min(value))) }
        });
        for (lane, result) in results.into_iter().enumerate() {
            let team = &values[lane / lanes * lanes..][..lanes];
            let (first, &least) = team.iter().enumerate().min_by_key(|it| it.1).unwrap();
            let sums = (team[..lane % lanes].iter().sum(), team.iter().sum());
            assert_eq!(result, (least, sums, first as u32));
        }
    }
}

#[test]
fn a_block_finds_its_least_value_and_the_sum_before_each_thread() {
    for threads in [32, 128] {
        let (values, mut layout) = (values(threads), SharedLayout::new());
        let (wide, narrow) = (BlockReduce::new(&mut layout), BlockReduce::new(&mut layout));
        // SAFETY: every thread makes both calls.
        let results = in_block(threads, layout.bytes(), || unsafe {
            (wide.min(values[thread()]), narrow.sum_before(thread() as u32))
        });
        for (thread, result) in (0..).zip(results) {
            assert_eq!(result, (*values.iter().min().unwrap(), (0..thread).sum()));
        }
    }
}

#[test]
fn lists_of_any_length_are_sorted() {
    for len in [0, 1, 31, 32, 33, 100, 128] {
        let (mut values, mut layout) = (values(len), SharedLayout::new());
        let items = layout.slice::<u64>(len);
        // SAFETY: one thread writes the items, before a barrier, and every thread makes the calls.
        let results = in_block(32, layout.bytes(), || unsafe {
            if thread() == 0 {
                (0..).zip(&values).for_each(|(index, &value)| items.store(index, value));
            }
            sync_threads();
            sort_distinct(items, len);
            Vec::from_iter((0..len).map(|index| items.load(index)))
        });
        values.sort();
        assert_eq!(results[31], values);
    }
}

#[test]
fn a_selection_takes_the_least_items_that_count_and_the_first_of_equal_ones() {
    for (k, capacity, mask) in [(1, 1, 3), (20, 20, u64::MAX), (20, 30, 0), (70, 75, 1 << 63 | 1)] {
        let (values, mut layout) = (values(500), SharedLayout::new());
        let item = |index: u32| (values[index as usize] & mask, !index.is_multiple_of(3));
        let select = BlockSelect::new(&mut layout, 64, capacity);
        // SAFETY: every thread makes the calls, and more than `k` items count.
        let results = in_block(64, layout.bytes(), || unsafe {
            let selected = select.select::<2>(k, 500, u64::MAX, item);
            select.sort(selected);
            (Vec::from_iter((0..selected.len).map(|rank| select.get(rank))), selected.bound)
        });
        let mut expected =
            Vec::from_iter((0..500).filter(|&it| item(it).1).map(|it| (item(it).0, it)));
        expected.sort();
        let (found, bound) = &results[63];
        assert!(
            (k..=capacity).contains(&(found.len() as u32)) && found.last().unwrap().0 <= *bound
        );
        assert_eq!(found, &expected[..found.len()]);
    }
}
