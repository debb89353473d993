//! Each position's bag.

use super::{Mapping, cpu, end_of, plan};
use crate::base::Result;
use crate::indices::{Bags, IntegerIndex, check_fits};
use crate::matrix::{AsViewMut, Matrix, output};
use crate::runtime::{Call, Output};

impl Bags {
    /// One row with the number of the bag that each position is in, up to the last offset. It waits to
    /// learn that offset, unless [the host knows it](Self#checks).
    ///
    /// A gather by these repeats row `i` as often as bag `i` is long.
    ///
    /// ```
    /// # use cumat::{Bags, Device};
    /// let bags = Bags::from_slice(&Device::cuda_or_cpu()?, &[0, 2, 2, 5])?;
    /// assert_eq!(bags.bag_ids::<i32>()?.to_vec()?, [0, 0, 2, 2, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `I` cannot number the bags, or the result does not fit in memory.
    #[doc(alias("repeat_interleave", "repeat", "segment_ids"))]
    pub fn bag_ids<I: IntegerIndex>(&self) -> Result<Matrix<I>> {
        const OPERATION: &str = "Bags::bag_ids";
        check_fits::<I>(OPERATION, self.len().saturating_sub(1))?;
        let (home, shape) = (self.offsets(), (1, end_of(OPERATION, self)?));
        // SAFETY: every position gets a number.
        unsafe {
            Matrix::build(OPERATION, home.stream(), shape, &mut |dst| {
                ids(OPERATION, self, dst.lenient())
            })
        }
    }

    /// Like [`bag_ids`](Self::bag_ids), into a row or a column with room for them, with no wait. A position
    /// that is in no bag gets -1.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut ids = Matrix::<i64>::zeros(&device, (1, 6))?;
    /// Bags::uniform(&device, 2, 2)?.bag_ids_into(&mut ids)?;
    /// assert_eq!(ids.to_vec()?, [0, 0, 1, 1, -1, -1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `I` cannot number the bags, `dst` is not one row or one column, or devices differ. If the
    /// bags end past `dst`, unless it or they are [lenient](crate::ViewMut::lenient); that can be a
    /// [late error](crate::Error#late-errors).
    pub fn bag_ids_into<I: IntegerIndex>(&self, dst: &mut impl AsViewMut<I>) -> Result<()> {
        const OPERATION: &str = "Bags::bag_ids_into";
        check_fits::<I>(OPERATION, self.len().saturating_sub(1))?;
        ids(OPERATION, self, output(dst))
    }
}

/// The items of `dst` are integers.
fn ids(operation: &'static str, bags: &Bags, dst: Output) -> Result<()> {
    let row = dst.into_row(operation, "the destination")?;
    let (mut call, dst) = Call::writing(operation, row);
    let result = bags.read_into(&mut call, &row, row.ncols())?;
    let mapping = Mapping::BagIds { result };
    // SAFETY: both read the offsets, and write an integer at each position of `dst`.
    unsafe {
        call.run(
            |steps| _ = plan::positions(steps, mapping, result.bags, dst),
            || cpu::positions(mapping, dst),
        )
    }
}
