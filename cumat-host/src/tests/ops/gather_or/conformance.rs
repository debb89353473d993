use std::fmt::Debug;

use fastrand::Rng;

use crate::tests::support::*;
use crate::{Lenient, Matrix, Pod, Result};

conformance!(missing_rows_get_the_value_in_every_layout, the_value_keeps_its_bits);

fn missing_rows_get_the_value_in_every_layout(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for turn in 0..6 {
            let (shape @ (len, cols), rows) = (random_shape(rng, 2000), rng.usize(..5));
            let table = Placed::<T>::random(device, rng, (rows, cols))?;
            let picks = Vec::from_iter((0..len).map(|_| rng.i64(-1..=rows as i64)));
            let indices = Matrix::from_slice(device, (len, 1), &picks)?;
            let mut fill = random_values::<T>(rng, 1)[0];
            if turn % 3 == 0 {
                // An item of any size then needs no upload.
                bytemuck::bytes_of_mut(&mut fill).fill(0xa5);
            }
            let mut dst = Placed::random(device, rng, shape)?;
            table.view().gather_rows_or_into(&Lenient::new(&indices)?, fill, &mut dst.view_mut())?;

            let (values, missing) = (table.initial(), vec![fill; cols]);
            let row = |&pick: &i64| values.chunks(cols).nth(pick as usize).unwrap_or(&missing);
            dst.assert_holds(&Vec::from_iter(picks.iter().map(row)).concat(), table.layout);
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    for_each_size!(run(device, rng))
}

fn the_value_keeps_its_bits(device: &Target) -> Result<()> {
    let table = Matrix::from_slice(device, (1, 1), &[1.0])?;
    let picks = Matrix::from_slice(device, (1, 2), &[0, 1])?;
    for fill in [0.0, -0.0, f32::from_bits(0xffc0_1234)] {
        let rows = table.gather_rows_or(&Lenient::new(&picks)?, fill)?;
        assert_same(&rows.to_vec()?, &[1.0, fill], fill);
    }
    Ok(())
}
