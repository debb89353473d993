use cumat_device::algorithm::bags::{Offsets, Plan, Problem, Sizes, Tuning};

use crate::base::limits::MAX_BLOCKS;
use crate::tests::support::launches::CARDS;

fn plan(sms: u64, (len, items): (u64, u64), longest: u64, sizes: Sizes) -> Plan {
    let offsets = Offsets { address: 256, bags: len / 50, len };
    Plan::new(&Problem { offsets, items, is_column_major: false, longest, is_reversed: false }, sizes, &Tuning::new(sms))
}

#[test]
fn bags_that_are_known_to_be_short_need_no_scratch() {
    for shape in [(1 << 26, 1), (1 << 20, 64), (5000, 8)] {
        assert_eq!(plan(132, shape, 100, Sizes::new::<f32, f32>(1, 32)).scratch_bytes, 0, "{shape:?}");
    }
}

#[test]
fn all_blocks_of_a_middling_input_run_at_once() {
    for shape in [(1 << 16, 128), (4096, 4096), (142, 37_655)] {
        assert!((264..=528).contains(&plan(132, shape, shape.0, Sizes::new::<f32, f32>(4, 4)).blocks), "{shape:?}");
    }
}

#[test]
fn a_few_long_rows_are_never_cut() {
    for sizes in [Sizes::new::<f64, f64>(2, 4), Sizes::new::<f64, f64>(1, 16)] {
        assert_eq!(plan(132, (48, 200_000), 48, sizes).scratch_bytes, 0, "{sizes:?}");
    }
}

#[test]
fn any_size_fits_any_card_with_little_scratch() {
    for card in CARDS {
        for (len, items) in [(1 << 33, 1), (1 << 28, 33), (1 << 20, 4097), (1 << 10, 1 << 23)] {
            for sizes in [Sizes::new::<f32, f32>(1, 32), Sizes::new::<u16, f32>(8, 8), Sizes::new::<f64, [f64; 4]>(1, 4)] {
                let plan = plan(card.sms, (len, items), len, sizes);
                assert!(plan.blocks <= MAX_BLOCKS as u64 && plan.shared_bytes <= card.shared_bytes_per_block);
                assert!(plan.scratch_bytes <= len * items * u64::from(sizes.value_bytes) / 6, "{len} x {items}");
            }
        }
    }
}
