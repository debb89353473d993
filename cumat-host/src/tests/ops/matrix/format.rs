use crate::tests::support::Target;
use crate::{Device, Matrix, Result};

conformance!(
    shows_long_text,
    shows_a_small_matrix_and_the_corners_of_a_large_one);

fn shows_a_small_matrix_and_the_corners_of_a_large_one(device: &Target) -> Result<()> {
    let matrix = Matrix::from_slice(device, (10, 10), &Vec::from_iter(0..100))?;
    let small = matrix.block(..2, 8..)?.t();
    assert_eq!(small.to_string(), "[[ 8, 18],\n [ 9, 19]]");
    let fields = format!("shape: (2, 2), order: ColMajor, device: {device}");
    assert_eq!(
        format!("{small:?}"),
        format!("Matrix {{ {fields}, elements: [[8, 18], [9, 19]] }}")
    );

    let large = matrix.to_string();
    let lines = Vec::from_iter(large.lines());
    assert_eq!(lines[0], "[[  0,   1,   2,   3, ...,   6,   7,   8,   9],");
    assert_eq!(lines[4], " ...,");
    assert_eq!(lines[8..], [" [ 90,  91,  92,  93, ...,  96,  97,  98,  99]]"]);
    assert_eq!(matrix.rows(..0)?.to_string(), "[]");
    assert_eq!(matrix.block(..2, ..0)?.to_string(), "[[],\n []]");
    Ok(())
}

fn shows_long_text(device: &Target) -> Result<()> {
    let half = Matrix::from_slice(device, (1, 2), &[0.5f32, 10.0])?;
    let text = format!("{half:.65535}");
    assert!(text.starts_with("[[ 0.5000") && text.len() == 2 * 65_538 + 6);
    Ok(())
}

#[test]
fn shows_an_element_that_is_larger_than_the_stack() -> Result<()> {
    let text = format!("{:?}", Matrix::<[u64; 2 << 20]>::zeros(&Device::cpu(), (1, 1))?);
    assert!(text.ends_with("0, 0]]] }") && text.len() > 6 << 20);
    Ok(())
}
