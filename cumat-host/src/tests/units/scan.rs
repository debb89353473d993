use super::*;

fn sizes() -> impl Iterator<Item = u64> + Clone {
    (0..36)
        .flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1, 3 << power])
        .skip(1)
}

#[test]
fn every_shape_fits_a_gpu_with_little_scratch() {
    let types = [
        (SumType::F16, 2, 2),
        (SumType::F16ToF32, 2, 4),
        (SumType::F32, 4, 4),
        (SumType::F64, 8, 8),
    ];
    let shapes = sizes().flat_map(|rows| sizes().map(move |cols| (rows, cols)));
    for shape in shapes.filter(|(rows, cols)| rows.saturating_mul(*cols) <= 1 << 36) {
        for (sum, src_bytes, dst_bytes) in types {
            for axis in [Scan::along_rows(), Scan::down_cols()] {
                let [src, dst] =
                    [src_bytes, dst_bytes].map(|item| Region::dense(256, shape, item));
                let (Launch { grid, .. }, scratch) = scan(&Tuning::GPU, sum, axis, src, dst);
                let context = format!("{shape:?} {sum:?} {axis:?}: {grid:?}, {scratch}");
                assert!(grid.blocks <= i32::MAX as u64, "{context}");
                assert!(
                    grid.threads <= MAX_THREADS && grid.shared_bytes <= 48 << 10,
                    "{context}"
                );
                assert!(
                    scratch <= (shape.0 * shape.1 * src_bytes / 100).max(1 << 20),
                    "{context}"
                );
            }
        }
    }
}
