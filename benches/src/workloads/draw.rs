//! Tokens from rows of logits.

use cumat::{Random, bf16};
use rayon::prelude::*;

use super::prelude::*;

/// How far rounding may move a running probability, or the edge of top-p.
const ROUNDING: f64 = 1e-5;

/// A token from each row, with the built-in generator.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Draw {
    pub logits: Operand,
    pub temperature: f32,
    pub top_k: Option<usize>,
    pub top_p: f32,
}

impl Workload for Draw {
    fn bytes(&self) -> usize {
        self.logits.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let work @ Self { logits: Operand { shape: (rows, cols), .. }, .. } = *self;
        let options = work.options();
        let mut state = Matrix::from_slice(device, (1, 2), &[1, 0])?;
        let mut tokens = Matrix::<i64>::zeros(device, (rows, 1))?;
        with_one_of!([Bf16 = bf16, F32 = f32], work.logits.element, |T| {
            let mut src = Buffer::<T>::of(device, work.logits)?;
            job!(|step| {
                let src = src.next()?;
                match step {
                    Reuse => src.draw_into(options, Random::philox(&mut state), &mut tokens)?,
                    Allocate => _ = src.draw::<i64>(options, Random::philox(&mut state))?,
                    Check => {
                        // The numbers that the next call will get.
                        let mut uniforms = Matrix::<f64>::zeros(src.stream(), (rows, 1))?;
                        uniforms.fill_uniform(&mut state.to_matrix()?)?;
                        src.draw_into(options, Random::philox(&mut state), &mut tokens)?;
                        let logits = Vec::from_iter(src.to_vec()?.into_iter().map(T::widen));
                        let draws = uniforms.to_vec()?.into_par_iter().zip(tokens.to_vec()?);
                        let is_wrong =
                            |(row, (uniform, token))| !work.is_drawn(row, uniform, token as usize);
                        let wrong = logits.par_chunks(cols).zip(draws).position_any(is_wrong);
                        ensure!(wrong.is_none(), "row {wrong:?} is wrong");
                    }
                }
            })
        })
    }
}

impl Draw {
    pub fn options<'a>(self) -> cumat::Draw<'a> {
        let options = cumat::Draw::new().temperature(self.temperature).top_p(self.top_p);
        options.top_k(self.top_k.unwrap_or(usize::MAX))
    }

    /// Whether `uniform` picks this token from one of the nuclei that rounding allows.
    pub fn is_drawn(self, logits: &[f64], uniform: f64, token: usize) -> bool {
        let mut order = Vec::from_iter(0..logits.len());
        order.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).expect("no logit is NaN"));
        order.truncate(self.top_k.unwrap_or(usize::MAX));
        let weight =
            |it: usize| ((logits[it] - logits[order[0]]) / f64::from(self.temperature)).exp();
        let goal = f64::from(self.top_p) * order.iter().map(|&it| weight(it)).sum::<f64>();
        let (mut total, mut before, mut own) = (0.0, 0.0, 0.0);
        for &kept in &order {
            total += weight(kept);
            before += if kept < token { weight(kept) } else { 0.0 };
            own += if kept == token { weight(kept) } else { 0.0 };
            let interval = before / total - ROUNDING..(before + own) / total + ROUNDING;
            if total >= goal * (1.0 - ROUNDING) && own > 0.0 && interval.contains(&uniform) {
                return true;
            }
            if total >= goal * (1.0 + ROUNDING) {
                break;
            }
        }
        false
    }
}
