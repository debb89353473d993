use bytemuck::Zeroable;
use cumat_kernels::MAX_THREADS;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::draw::server::Requests;
use cumat_kernels::draw::server::score::Scores;

use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::Card;
use crate::ops::sampling::draw::job::Job;
use crate::ops::sampling::draw::{plan, server};
use crate::tests::support::launches::*;

fn job(shape @ (rows, cols): (u64, u64)) -> Job {
    let (logits, mut requests) = (Region::dense(256, shape, 2), Requests::zeroed());
    (requests.batch.rows, requests.batch.cols, requests.positions) = (rows, cols as u32, Divisor::new(1));
    let (is_edited, is_patched, are_scores_raw) = (false, false, false);
    let (element, proposals, given, scores) = (ElementType::Bf16, None, None, None);
    Job { element, logits, requests, is_edited, is_patched, proposals, given, scores, are_scores_raw }
}

fn shapes_on(card: &Card) -> impl Iterator<Item = (u64, u64)> {
    let sizes = || (0..29).flat_map(|power| [1 << power, (3 << power) + 1]);
    let shapes = sizes().flat_map(move |rows| sizes().map(move |cols| (rows, cols)));
    shapes.filter(|(rows, cols)| 2 * rows * cols <= card.memory_bytes as u64)
}

#[track_caller]
fn assert_fit(card: &Card, launches: &[Launch]) {
    for Launch { grid, .. } in launches {
        let fits = grid.threads <= MAX_THREADS && grid.shared_bytes <= card.shared_bytes_per_block;
        assert!(fits && grid.blocks <= i32::MAX as u64, "{grid:?}");
    }
}

#[test]
fn any_shape_takes_at_most_two_launches_that_fit_each_card() {
    for card in &CARDS {
        for shape @ (rows, cols) in shapes_on(card) {
            let (launches, scratch) = launches(card, |steps| plan::draw(steps, &job(shape)));
            assert!(scratch <= rows * cols.next_multiple_of(256) * 3 / 8 + 1024, "{shape:?}");
            assert_eq!(launches.len(), if cols <= 256 { 1 } else { 2 });
            assert_fit(card, &launches);
        }
    }
}

#[test]
fn a_server_takes_scratch_of_under_half_of_its_logits_and_a_word_for_each_listed_token() {
    for card in &CARDS {
        for shape @ (rows, cols) in shapes_on(card).filter(|&(rows, cols)| rows < 1 << 20 && cols >= 8192) {
            for (history, positions) in [(0, 1), (1024, 1), (128_000, 1), (1024, 2)] {
                let scores = Some(Scores { top: 1024, ..Zeroable::zeroed() });
                let mut job = Job { is_edited: true, is_patched: true, are_scores_raw: true, scores, ..job(shape) };
                (job.requests.edits.history.room, job.requests.positions) = (history, Divisor::new(positions));
                let (launches, scratch) = launches(card, |steps| server::plan::serve(steps, &job));
                let listed = (history + positions - 1).min(cols);
                assert!(scratch < rows * (cols + 4 * listed) + 4096, "{shape:?}");
                assert_eq!(launches.len(), if positions == 1 { 3 } else { 6 });
                assert_fit(card, &launches);
            }
        }
    }
}
