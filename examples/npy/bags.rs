//! Files of offsets, which cut an axis of an array into bags.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cumat::{Bags, Device, Over, Scan};
use npyz::TypeChar::{Int, Uint};

use crate::axes::Fold;
use crate::common::array::Array;
use crate::types::{INT64, converted};

#[derive(clap::Args)]
pub struct AlongOrWithin {
    /// The axis to work along. A negative one counts from the last. The default is the last, or with --bags the first.
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    axis: Option<isize>,
    /// Work within each bag of that axis. The file holds their offsets, from 0 to its length.
    #[arg(long, value_name = "OFFSETS")]
    bags: Option<PathBuf>,
}

/// An array's lines, whole or in bags.
pub struct Lines {
    pub fold: Fold,
    bags: Option<Bags>,
}

impl Lines {
    pub fn new(device: &Device, array: &Array, options: &AlongOrWithin) -> Result<Self> {
        let Some(path) = &options.bags else {
            return Ok(Self { fold: Fold::new(array, options.axis.unwrap_or(-1))?, bags: None });
        };
        let fold = Fold::cols(array, options.axis.unwrap_or(0))?;
        Ok(Self { bags: Some(load(device, path, array, fold.shape().0)?), fold })
    }

    pub fn over(&self) -> Over<'_> {
        self.bags.as_ref().map_or(self.fold.along.into(), Over::from)
    }

    pub fn scan(&self, is_exclusive: bool, is_reversed: bool) -> Over<'_, Scan> {
        let scan = Scan::from(self.fold.along);
        let scan = if is_exclusive { scan.exclusive() } else { scan };
        let scan = if is_reversed { scan.reverse() } else { scan };
        self.bags.as_ref().map_or(scan.into(), |bags| scan.within(bags))
    }

    /// The dimensions that a reduction leaves in place of the axis.
    pub fn reduced_dims(&self) -> Vec<usize> {
        Vec::from_iter(self.bags.as_ref().map(Bags::len))
    }
}

/// Reads the bags that cut up `len` items of `list`. The offsets include the final one.
pub fn load(device: &Device, path: &Path, list: &Array, len: usize) -> Result<Bags> {
    let (offsets, name) = (Array::load(path)?, path.display());
    let element = offsets.element;
    ensure!(matches!(element.kind, Int | Uint), "{name} holds {element}, but must hold integers");
    ensure!(offsets.dims.len() == 1, "{offsets}, but must be 1-D");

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
