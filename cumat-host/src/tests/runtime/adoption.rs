use crate::Result;
use crate::runtime::Stream;
use crate::tests::support::Target;

#[test]
fn adoptions_share_and_reuse_timelines_and_let_go_of_the_stream() -> Result<()> {
    let device = Target::small_tiles(0);
    let (gpu, mut ids) = (device.stream().gpu().unwrap(), Vec::new());
    for _ in 0..20 {
        let first = device.foreign_stream()?;
        let (id, foreign) = (first.id(), gpu.raw_stream(first.id()));
        // SAFETY: an emulated stream lives as long as its device.
        let second =
            unsafe { Stream::adopt(&device, std::ptr::without_provenance_mut(foreign.0)) }?;
        assert_eq!(first, second);
        gpu.mark(id, None).unwrap();
        drop(first);
        assert_eq!(gpu.raw_stream(id), foreign);
        drop(second);
        assert_ne!(gpu.raw_stream(id), foreign);
        device.synchronize()?;
        ids.push(id);
    }
    assert_eq!(ids, [ids[0]; 20]);
    Ok(())
}
