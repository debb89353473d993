//! The operations that order, select and group, by name. Each gives `None` for another name.

use anyhow::Result;
use cumat::Direction::{Ascending, Descending};
use cumat::{Bags, MaskElement, Sortable};

use crate::handle::Handle;

/// Those whose first operand is bags, or a matrix of `i64`s.
pub fn on_integers(name: &str, operands: &mut [&mut Handle]) -> Result<Option<Handle>> {
    Ok(Some(match (name, operands) {
        ("unique_into", [keys, values, count, inverse, counts]) => {
            let (values, count) = (&mut values.view_mut()?, &mut count.view_mut::<i64>()?);
            let (inverse, counts) = (Some(inverse.view_mut()?), Some(counts.view_mut()?));
            keys.view::<i64>()?.unique_into(values, count, inverse, counts).map(Handle::new)?
        }
        ("bincount_into", [keys, counts]) => {
            keys.view::<i64>()?.bincount_into(&mut counts.view_mut::<i64>()?).map(Handle::new)?
        }
        ("fill_arange", [dst]) => dst.view_mut::<i64>()?.fill_arange(0).map(Handle::new)?,
        ("group_by_into", [keys, order, inverse, bags]) => {
            let (order, inverse) = (&mut order.view_mut::<i64>()?, &mut inverse.view_mut()?);
            keys.view::<i64>()?.group_by_into(order, inverse, bags.get_mut()?).map(Handle::new)?
        }
        ("bags_from_lengths", [lengths]) => {
            Handle::new(Bags::from_lengths(&lengths.view::<i64>()?)?)
        }
        ("offsets", [bags]) => Handle::owned(bags.get::<Bags>()?.offsets().to_matrix()?),
        ("bag_ids", [bags]) => Handle::owned(bags.get::<Bags>()?.bag_ids::<i64>()?),
        _ => return Ok(None),
    }))
}

/// Those whose first operand is a matrix of `T`s. `width` is for padding.
pub fn on_floats<T: Sortable + MaskElement>(
    name: &str,
    first: &Handle,
    rest: &mut [&mut Handle],
    width: usize,
) -> Result<Option<Handle>> {
    let matrix = first.view::<T>()?;
    Ok(Some(match (name, rest) {
        ("sort", []) => Handle::owned(matrix.sort(Ascending)?),
        ("argsort_into", [values, positions]) => {
            let (values, positions) = (&mut values.view_mut()?, &mut positions.view_mut::<i64>()?);
            matrix.argsort_into(Descending, values, positions).map(Handle::new)?
        }
        ("top_k_into", [values, positions]) => {
            let (values, positions) = (&mut values.view_mut()?, &mut positions.view_mut::<i64>()?);
            matrix.top_k_into(Descending, values, positions).map(Handle::new)?
        }
        ("argmax", []) => Handle::owned(matrix.argmax::<i64>()?),
        ("nonzero", []) => Handle::owned(matrix.nonzero::<i64>()?),
        ("take_along_rows", [at]) => Handle::owned(matrix.take_along_rows(&at.view::<i64>()?)?),
        ("dispatch_rows_into", [experts, rows, order, inverse, bags]) => {
            let (experts, rows) = (experts.view::<i64>()?.lenient(), &mut rows.view_mut()?);
            let (order, inverse) = (&mut order.view_mut()?, &mut inverse.view_mut()?);
            matrix
                .dispatch_rows_into(&experts, rows, order, inverse, bags.get_mut::<Bags>()?)
                .map(Handle::new)?
        }
        ("pad_bags", [bags]) => {
            Handle::owned(matrix.lenient().pad_bags(bags.get()?, width, T::zeroed())?)
        }
        ("unpad_bags", [bags]) => Handle::owned(matrix.unpad_bags(bags.get()?, T::zeroed())?),
        ("gather_bags", [bags, at]) => {
            Handle::owned(matrix.gather_bags(bags.get()?, &at.view::<i64>()?)?.0)
        }
        _ => return Ok(None),
    }))
}
