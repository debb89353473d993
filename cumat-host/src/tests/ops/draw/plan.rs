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
            assert!(scratch <= rows * cols.next_multiple_of(256) / 4 + 1024, "{shape:?}");
            assert_eq!(launches.len(), if cols <= 512 { 1 } else { 2 });
            assert_fit(card, &launches);
        }
    }
}

#[test]
fn a_server_takes_scratch_of_under_half_of_its_logits() {
    for card in &CARDS {
        let shapes = shapes_on(card).filter(|&(rows, cols)| rows < 1 << 20 && (100_000..1 << 26).contains(&cols));
        for shape @ (rows, cols) in shapes.chain([(1, 128_256)]) {
            let long = cols - 256;
            for (biased, prompt, history, positions) in [(0, 0, 0, 1), (0, 0, 1024, 2), (0, 0, long, 1), (300, long, cols / 4, 1)] {
                let scores = Some(Scores { top: 1024, ..Zeroable::zeroed() });
                let mut job = Job { is_edited: true, is_patched: true, are_scores_raw: true, scores, ..job(shape) };
                let edits = &mut job.requests.edits;
                (edits.biased.room, edits.prompt.room, edits.history.room) = (biased, prompt, history);
                job.requests.positions = Divisor::new(positions);
                let (launches, scratch) = launches(card, |steps| server::plan::serve(steps, &job));
                assert!(scratch < rows * cols, "{shape:?}, {history}: {scratch}");
                assert_eq!(launches.len(), if positions == 1 { 3 } else { 6 });
                assert_fit(card, &launches);
            }
        }
    }
}
