//! Both searches, against known points.

use cumat_device::raw::search::{bisect, by_team};

use crate::support::{in_block, thread};

#[test]
fn a_thread_finds_every_point_and_never_tests_the_first() {
    for len in 1..70u32 {
        for last in 5..5 + len {
            let wanted = [last, 5, 4 + len];
            let found = bisect(5, len, |search, position| {
                assert!((6..5 + len).contains(&position));
                position <= wanted[search]
            });
            assert_eq!(found, wanted);
        }
    }
}

#[test]
fn each_team_finds_its_own_point() {
    fn check<const LANES: u32>() {
        for len in [0, 1, 16, 17, 32, 33, 34, 1088, 1089, 5000] {
            let list = Vec::from_iter((0..len).map(|position| position / 3));
            let number = |thread: usize| thread / LANES as usize * LANES as usize * len / 700;
            // SAFETY: every warp is whole, and has the same list.
            let found = in_block(256, 0, || unsafe {
                by_team::<LANES>(len as u64, |position| list[position as usize] < number(thread()))
            });
            let expected =
                (0..256).map(|thread| list.partition_point(|&it| it < number(thread)) as u64);
            assert_eq!(found, Vec::from_iter(expected), "{LANES} lanes, {len} entries");
        }
    }
    check::<1>();
    check::<16>();
    check::<32>();
}
