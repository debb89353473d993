use super::*;
use crate::gpu::StreamId;

const STREAMS: usize = 3;

/// Replays random uses, with a vector clock for what each is ordered after.
#[test]
fn every_use_follows_every_earlier_one_that_conflicts() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut uses = Uses::new();
        let mut history: Vec<(Use, [u64; STREAMS])> = Vec::new();
        let mut clocks = [[0; STREAMS]; STREAMS];
        for _ in 0..200 {
            let (stream, start) = (rng.usize(..STREAMS), rng.u64(..200));
            let longest = if rng.u8(..20) == 0 { 200 } else { 5 };
            let bytes = match history.last() {
                Some((last, _)) if rng.bool() => last.bytes.clone(),
                _ => start..start + rng.u64(1..longest),
            };
            let write = rng.bool();
            let clock = &mut clocks[stream];
            clock[stream] += 1;
            let ticket = Ticket { stream: StreamId(stream as u32), number: clock[stream] };
            let is_repeat = uses.try_repeat(&Use { bytes: bytes.clone(), write, ticket });
            for ticket in uses.conflicts(&bytes, write).filter(|_| !is_repeat) {
                let (_, seen) = history.iter().find(|(old, _)| old.ticket == ticket).unwrap();
                *clock = std::array::from_fn(|i| clock[i].max(seen[i]));
            }
            for (old, _) in &history {
                let overlap = old.bytes.start < bytes.end && bytes.start < old.bytes.end;
                let follows = clock[old.ticket.stream.0 as usize] >= old.ticket.number;
                assert!(follows || !overlap || !(write || old.write));
            }
            if !is_repeat {
                uses.add(Use { bytes: bytes.clone(), write, ticket });
            }
            history.push((Use { bytes, write, ticket }, *clock));
            assert!(uses.earlier.len() < MERGE_FROM);
        }
    }
}

#[test]
fn reads_and_disjoint_writes_do_not_conflict() {
    let ticket = Ticket { stream: StreamId::OWN, number: 1 };
    let mut uses = Uses::new();
    uses.add(Use { bytes: 0..10, write: true, ticket });
    uses.add(Use { bytes: 20..30, write: false, ticket });
    assert_eq!(uses.conflicts(&(10..20), true).count(), 0);
    assert_eq!(uses.conflicts(&(10..30), false).count(), 0);
    assert_eq!(uses.conflicts(&(9..21), true).count(), 2);
}
