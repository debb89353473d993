//! Tests that need a process to themselves.

use std::process::Command;
use std::{any, env};

use crate::Result;

const MARK: &str = "CUMAT_TEST_IS_ISOLATED";

/// Runs `body` in a new process. It is a closure that is written in the test function, whose name it
/// thereby carries.
pub fn isolated<F: FnOnce() -> Result<()>>(body: F) -> Result<()> {
    if env::var_os(MARK).is_some() {
        return body();
    }
    run_alone(any::type_name::<F>());
    Ok(())
}

fn run_alone(closure: &str) {
    let test = closure.trim_start_matches("cumat::").trim_end_matches("::{{closure}}");
    let mut command = Command::new(env::current_exe().unwrap());
    // With one arena, a limit on the address space holds for every thread's heap.
    command.env(MARK, "1").env("MALLOC_ARENA_MAX", "1");
    let output =
        command.args([test, "--exact", "--include-ignored", "--nocapture"]).output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && out.contains(" 1 passed"),
        "{}\n{out}\n{err}",
        output.status
    );
}

/// A field of `/proc/self/status` that is given in kB, in bytes.
#[cfg(target_os = "linux")]
pub fn process_bytes(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.trim_matches(|it: char| !it.is_ascii_digit()).parse::<u64>().unwrap() << 10
}

/// Runs `body` with only this much address space left. The process is [`isolated`].
#[cfg(target_os = "linux")]
pub fn with_room<R>(bytes: u64, body: impl FnOnce() -> R) -> R {
    let limit = |rlim_cur| {
        let limit = libc::rlimit { rlim_cur, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the pointer is to a live variable.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &raw const limit) }, 0);
    };
    limit(process_bytes("VmSize") + bytes);
    let result = body();
    limit(libc::RLIM_INFINITY);
    result
}
