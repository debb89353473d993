use crate::ops::copy::tiling::{flat, square};


#[test]
fn tiles_fit_their_block_and_fill_most_of_it() {
    let lines = 1 << 20;
    for slots in (1..5000).chain([70_001, (1 << 33) + 1]) {
        let tiling = flat((lines, slots), 1024);
        assert!(tiling.tile_lines() * tiling.tile_slots().get() <= 1024);
        assert!(tiling.tiles() * 1024 * 3 / 4 <= lines * slots, "{slots}: {tiling:?}");
        for shape in [(lines, slots), (slots, lines)] {
            let tiles = square(shape, 256, 4).tiles();
            assert!(tiles * 4096 / 3 <= lines * slots, "{shape:?}");
        }
    }
}

#[test]
fn the_last_tile_ends_at_the_last_slot_beyond_32_bits() {
    let shape = (29, 150_000_000_000);
    let tiling = flat(shape, 1024);
    let last = tiling.tile(tiling.tiles() - 1);
    assert_eq!((last.line + u64::from(last.lines), last.slot + u64::from(last.slots)), shape);
}
