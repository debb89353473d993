//! All of the crate's tests, in one binary. They need the `emulator` feature, which
//! `cargo test --workspace` turns on. Each result is compared with a plain loop on the host.

#[cfg(doctest)]
mod misuse;

#[cfg(all(test, feature = "emulator"))]
#[macro_use]
mod support;

#[cfg(all(test, feature = "emulator"))]
mod every_op;
#[cfg(all(test, feature = "emulator"))]
mod interop;
#[cfg(all(test, feature = "emulator"))]
mod jobs;
#[cfg(all(test, feature = "emulator"))]
mod late;
#[cfg(all(test, feature = "emulator"))]
mod launch;
#[cfg(all(test, feature = "emulator"))]
mod model;
#[cfg(all(test, feature = "emulator"))]
mod ops;
#[cfg(all(test, feature = "emulator"))]
mod runtime;
#[cfg(all(test, feature = "emulator"))]
mod sizes;

#[cfg(not(feature = "emulator"))]
#[test]
#[ignore = "the tests need the emulator feature"]
fn all() {
    unreachable!("build the tests with `--features emulator`");
}
