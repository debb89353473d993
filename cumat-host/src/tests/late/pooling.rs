//! Pooled rows depend neither on padding nor on what the host knows of the bags.

use fastrand::Rng;

use super::row;
use crate::tests::support::*;
use crate::{Bags, Gradient, Matrix, Pool, Result};

conformance!(a_mean_and_its_gradient_leave_padding_out, known_and_unknown_bags_give_the_same_bits);

fn a_mean_and_its_gradient_leave_padding_out(device: &Target) -> Result<()> {
    let (table, tokens) = (row(device, &[2.0f32, 4.0])?, row(device, &[0, 1, -1, -1])?);
    let (tokens, bags) = (tokens.view().lenient(), Bags::uniform(device, 1, 4)?);
    let mean = table.t().gather_rows_pooled(&tokens, &bags, Pool::mean())?;
    assert_eq!(mean.to_vec()?, [3.0]);
    let (gradient, mut sums) =
        (Gradient::of_pooled(&mean, &bags, Pool::mean()), Matrix::<f32>::zeros(device, (2, 1))?);
    sums.add_gradient(&tokens, gradient, 1.0)?;
    assert_eq!(sums.to_vec()?, [1.5; 2]);
    assert_eq!(gradient.sum_by_key::<i32, f32>(&tokens, 2)?.sums.to_vec()?, [1.5; 2]);
    Ok(())
}

fn known_and_unknown_bags_give_the_same_bits(device: &Target) -> Result<()> {
    let compare = |known: Bags, terms: &[f32]| {
        let (terms, order) =
            (row(device, terms)?, Matrix::<i32>::arange(device, 0..terms.len() as i32)?);
        let unknown = Bags::from_offsets(&known.offsets())?;
        let sums = |bags| terms.t().gather_rows_pooled(&order, bags, Pool::sum())?.to_vec();
        assert_same(&sums(&unknown)?, &sums(&known)?, known.offsets().to_vec()?);
        Result::<()>::Ok(())
    };
    compare(
        Bags::uniform(device, 10, 100)?,
        &Vec::from_iter((0..1000).map(|i| 1.0 / (i % 100 + 1) as f32)),
    )?;

    // Around the lengths at which a bag first has several spans.
    let rng = &mut Rng::with_seed(1);
    for (longest, count) in
        [(7, 300), (32, 40), (64, 150), (127, 70), (128, 70), (8191, 3), (8193, 3)]
    {
        let mut offsets = vec![0, longest];
        for bag in 1..count {
            offsets
                .push(offsets[bag] + longest - rng.usize(..if bag % 4 == 0 { longest } else { 3 }));
        }
        let terms = Vec::from_iter((0..offsets[count]).map(|_| rng.f32()));
        compare(Bags::from_slice(device, &offsets)?, &terms)?;
    }
    Ok(())
}
