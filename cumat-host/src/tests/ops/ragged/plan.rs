use cumat_kernels::ragged::Offsets;

use crate::base::Region;
use crate::ops::sort::group_by::{self, GroupBy};
use crate::ops::bags::ragged::{self, Mapping, RaggedCopy};
use crate::tests::support::launches::{CARDS, launches};

fn row(len: u64) -> Region {
    Region::dense(256, (1, len), 8)
}

#[test]
fn a_gather_of_bags_takes_scratch_for_its_result_and_not_for_its_source() {
    let (picks, room, rows) = (100_000, 1 << 21, 1 << 31);
    let mapping = Mapping::Picked {
        result: Offsets { address: 256, bags: picks, len: room },
        source: Offsets { address: 256, bags: 100_000_000, len: rows },
        picks: crate::indices::entries_of(row(picks), 100_000_000),
        room: None,
    };
    let job = RaggedCopy { mapping, src: row(rows).t(), dst: row(room).t() };
    for card in CARDS {
        let (launches, scratch) = launches(&card, |steps| ragged::plan::copy(steps, &job, None));
        assert!(launches.len() == 3 && scratch < 4 * room + picks, "{scratch}");
    }
}

#[test]
fn a_group_by_takes_scratch_for_its_keys_and_not_for_its_groups() {
    for (card, (len, n)) in
        CARDS.into_iter().flat_map(|it| [(it, (5, 30_000_000)), (it, (1 << 24, 256))])
    {
        let job = GroupBy {
            keys: row(len),
            limit: n,
            order: row(len),
            inverse: row(len),
            offsets: row(n + 1),
        };
        let (_, scratch) = launches(&card, |steps| group_by::plan::group_by(steps, &job));
        assert!(scratch < 24 * len + (64 << 10), "{scratch}");
    }
}
