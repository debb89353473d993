//! Rows with their neighbours.

use std::sync::Arc;

use crate::tests::support::{Target, assert_error};
use crate::{HostMatrix, Loader, LoaderOptions, Matrix, PageableTable, Result, Spliced};

conformance!(
    neighbours_stay_in_their_sequence,
    the_order_and_the_checkpoints_are_those_of_the_plain_table,
    a_spliced_table_may_be_spliced_again,
    bad_input,
);

const ROWS: usize = 23;
const COLS: usize = 3;
/// With empty sequences at both ends and in the middle, and one of a single row.
const SEQUENCES: [usize; 8] = [0, 0, 9, 10, 10, 13, ROWS, ROWS];

/// None is zero.
fn values() -> Vec<u32> {
    Vec::from_iter(1..=(ROWS * COLS) as u32)
}

/// Every row with its neighbours, by padding each sequence and sliding over it.
fn windows(offsets: &[usize], (before, after): (usize, usize), zeros: bool) -> Vec<Vec<u32>> {
    let (values, mut windows) = (values(), Vec::new());
    for pair in offsets.windows(2).filter(|pair| pair[0] < pair[1]) {
        let rows = &values[pair[0] * COLS..pair[1] * COLS];
        let edge = |row: &[u32], count| if zeros { &[0; COLS] } else { row }.repeat(count);
        let (first, last) = (edge(&rows[..COLS], before), edge(&rows[rows.len() - COLS..], after));
        let padded = [&first, rows, &last].concat();
        windows.extend(padded.windows((before + 1 + after) * COLS).step_by(COLS).map(Vec::from));
    }
    windows
}

fn neighbours_stay_in_their_sequence(device: &Target) -> Result<()> {
    let tables = Arc::new((
        PageableTable::new((ROWS, COLS), values())?,
        HostMatrix::from_vec(device, (ROWS, COLS), values())?,
        Matrix::from_slice(device, (ROWS, COLS), &values())?.t().to_matrix()?.into_transposed(),
    ));
    for context @ (before, after) in [(0, 0), (2, 2), (4, 0), (1, 30)] {
        for (is_cut, zeros) in [(false, false), (false, true), (true, false), (true, true)] {
            let spliced = Spliced::new(tables.clone(), before, after).zero_edges(zeros);
            let (spliced, windows) = match is_cut {
                true => (spliced.sequences(SEQUENCES), windows(&SEQUENCES, context, zeros)),
                false => (spliced, windows(&[0, ROWS], context, zeros)),
            };
            // Enough batches for their matrices to be reused, and a short one.
            let mut delivered = 0;
            for batch in Loader::new(device, spliced, LoaderOptions::new(5).prefetch(1))? {
                let batch = batch?;
                let (rows, (pageable, locked, resident)) = (batch.indices(), batch.matrices());
                let expected = Vec::from_iter(rows.iter().flat_map(|&row| windows[row].clone()));
                for found in [pageable, locked, resident] {
                    assert_eq!(found.shape(), (rows.len(), (before + 1 + after) * COLS));
                    assert_eq!(found.to_vec()?, expected, "{context:?} {is_cut} {zeros}");
                }
                delivered += rows.len();
            }
            assert_eq!(delivered, ROWS);
        }
    }
    Ok(())
}

fn the_order_and_the_checkpoints_are_those_of_the_plain_table(device: &Target) -> Result<()> {
    let numbers = Arc::new(Matrix::<u64>::arange(device, 0..ROWS as u64)?.into_transposed());
    // The last rank's rows would fill one batch, and are spread over two.
    let options =
        LoaderOptions::new(7).seed(3).epochs(3).shard(2, 3).resume_at(1, 1);
    let plain = Loader::new(device, numbers.clone(), options.clone())?;
    let tables = (numbers.clone(), Spliced::new(numbers.clone(), 1, 2), numbers);
    let plain = plain.collect::<Result<Vec<_>>>()?;
    let spliced = Loader::new(device, tables, options)?.collect::<Result<Vec<_>>>()?;
    assert_eq!((plain.len(), spliced.len()), (3, 3));
    for (plain, spliced) in plain.iter().zip(&spliced) {
        let [expected, found] = [
            (plain.epoch(), plain.number(), plain.indices()),
            (spliced.epoch(), spliced.number(), spliced.indices()),
        ];
        assert_eq!(found, expected);
        let (first, windows, last) = spliced.matrices();
        for centres in [first.view(), windows.col(1)?, last.view()] {
            assert_eq!(centres.to_vec()?, plain.matrices().to_vec()?);
        }
    }
    Ok(())
}

fn a_spliced_table_may_be_spliced_again(device: &Target) -> Result<()> {
    let with_next = Spliced::new(PageableTable::new((2, 1), [1, 2])?, 0, 1);
    let tables = Spliced::new(with_next, 1, 0).zero_edges(true);
    let batch =
        Loader::new(device, tables, LoaderOptions::new(2).shuffle(false))?.next().unwrap()?;
    assert_eq!(batch.matrices().shape(), (2, 4));
    assert_eq!(batch.matrices().to_vec()?, [0, 0, 1, 2, 1, 2, 2, 2]);
    Ok(())
}

fn bad_input(device: &Target) -> Result<()> {
    let table = PageableTable::new((ROWS, COLS), values())?;
    let load = |tables| Loader::new(device, tables, LoaderOptions::new(4));
    for (offsets, words) in [
        (&[][..], "are missing; begin them with 0, and end with the 23 rows"),
        (&[9, ROWS], "run from 9 to 23; begin them with 0"),
        (&[0, 9], "run from 0 to 9"),
        (&[0, 9, 4, ROWS], "offset 4 at position 2 follows 9; offsets must not decrease"),
    ] {
        let tables = Spliced::new(table.clone(), 1, 1).sequences(offsets);
        assert_error(load(tables), &["Loader::new", words]);
    }
    let endless = Spliced::new(table.clone(), usize::MAX, 1);
    assert_error(load(endless), &["Loader::new", "rows side by side", "268435456"]);
    let mut loader = load(Spliced::new(table, 1 << 27, 0))?;
    assert_error(loader.next().unwrap(), &["Loader::next", "536870916 rows and neighbours"]);
    assert!(loader.next().is_none());
    Ok(())
}
