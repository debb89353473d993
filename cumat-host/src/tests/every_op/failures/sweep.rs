//! Runs a scenario again and again, with another of its driver calls failing each time.

use std::collections::BTreeSet;

use super::steps::{Operands, STEPS, Step};
use crate::tests::model::case::{Case, ON_DEVICE, calls};
use crate::tests::model::{self, Form, Size};
use crate::tests::support::Target;
use crate::tests::support::spy::{Call, Failure, Spread, Spy};
use crate::{Device, Error, MemoryUsage, Result};

pub const TAKE_MEMORY: [Call; 5] =
    [Call::CreateStream, Call::CreateEvent, Call::Allocate, Call::LockPages, Call::Load];

type Contents = ([Vec<f32>; 3], Vec<u8>);

pub enum Scenario {
    /// With the operands before and after it on the CPU.
    Path(&'static str, Step, Box<[Contents; 2]>),
    Operation(model::Call),
}

/// The operands of a scenario.
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
enum Scene<'a> {
    Path(Operands, Step, &'a [Contents; 2]),
    Operation(Case, &'a Target),
}

impl Scenario {
    pub fn paths() -> impl Iterator<Item = Self> {
        STEPS.iter().map(|&(name, step)| {
            let mut operands = Operands::new(&Device::cpu()).unwrap();
            let before = operands.contents().unwrap();
            step(&mut operands).unwrap();
            Self::Path(name, step, Box::new([before, operands.contents().unwrap()]))
        })
    }

    /// The loaders are left to a path, because their entries write batch by batch.
    pub fn operations() -> impl Iterator<Item = Self> {
        let calls = calls(Size { rows: 5, len: 4, cols: 8 }, &[Form::Lenient, Form::Checked]);
        calls.filter(|call| !call.operation.name.starts_with("Loader")).map(Self::Operation)
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Path(name, ..) => name,
            Self::Operation(call) => call.operation.name,
        }
    }

    fn set_up<'a>(&'a self, device: &'a Target) -> Result<Scene<'a>> {
        Ok(match self {
            Self::Path(_, step, contents) => Scene::Path(Operands::new(device)?, *step, contents),
            Self::Operation(call) => {
                let case = Case::new(device.stream(), *call, ON_DEVICE)?;
                // The call has to find its own staging buffers.
                device.release_unused_memory()?;
                Scene::Operation(case, device)
            }
        })
    }
}

impl Scene<'_> {
    fn run(&mut self) -> Result<()> {
        match self {
            Self::Path(operands, step, _) => step(operands),
            Self::Operation(case, device) => case.run(device.stream()).map(drop),
        }
    }

    /// Whether the operands are as after a run that succeeded, or else as before it.
    fn is_right(&self, has_succeeded: bool) -> Result<bool> {
        match self {
            Self::Path(operands, _, contents) => {
                Ok(operands.contents()? == contents[usize::from(has_succeeded)])
            }
            Self::Operation(case, _) => {
                case.operands.iter().try_fold(true, |all, it| Ok(it.is_right()? && all))
            }
        }
    }
}

/// Fails up to `most` calls to each method in each scenario: the first few, and the last. Returns the
/// methods that have failed.
pub fn sweep(
    spy: &Spy,
    scenarios: impl Iterator<Item = Scenario>,
    most: usize,
    spread: Spread,
    is_shortage: bool,
) -> BTreeSet<Call> {
    let mut failed = BTreeSet::new();
    for scenario in scenarios {
        let device = spy.open().unwrap();
        let mut scene = scenario.set_up(&device).unwrap();
        spy.arm(None);
        scene.run().unwrap();
        let calls = spy.books().calls.clone();
        assert!(scene.is_right(true).unwrap(), "{}", scenario.name());
        drop(scene);
        drop(device);
        spy.reset().unwrap();

        for (call, count) in
            calls.into_iter().filter(|it| !is_shortage || TAKE_MEMORY.contains(&it.0))
        {
            // The events of a stream's ring are all made alike.
            let most = if call == Call::CreateEvent { most.min(3) } else { most };
            for number in (0..count).filter(|&number| number + 1 < most || number + 1 == count) {
                let has_failed =
                    check(spy, &scenario, Failure { call, number, spread, is_shortage });
                failed.extend(has_failed.then_some(call));
            }
        }
    }
    failed
}

/// Returns whether the scenario got as far as the failure: how often it polls depends on timing.
fn check(spy: &Spy, scenario: &Scenario, failure: Failure) -> bool {
    let Failure { call, spread, is_shortage, .. } = failure;
    let context = format!("{}, {failure:?}", scenario.name());
    let device = spy.open().unwrap();
    let mut scene = scenario.set_up(&device).unwrap();
    spy.arm(Some(failure));
    let result = scene.run();
    let has_failed = spy.books().has_failed;
    if spread != Spread::Everything || !has_failed {
        spy.arm(None);
    }

    // Work that has no event cannot be waited for, so nothing may follow it.
    let may_be_dead = has_failed && (spread == Spread::Everything || call == Call::Record);
    match (&result, scene.is_right(result.is_ok())) {
        (Ok(()) | Err(Error::Device { .. }), Err(Error::Device { .. })) if may_be_dead => {}
        (Ok(()), Ok(is_right)) => assert!(is_right, "wrong result: {context}"),
        (Err(Error::OutOfMemory { .. }), Ok(is_unchanged)) if has_failed && is_shortage => {
            assert!(spread != Spread::None || call == Call::LockPages, "no retry: {context}");
            assert!(is_unchanged, "the destination has changed: {context}");
        }
        (Err(Error::Device { .. }), Ok(_)) if has_failed && !is_shortage => {}
        (_, contents) => panic!("{result:?}, then {:?}: {context}", contents.err()),
    }
    drop(scene);

    if !may_be_dead {
        let mut scene = scenario.set_up(&device).expect(&context);
        scene.run().expect(&context);
        assert!(scene.is_right(true).expect(&context), "afterwards: {context}");
        drop(scene);
        device.release_unused_memory().expect(&context);
        assert_eq!(device.memory_usage(), MemoryUsage::default(), "{context}");

        // If one of these fails for a free, the device might still reach that memory.
        let may_leak =
            matches!(call, Call::Wait | Call::Synchronize | Call::Free | Call::UnlockPages);
        let books = spy.books();
        let leaked = books.allocated.len() + books.locked.len();
        drop(books);
        assert!(leaked <= usize::from(may_leak), "{leaked} leaks: {context}");
    }
    drop(device);
    spy.reset().expect(&context);
    has_failed
}
