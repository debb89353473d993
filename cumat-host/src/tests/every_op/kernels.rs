//! Every kernel is launched, and checked. `xtask/sanitize` runs this under compute-sanitizer.

use cumat_kernels::MODULES;

use crate::tests::model::Form;
use crate::tests::model::case::{Case, ON_DEVICE, SMALL, calls};
use crate::tests::ops::{SUITES, bincount, search, sort};
use crate::tests::support::spy::Spy;
use crate::{Emulation, Result};

#[test]
fn emulated() -> Result<()> {
    launch_every_kernel(Spy::emulated(Emulation::new()))
}

gpu_test! { fn cuda() { launch_every_kernel(Spy::cuda()) } }

fn launch_every_kernel(mut spy: Spy) -> Result<()> {
    let device = spy.open().unwrap();
    SUITES.iter().try_for_each(|suite| (suite.reach_kernels)(&device))?;
    for call in calls(SMALL, &[Form::Lenient, Form::Checked]) {
        Case::new(device.stream(), call, ON_DEVICE)?.run_and_check(device.stream())?;
    }
    drop(device);
    // With real sizes, a search would need 200,000 queries to get a tree.
    (spy.card.sms, spy.card.small_tiles) = (2, true);
    let device = spy.open().unwrap();
    (search::SUITE.reach_kernels)(&device)?;
    bincount::reach_with_small_tiles(&device)?;
    sort::reach_with_small_tiles(&device)?;
    let launched = spy.books().launched.clone();
    let missed =
        Vec::from_iter(MODULES.iter().map(|it| it.name).filter(|it| !launched.contains(it)));
    assert!(missed.is_empty(), "never launched: {missed:?}");
    Ok(())
}
