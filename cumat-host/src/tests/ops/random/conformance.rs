use std::fmt::Debug;

use cumat_device::Philox;
use fastrand::Rng;

use super::uniform;
use crate::tests::support::*;
use crate::{Draw, Matrix, Random, Result, Uniform};

conformance!(
    the_bits_never_change,
    a_stored_state_goes_on_with_the_same_numbers,
    any_layout_gets_the_documented_numbers,
    bad_states_are_refused,
);

/// The known answers that come with Random123, the library of the generator's authors.
#[test]
fn philox_gives_its_published_vectors() {
    let philox = |counter: [u32; 4], key: [u32; 2]| {
        let [block, step] = bytemuck::cast(counter);
        Philox::new(bytemuck::cast(key), step).bits(block)
    };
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

/// Version 0.1.0 gives these values, and so does a separate implementation of the documented algorithm.
fn a_stored_state_goes_on_with_the_same_numbers(device: &Target) -> Result<()> {
    let stored = [0x0123_4567_89ab_cdef, 0x1_ffff_ffff, 42, 1000];
    let advanced = [stored[0], 0x2_0000_0002, 42, 1003];
    // The first row is the same with one state for all rows, and with one for each.
    for (states, second_singles, second_double, second_token) in [
        (1, [0x9f4e33, 0xe86a01, 0xc11e1a], 0xecfc760944a74, 402),
        (2, [0xf681cc, 0xd5beac, 0x1822ba], 0x199385b7e906d0, 278),
    ] {
        let mut state = Matrix::<u64>::from_slice(device, (states, 2), &stored[..2 * states])?;
        let mut singles = Matrix::<f32>::zeros(device, (2, 3))?;
        singles.fill_uniform(&mut state)?;
        let bits = singles.to_vec()?.into_iter().map(|it| (it * 2f32.powi(24)) as u32);
        assert_eq!(Vec::from_iter(bits), [[0xb99706, 0x21d71f, 0x894a15], second_singles].concat());

        let mut doubles = Matrix::<f64>::zeros(device, (2, 1))?;
        doubles.fill_uniform(&mut state)?;
        let bits = doubles.to_vec()?.into_iter().map(|it| (it * 2f64.powi(53)) as u64);
        assert_eq!(Vec::from_iter(bits), [0xbec8d1c68d8bf, second_double]);

        let equal_logits = Matrix::<f32>::zeros(device, (2, 1000))?;
        let tokens = equal_logits.draw::<i64>(Draw::new(), Random::philox(&mut state))?;
        assert_eq!(tokens.to_vec()?, [369, second_token]);
        assert_eq!(state.to_vec()?, advanced[..2 * states]);
    }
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
