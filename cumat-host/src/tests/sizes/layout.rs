use crate::{Layout, Order};

/// Small numbers, and numbers near every power of two.
fn size(rng: &mut fastrand::Rng) -> usize {
    let base = if rng.bool() { 0 } else { usize::MAX >> rng.u32(..usize::BITS) };
    base.wrapping_add(rng.usize(..4))
}

#[test]
fn accepts_exactly_the_layouts_that_fit_in_wide_arithmetic() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200_000 {
        let [offset, rows, cols, leading_dim] = [(); 4].map(|()| size(&mut rng));
        let end = match rows.min(cols) {
            0 => offset as u128,
            _ => offset as u128 + leading_dim as u128 * (rows as u128 - 1) + cols as u128,
        };
        let expected = usize::try_from(end).ok().filter(|_| leading_dim >= cols);
        for layout in [
            Layout::new(Order::RowMajor, offset, (rows, cols), leading_dim),
            Layout::new(Order::ColMajor, offset, (cols, rows), leading_dim),
        ] {
            assert_eq!(layout.as_ref().ok().map(Layout::end), expected);
            let Ok(layout) = layout else { continue };
            let [a, b, c, d] = [(); 4].map(|()| size(&mut rng));
            if let Ok(block) = layout.block("block", a..b, c..d) {
                assert!(layout.offset() <= block.offset() && block.end() <= layout.end());
            }
        }
    }
}
