//! `debug_println!`, inside a launch and outside one.

use std::process::Command;

use cumat_device::debug_println;

use crate::support::{Memory, grid, launch, thread};

const IS_PRINTING: &str = "CUMAT_TEST_IS_PRINTING";

#[test]
fn a_printed_line_names_its_thread() {
    if std::env::var_os(IS_PRINTING).is_some() {
        launch(0, &Memory::new(&[]), grid(2, 32, 0), || {
            if thread() == 35 {
                debug_println!("{:.1} and {:?}", 1.5, [thread()]);
            }
        });
        return debug_println!("outside");
    }
    // Only another process can read this one's standard error.
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output =
        again.args(["a_printed_line", "--nocapture"]).env(IS_PRINTING, "1").output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "block 1, thread 3: 1.5 and [35]\noutside\n"
    );
}
