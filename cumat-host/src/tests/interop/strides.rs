use crate::interop::dlpack::strides::to_layout;

#[test]
fn accepts_exactly_the_strides_that_some_layout_has() {
    let small = |range: std::ops::Range<i64>| {
        range.clone().flat_map(move |a| range.clone().map(move |b| [a, b]))
    };
    for ([rows, cols], strides) in
        small(1..4).flat_map(|shape| small(-2..6).map(move |it| (shape, it)))
    {
        let positions = |[down, across]: [i64; 2]| {
            Vec::from_iter((0..rows * cols).map(|i| i / cols * down + i % cols * across))
        };
        let exists = (cols..6).any(|lead| positions([lead, 1]) == positions(strides))
            || (rows..6).any(|lead| positions([1, lead]) == positions(strides));
        let found = to_layout("test", &[rows, cols], Some(&strides)).ok().map(|layout| {
            positions(<[usize; 2]>::from(layout.strides()).map(|stride| stride as i64))
        });
        assert_eq!(found, exists.then(|| positions(strides)), "{rows} x {cols}, {strides:?}");
    }
}
