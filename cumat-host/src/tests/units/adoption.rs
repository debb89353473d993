use super::*;
use crate::{Device, Emulation};

#[test]
fn adoptions_share_and_reuse_timelines_and_let_go_of_the_stream() -> Result<(), Fault> {
    let device = Device::emulated(Emulation::new());
    let gpu = device.stream().gpu().unwrap();
    for _ in 0..20 {
        let foreign = gpu.driver.create_stream(false)?;
        // SAFETY: an emulated stream lives as long as its device.
        let (first, second) =
            unsafe { (gpu.adopt_stream(foreign)?, gpu.adopt_stream(foreign)?) };
        assert_eq!(first, second);
        gpu.submit(first, [], |_| Ok(()))?;
        gpu.close_stream(first);
        assert_eq!(gpu.raw_stream(second), foreign);
        gpu.close_stream(second);
        assert!(lock(&gpu.state).timelines.iter().all(|timeline| timeline.raw != foreign));
        gpu.synchronize()?;
    }
    assert_eq!(lock(&gpu.state).timelines.len(), 2);
    Ok(())
}
