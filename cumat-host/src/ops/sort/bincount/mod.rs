//! Counting the keys of each value.

mod cpu;
mod narrow;
pub(crate) mod plan;

use bytemuck::Pod;

use crate::base::limits::MAX_BINS;
use crate::base::number::{ElementType, for_each_element};
use crate::base::{Region, Result, check_limit, ids, longest_rows};
use crate::indices::{IntegerIndex, check_fits, read_ids};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Input, Output};

/// An integer of 8, 16, 32 or 64 bits, or a `usize`. Keys of the first two widths are widened to 32 bits in
/// scratch memory, so the largest `u8` or `u16` is a key like any other, and not padding.
pub trait Countable: Pod + sealed::Key {}

mod sealed {
    pub trait Key {
        const IS_SIGNED: bool;
        /// Its type, if it is no index.
        const NARROW: Option<super::ElementType> = None;
    }
}

impl<K: IntegerIndex> Countable for K {}

impl<K: IntegerIndex> sealed::Key for K {
    const IS_SIGNED: bool = K::SIGNED;
}

for_each_element!(T in narrow {
    impl Countable for T {}

    impl sealed::Key for T {
        const IS_SIGNED: bool = !ELEMENT.is_unsigned();
        const NARROW: Option<ElementType> = Some(ELEMENT);
    }
});

impl<K: Countable, S: Storage> MatrixBase<K, S> {
    /// One row of `bins` counts: how many of this matrix's elements are 0, how many are 1, and so on.
    ///
    /// -1 is padding, and is not counted. Unlike NumPy's and PyTorch's, this never needs the largest
    /// element, and does not wait. On a GPU, many keys in tens of thousands of bins or more can take about 2.25 bytes of
    /// scratch memory each.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let experts = Matrix::from_slice(&Device::cuda_or_cpu()?, (3, 2), &[0, 3, 3, 1, 3, -1])?;
    /// assert_eq!(experts.bincount::<i64>(4)?.to_vec()?, [1, 1, 0, 3]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are 2^32 bins or more, the number of elements is too large for `I`, or the result
    /// does not fit in memory. Any other element outside `0..bins` is a [late error](crate::Error#late-errors),
    /// unless this matrix is [lenient](crate::View::lenient).
    #[doc(alias("histogram", "histc"))]
    pub fn bincount<I: IntegerIndex>(&self, bins: usize) -> Result<Matrix<I>> {
        const OPERATION: &str = "bincount";
        check_fits::<I>(OPERATION, self.len())?;
        check_limit(OPERATION, "bins", MAX_BINS, bins)?;
        let write = &mut |counts: Output| bincount::<K>(OPERATION, self.input(), counts);
        // SAFETY: every bin gets its count.
        unsafe { Matrix::build(OPERATION, self.stream(), (1, bins), write) }
    }

    /// Like [`bincount`](Self::bincount), over `counts`: a row or a column, with an element for each
    /// bin.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let mut counts = Matrix::<u32>::zeros(&device, (3, 1))?;
    /// Matrix::from_slice(&device, (1, 4), &[2, 0, 2, -1])?.bincount_into(&mut counts)?;
    /// assert_eq!(counts.to_vec()?, [1, 0, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `counts` is not one row or one column, devices differ, or as for `bincount`.
    pub fn bincount_into<I: IntegerIndex>(&self, counts: &mut impl AsViewMut<I>) -> Result<()> {
        const OPERATION: &str = "bincount_into";
        check_fits::<I>(OPERATION, self.len())?;
        bincount::<K>(OPERATION, self.input(), output(counts))
    }
}

/// Both hold integers, and a count can hold the number of keys.
fn bincount<K: Countable>(operation: &'static str, keys: Input, counts: Output) -> Result<()> {
    let counts = counts.into_row(operation, "the counts")?;
    check_limit(operation, "bins", MAX_BINS, counts.ncols())?;
    let (call, counts) = Call::writing(operation, counts);
    match K::NARROW {
        Some(key) => narrow::bincount(call, key, keys, counts),
        None => count_indices(call, (keys, K::IS_SIGNED), counts),
    }
}

fn count_indices<'a>(mut call: Call<'a>, keys: (Input<'a>, bool), counts: Region) -> Result<()> {
    let (keys, limit) = read_ids(&mut call, keys, (counts.shape().1, ids::BINS))?;
    let limit = limit as u32;
    // SAFETY: the counts are one row, with a place for each key below the limit.
    unsafe {
        call.run(
            |steps| plan::bincount(steps, keys, limit, counts),
            // Their order does not matter.
            || cpu::bincount(longest_rows(keys, keys).0, limit, counts),
        )
    }
}
