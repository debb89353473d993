use super::*;

#[test]
fn scratch_memory_follows_the_indices_and_not_the_table() {
    let bytes = |len: u32, rows: u64| {
        let keys = Index { address: 256, stride: 8, limit: rows, width: 8 };
        let grouping = Grouping::new(&Tuning::GPU, keys, len);
        let [src, dst] = [len.into(), rows].map(|rows| Region::dense(256, (rows, 128), 4));
        let sum = Sum { items: SumType::F32, method: Method::Add(0), src, weights: None, dst };
        grouping.scratch_bytes() + sum.scratch_bytes(&Tuning::GPU, &grouping.groups(0))
    };
    for len in [1 << 16, 1 << 20, 1 << 31] {
        assert_eq!(bytes(len, 1), bytes(len, 1 << 40));
        assert!(bytes(len, 1) < (31 + 512 / 60) * u64::from(len));
    }
}
