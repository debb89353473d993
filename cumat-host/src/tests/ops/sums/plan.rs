use cumat_kernels::index::Index;

use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::Card;
use crate::ops::segment::{Finish, GroupSum, plan};
use crate::tests::support::launches::launches;

#[test]
fn scratch_memory_follows_the_indices_and_not_the_table() {
    let bytes = |len: u32, rows: u64| {
        let keys = Index { address: 256, stride: 8, limit: rows, width: 8 };
        let [src, dst] = [len.into(), rows].map(|rows| Region::dense(256, (rows, 128), 4));
        let sum =
            GroupSum { items: ElementType::F32, finish: Finish::Add(0), src, weights: None, dst };
        let (_, scratch) = launches(&Card::H100, |steps| {
            let groups = plan::group_by(steps, keys, len);
            plan::sum(steps, &sum, &groups);
        });
        scratch
    };
    for len in [1 << 16, 1 << 20, 1 << 31] {
        assert!(bytes(len, 1).max(bytes(len, 1 << 40)) < (31 + 512 / 60) * u64::from(len));
    }
}
