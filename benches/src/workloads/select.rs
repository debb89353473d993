//! The largest few values of each row, with `i64` positions.

use cumat::Direction::Descending;
use rayon::prelude::*;

use super::prelude::*;

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct TopK {
    pub keys: Operand,
    pub k: usize,
}

impl Workload for TopK {
    fn bytes(&self) -> usize {
        self.keys.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let ((rows, cols), k) = (self.keys.shape, self.k);
        let mut positions = Matrix::<i64>::zeros(device, (rows, k))?;
        with_number!(self.keys.element, |T| {
            let (mut src, mut values) =
                (Buffer::<T>::of(device, self.keys)?, Matrix::zeros(device, (rows, k))?);
            job!(|step| {
                let src = src.next()?;
                match step {
                    Reuse => src.top_k_into(Descending, &mut values, &mut positions)?,
                    Allocate => _ = src.top_k::<i64>(k, Descending)?,
                    Check => {
                        let (keys, positions) = (src.to_vec()?, positions.to_vec()?);
                        check_top(&keys, cols, &positions, k)?;
                        let rows = keys.chunks(cols).zip(positions.chunks(k));
                        let expected =
                            Vec::from_iter(rows.flat_map(|(row, at)| gathered(row, 1, at)));
                        check_equal(&values.to_vec()?, &expected)?;
                    }
                }
            })
        })
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Argmax {
    pub keys: Operand,
}

impl Workload for Argmax {
    fn bytes(&self) -> usize {
        self.keys.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let mut positions = Matrix::<i64>::zeros(device, (self.keys.shape.0, 1))?;
        with_number!(self.keys.element, |T| {
            let mut src = Buffer::<T>::of(device, self.keys)?;
            job!(|step| {
                let src = src.next()?;
                match step {
                    Reuse => src.argmax_into(&mut positions)?,
                    Allocate => _ = src.argmax::<i64>()?,
                    Check => check_top(&src.to_vec()?, src.ncols(), &positions.to_vec()?, 1)?,
                }
            })
        })
    }
}

/// Each row's positions must be in order, with no other key before the last of them.
fn check_top<T: Scalar>(keys: &[T], cols: usize, positions: &[i64], k: usize) -> Result<()> {
    ensure!(positions.iter().all(|at| (0..cols as i64).contains(at)), "a position is out of range");
    let is_top = |row: &[T], positions: &[i64]| {
        let precedes = |a: i64, b: i64| {
            let (first, second) = (row[a as usize], row[b as usize]);
            first > second || first == second && a < b
        };
        positions.is_sorted_by(|&a, &b| precedes(a, b))
            && (0..cols as i64).filter(|&at| precedes(at, positions[k - 1])).count() == k - 1
    };
    let rows = keys.par_chunks(cols).zip(positions.par_chunks(k));
    let wrong = rows.position_any(|(row, positions)| !is_top(row, positions));
    ensure!(wrong.is_none(), "row {wrong:?} is wrong");
    Ok(())
}
