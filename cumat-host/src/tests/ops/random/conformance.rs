use std::fmt::Debug;

use cumat_kernels::random::philox;
use fastrand::Rng;

use super::uniform;
use crate::tests::support::*;
use crate::{Matrix, Result, Uniform};

conformance!(the_bits_never_change, any_layout_gets_the_documented_numbers, bad_states_are_refused);

/// The known answers that come with Random123, the library of the generator's authors.
#[test]
fn philox_gives_its_published_vectors() {
    assert_eq!(philox([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
    assert_eq!(philox([!0; 4], [!0; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
    let pi = ([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]);
    assert_eq!(philox(pi.0, pi.1), [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]);
}

fn the_bits_never_change(device: &Target) -> Result<()> {
    let mut singles = Matrix::<f32>::zeros(device, (2, 2))?;
    singles.fill_uniform(&mut Matrix::zeros(device, (1, 2))?)?;
    let bits = singles.to_vec()?.into_iter().map(|it| (it * 2f32.powi(24)) as u32);
    assert_eq!(Vec::from_iter(bits), [0x6627e8, 0xe169c5, 0xbc57ac, 0x9b00db]);

    let mut doubles = Matrix::<f64>::zeros(device, (2, 1))?;
    doubles.fill_uniform(&mut Matrix::zeros(device, (1, 2))?)?;
    let bits = doubles.to_vec()?.into_iter().map(|it| (it * 2f64.powi(53)) as u64);
    assert_eq!(Vec::from_iter(bits), [0xe169c58d_6627e8d5 >> 11, 0x9b00dbd8_bc57ac4c >> 11]);
    Ok(())
}

fn any_layout_gets_the_documented_numbers(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..20 {
        fills::<f32>(device, rng, 3000)?;
        fills::<f64>(device, rng, 3000)?;
    }
    // Several of the CPU's tasks.
    let len = if device.emulator.is_some() { 3000 } else { 400_000 };
    (0..8).try_for_each(|_| fills::<f32>(device, rng, len))
}

fn fills<U: Uniform + Debug + Into<f64>>(device: &Target, rng: &mut Rng, len: usize) -> Result<()> {
    let shape @ (rows, cols) = random_shape(rng, len);
    let states = (if rng.bool() { 1 } else { rows }, 2);
    let mut words = random_values::<u64>(rng, 2 * states.0);
    // The step carries into its high word, and wraps.
    words[1] = [u32::MAX.into(), u64::MAX][rng.usize(..2)];
    let order = random_order(rng);
    let mut states = Placed::with_values(device, rng, order, states, Some(&words))?;
    let mut dst = Placed::<U>::random(device, rng, shape)?;
    for call in 0..2 {
        dst.view_mut().fill_uniform(&mut states.view_mut())?;
        let found = Vec::from_iter(dst.read(call).into_iter().map(U::into));
        let at = |i: usize| uniform(&words, size_of::<U>(), cols, (i / cols, i % cols));
        assert_same(&found, &Vec::from_iter((0..rows * cols).map(at)), (dst.layout, call));
        words.iter_mut().skip(1).step_by(2).for_each(|step| *step = step.wrapping_add(1));
        states.assert_holds(&words, call);
    }
    Ok(())
}

fn bad_states_are_refused(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    let mut dst = Placed::<f32>::random(device, rng, (3, 2))?;
    for (rows, cols) in [(2, 2), (1, 1), (2, 1), (3, 3), (0, 2)] {
        let mut states = Placed::random(device, rng, (rows, cols))?;
        let result = dst.view_mut().fill_uniform(&mut states.view_mut());
        assert_error(result, &["fill_uniform", &format!("{rows} x {cols}"), "[seed, step]", "3 rows"]);
        states.assert_untouched();
    }
    dst.assert_untouched();
    Ok(())
}
