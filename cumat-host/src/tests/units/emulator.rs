use super::*;

#[test]
fn only_live_bytes_can_be_reached() {
    let mut memory = Memory::default();
    let address = memory.reserve(10).unwrap();
    assert!(memory.checked(address, 1).is_err());
    memory.map(address, 10);
    assert!(memory.checked(address, 10).is_ok());
    assert!(memory.checked(address + 1, 10).is_err());
    assert!(memory.checked(address - 1, 1).is_err());
    memory.unmap(address).unwrap();
    assert!(memory.checked(address, 1).is_err());
    assert!(memory.unmap(address).is_err());
}
