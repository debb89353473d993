use std::sync::Arc;

use crate::driver::emulator::memory::{Memory, Rights};

#[test]
fn only_live_bytes_can_be_reached() {
    let mut memory = Memory::default();
    let address = memory.reserve(10).unwrap();
    memory.grant(Arc::new(Rights::new(vec![(0..u64::MAX, false)])));
    assert!(memory.readable(address, 1).is_err());
    memory.map(address, 10);
    assert!(memory.readable(address, 10).is_ok());
    assert!(memory.readable(address + 1, 10).is_err());
    assert!(memory.readable(address - 1, 1).is_err());
    memory.unmap(address).unwrap();
    assert!(memory.readable(address, 1).is_err());
    assert!(memory.unmap(address).is_err());
}
