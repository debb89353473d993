//! cumat's scans: [`cumat_device::algorithm::scan`] with its types filled in.
//!
//! A `Recipe` names a load, an operator and a store, and `scan_kernels!` makes a kernel of it for each method.
//!
//! | Kernel | Method |
//! |---|---|
//! | `scan_along_*` | Short |
//! | `scan_long_*` | Long |
//! | `scan_across_*` | Across |
//! | `scan_overlap_*` | Overlapping, which only sums have |
//! | `scan_narrow_*` | Narrow |
//! | `scan_serial_*` | Serial |
//! | `scan_bags_*` | That of [`cumat_device::algorithm::bags`] |
//!
//! A recipe costs six kernels, so all but the sums serve several types, and learn the rest from their [`Options`].

pub mod extremes;
mod operands;
pub mod products;
pub mod sample;
pub mod sums;
mod weights;
mod widening;

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
pub use cumat_device::algorithm::Ptr;
use cumat_device::algorithm::bags::{self, Offsets, lines_per_thread};
pub use cumat_device::algorithm::scan::{Method, Plan, Schedule, Sizes, Tuning};
use cumat_device::algorithm::{Load, Store, scan::Scan};
use cumat_device::operator::Operator;
pub use operands::{Operands, Options};

use crate::Kernel;
use crate::bags::BagParams;
use crate::reduce::Part;

/// Parameters of every scan kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ScanParams {
    /// What is scanned.
    pub operands: Operands,
    /// How threads share it.
    pub schedule: Schedule,
}

/// All the code of one recipe.
pub struct Kernels {
    /// In the order of [`Method`]. Only the overlapping one may be missing.
    methods: [Option<Kernel<ScanParams>>; 6],
    /// For a [`Plan`].
    pub sizes: fn() -> Sizes,
    /// Scans these lines of this length, on the CPU.
    pub along_on_host: unsafe fn(&Operands, Range<u64>, u64),
    /// Scans these positions down this many lines, on the CPU.
    pub across_on_host: unsafe fn(&Operands, Range<u64>, u64),
    /// Scans down the lines of each bag.
    pub bags: Kernel<BagParams<Operands>>,
    /// For its plan.
    pub bag_sizes: fn() -> bags::Sizes,
    /// Scans some items of some segments on the CPU. The flag says that the lines are in reverse.
    pub bags_on_host: unsafe fn(&Operands, (&Offsets, bool), Part),
}

impl Kernels {
    /// The kernel for a method.
    pub fn get(&self, method: Method) -> Option<&Kernel<ScanParams>> {
        self.methods[method as usize].as_ref()
    }
}

/// One kind of scan.
trait Recipe {
    type Value: Pod;

    fn scan(
        operands: &Operands,
    ) -> Scan<impl Load<Value = Self::Value>, impl Operator<Self::Value>, impl Store<Self::Value>>;
}

macro_rules! bodies {
    ($($method:ident)+) => {$(
        #[inline(always)]
        unsafe fn $method<R: Recipe, const N: usize>(p: Params<ScanParams>) {
            // SAFETY: the launch contract, with a plan that has chosen this method.
            unsafe { R::scan(&p.operands).$method::<N>(&p.schedule) }
        }
    )+};
}

bodies!(short long across overlapping narrow serial);

fn sizes<R: Recipe, const N: usize>() -> Sizes {
    R::scan(&Operands::zeroed()).sizes::<N>()
}

unsafe fn along_on_host<R: Recipe>(operands: &Operands, lines: Range<u64>, len: u64) {
    let scan = R::scan(operands);
    // SAFETY: the caller vouches for the lines.
    lines.for_each(|line| unsafe { scan.along_on_host(line, len) });
}

unsafe fn across_on_host<R: Recipe>(operands: &Operands, items: Range<u64>, lines: u64) {
    // SAFETY: the caller vouches for the items.
    unsafe { R::scan(operands).across_on_host(lines, items) }
}

#[inline(always)]
unsafe fn over_bags<R: Recipe, const K: usize>(p: Params<BagParams<Operands>>) {
    // SAFETY: the launch contract.
    unsafe { bags::scan::<K, _, _>(p.schedule(), R::scan(&p.operands)) }
}

const fn bag_lines<R: Recipe>() -> usize {
    lines_per_thread::<R::Value>()
}

fn bag_sizes<R: Recipe, const K: usize>() -> bags::Sizes {
    bags::Sizes::of::<1, K, _>(&R::scan(&Operands::zeroed()).load)
}

unsafe fn bags_on_host<R: Recipe>(operands: &Operands, bags: (&Offsets, bool), part: Part) {
    // SAFETY: the caller vouches for the part.
    unsafe { bags::on_host::scan(bags, part, R::scan(operands)) }
}

/// Declares a static of [`Kernels`] for each row: `NAME = Recipe, "suffix", run length, register caps;`.
///
/// The caps are for the short, long, across, narrow, serial and bags kernels, and then for the overlapping one if there
/// is to be one. Each is one that the kernel assembles under without spilling.
macro_rules! scan_kernels {
    ($($(#[$doc:meta])* $name:ident = $recipe:ty, $suffix:literal, $run:literal,
       [$short:literal $long:literal $across:literal $narrow:literal $serial:literal $bags:literal $($overlap:literal)?];)+) => {$(
        $(#[$doc])*
        pub static $name: super::Kernels = super::Kernels {
            methods: [
                scan_kernels!(@one short "along" $suffix $recipe, $run $short),
                scan_kernels!(@one long "long" $suffix $recipe, $run $long),
                scan_kernels!(@one across "across" $suffix $recipe, $run $across),
                scan_kernels!(@one overlapping "overlap" $suffix $recipe, $run $($overlap)?),
                scan_kernels!(@one narrow "narrow" $suffix $recipe, $run $narrow),
                scan_kernels!(@one serial "serial" $suffix $recipe, $run $serial),
            ],
            sizes: super::sizes::<$recipe, $run>,
            along_on_host: super::along_on_host::<$recipe>,
            across_on_host: super::across_on_host::<$recipe>,
            bags: $crate::Kernel::new(cumat_device::raw_kernel!(
                concat!("scan_bags_", $suffix), $crate::bags::BagParams<super::Operands>, $bags,
                super::over_bags::<$recipe, { super::bag_lines::<$recipe>() }>
            )),
            bag_sizes: super::bag_sizes::<$recipe, { super::bag_lines::<$recipe>() }>,
            bags_on_host: super::bags_on_host::<$recipe>,
        };
    )+};
    (@one $body:ident $kernel:literal $suffix:literal $recipe:ty, $run:literal) => { None };
    (@one $body:ident $kernel:literal $suffix:literal $recipe:ty, $run:literal $cap:literal) => {
        Some($crate::Kernel::new(cumat_device::raw_kernel!(
            concat!("scan_", $kernel, "_", $suffix), super::ScanParams, $cap, super::$body::<$recipe, $run>
        )))
    };
}

use scan_kernels;
