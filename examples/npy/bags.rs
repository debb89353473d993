//! Files of offsets, which cut an array's first axis into bags.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cumat::{Bags, Device};
use npyz::TypeChar::{Int, Uint};

use crate::common::array::Array;
use crate::types::{INT64, converted};

/// Reads the bags that cut up the first axis of `list`. The offsets include the final one.
pub fn load(device: &Device, path: &Path, list: &Array) -> Result<Bags> {
    let (offsets, name) = (Array::load(path)?, path.display());
    let element = offsets.element;
    ensure!(matches!(element.kind, Int | Uint), "{name} holds {element}, but must hold integers");
    ensure!(offsets.dims.len() == 1, "{offsets}, but must be 1-D");
    let Some(&len) = list.dims.first() else { bail!("{list}, but needs an axis to cut into bags") };

    let bad_offsets = || format!("{name} does not hold the offsets of bags");
    let offsets =
        converted(&Device::cpu(), offsets, INT64).with_context(bad_offsets)?.values::<i64>();
    let bags = Bags::from_slice(device, &offsets).with_context(bad_offsets)?;
    let end = offsets[bags.len()];
    ensure!(
        end as usize == len,
        "{name} ends with {end}, but {list}; the last offset must be {len}"
    );
    Ok(bags)
}
