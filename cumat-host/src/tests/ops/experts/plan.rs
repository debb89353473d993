use cumat_kernels::ElementType;
use cumat_kernels::experts::dispatch::DispatchParams;

use crate::base::Region;
use crate::driver::Card;
use crate::ops::experts::combine::{self, Combine};
use crate::ops::experts::dispatch::{self, Dispatch};
use crate::ops::sort::group_by::GroupBy;
use crate::tests::support::launches::{CARDS, Launch, last_launch, launches};

const CHOICES: u64 = 8;
const EXPERTS: u64 = 256;
const WIDTH: u64 = 7168;

fn dense(rows: u64, cols: u64, item_bytes: u64) -> Region {
    Region::dense(256, (rows, cols), item_bytes)
}

fn dispatch(card: &Card, tokens: u64) -> (Vec<Launch>, u64) {
    dispatch_in(card, (tokens, WIDTH), None)
}

fn dispatch_in(card: &Card, (tokens, width): (u64, u64), blocks: Option<(u64, Region)>) -> (Vec<Launch>, u64) {
    let (keys, order) = (dense(tokens, CHOICES, 8), dense(1, tokens * CHOICES, 8));
    let offsets = dense(1, EXPERTS + 1, 8);
    let group_by = GroupBy { keys, limit: EXPERTS, order, inverse: keys, offsets };
    let (src, dst) = (dense(tokens, width, 2), dense(tokens * CHOICES, width, 2));
    launches(card, |steps| dispatch::plan::dispatch(steps, &Dispatch { group_by, src, dst, room: None, blocks }))
}

fn combine(tokens: u64) -> Launch {
    let job = Combine {
        items: ElementType::Bf16,
        src: dense(tokens * CHOICES, WIDTH, 2),
        encoded: None,
        positions: dense(tokens, CHOICES, 8),
        limit: tokens * CHOICES,
        weights: dense(tokens, CHOICES, 4),
        dst: dense(tokens, WIDTH, 2),
    };
    last_launch(|steps| combine::plan::combine(steps, &job))
}

#[test]
fn a_decode_step_dispatches_in_two_launches_that_reach_every_sm() {
    for card in CARDS {
        let (launches, scratch) = dispatch(&card, 64);
        assert_eq!((launches.len(), scratch), (2, 0));
        assert!(launches[1].grid.blocks >= card.sms && combine(64).grid.blocks >= card.sms);
    }
}

#[test]
fn more_than_four_billion_vectors_take_scratch_only_for_their_choices() {
    let tokens = 1 << 23;
    let (launches, scratch) = dispatch(&Card::H100, tokens);
    assert!(scratch < 24 * tokens * CHOICES, "{scratch}");
    let (there, back) = (launches.last().unwrap(), combine(tokens));
    let last = there.params::<DispatchParams>().routing.tiling.tile(there.grid.blocks - 1);
    assert_eq!(last.line + u64::from(last.lines), tokens);
    assert_eq!(2 * (last.slot + u64::from(last.slots)), WIDTH / 8);
    assert_eq!(back.grid.blocks * u64::from(back.grid.threads), tokens * WIDTH / 16);
}

#[test]
fn blocks_take_no_further_launch() {
    for shape @ (tokens, _) in [(64, WIDTH), (64, 3), (16_384, WIDTH), (16_384, 3)] {
        let launches = |blocks| dispatch_in(&Card::H100, shape, blocks).0.len();
        assert_eq!(launches(Some((CHOICES, dense(1, tokens, 4)))), launches(None));
    }
}
