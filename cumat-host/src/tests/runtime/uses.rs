use crate::runtime::gpu::uses::{Use, Uses};
use crate::runtime::gpu::{StreamId, Ticket};
use crate::tests::support::spy::{Call, Spy};
use crate::{Emulation, Matrix, Result, Stream};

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
                uses.add(Use { bytes: bytes.clone(), write, ticket }, |_, _| false);
            }
            history.push((Use { bytes, write, ticket }, *clock));
            assert!(uses.len() < 100);
        }
    }
}

#[test]
fn reads_and_disjoint_writes_do_not_conflict() {
    let ticket = Ticket { stream: StreamId::OWN, number: 1 };
    let mut uses = Uses::new();
    uses.add(Use { bytes: 0..10, write: true, ticket }, |_, _| false);
    uses.add(Use { bytes: 20..30, write: false, ticket }, |_, _| false);
    assert_eq!(uses.conflicts(&(10..20), true).count(), 0);
    assert_eq!(uses.conflicts(&(10..30), false).count(), 0);
    assert_eq!(uses.conflicts(&(9..21), true).count(), 2);
}

#[test]
fn finished_uses_are_forgotten() {
    let mut uses = Uses::new();
    for stream in 0..2000 {
        let ticket = Ticket { stream: StreamId(stream), number: 1 };
        uses.add(Use { bytes: 0..8, write: false, ticket }, |_, _| true);
        assert!(uses.len() < 100);
    }
}

/// The driver calls while each of `count` streams makes one call, and those of ten calls afterwards.
fn driver_calls(
    count: usize,
    call: fn(&Matrix<u8>, &Stream) -> Result<Matrix<u8>>,
) -> Result<[usize; 2]> {
    let spy = Spy::emulated(Emulation::new().small_tiles());
    let device = spy.open().unwrap();
    let mut table = Matrix::zeros(&device, (1, 1))?;
    let streams = (0..count).map(|_| Stream::new(&device)).collect::<Result<Vec<_>>>()?;
    let made = || {
        [Call::Wait, Call::IsDone].iter().filter_map(|it| spy.books().calls.get(it).copied()).sum()
    };
    spy.arm(None);
    streams.iter().try_for_each(|stream| call(&table, stream)?.wait())?;
    let during = made();
    spy.arm(None);
    (0..10).try_for_each(|_| call(&table, device.stream()).and_then(|_| table.fill(1)))?;
    Ok([during, made()])
}

#[test]
fn many_streams_cost_in_proportion_and_nothing_afterwards() -> Result<()> {
    let upload = |_: &_, stream: &_| Matrix::from_slice(stream, (1, 1), &[1]);
    let read = |table: &Matrix<u8>, stream: &_| table.view().on(stream)?.to_matrix();
    for call in [upload, read] {
        let [during, afterwards] = driver_calls(2000, call)?;
        assert!(during <= 4 * 2000 && afterwards <= 40, "{during}, {afterwards}");
    }
    Ok(())
}
