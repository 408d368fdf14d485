use std::hint::black_box;

use padplan::runtime::{PadError, pad_rows, pad_tokens, with_filler_rows};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{allocations, support};

const STALE: i32 = -1;

proptest! {
    #![proptest_config(support::seeded(500))]

    #[test]
    fn rows_are_padded_whole_or_not_at_all(
        rows in vec(vec(1..100, 0..5), 0..5),
        batch in 0..7usize,
        width in 0..7usize,
    ) {
        let mut buffer = [STALE; 30];
        let fits = rows.len() <= batch && rows.iter().all(|row| row.len() <= width) && batch * width <= 30;
        let result = pad_rows(&mut buffer, &rows, batch as u64, width as u64, 0).map(|part| part.len());
        prop_assert_eq!(result.ok(), fits.then_some(batch * width));
        for (place, &found) in buffer.iter().enumerate() {
            let wanted = if fits && place < batch * width {
                *rows.get(place / width).and_then(|row| row.get(place % width)).unwrap_or(&0)
            } else {
                STALE
            };
            prop_assert_eq!(found, wanted);
        }
    }

    #[test]
    fn tokens_are_padded_whole_or_not_at_all(requests in vec(vec(1..100, 0..5), 0..5), size in 0..20usize) {
        let mut buffer = [STALE; 16];
        let mut wanted = requests.concat();
        let fits = wanted.len() <= size && size <= 16;
        prop_assert_eq!(pad_tokens(&mut buffer, &requests, size as u64, 0).is_ok(), fits);
        wanted.resize(if fits { size } else { 0 }, 0);
        wanted.resize(16, STALE);
        prop_assert_eq!(&buffer[..], wanted);
    }
}

#[test]
fn a_refusal_gives_the_numbers() {
    let (buffer, rows) = (&mut [0; 8], [vec![1], vec![1, 2, 3]]);
    assert_eq!(pad_tokens(buffer, &rows, 3, 0), Err(PadError::Tokens { tokens: 4, size: 3 }));
    assert_eq!(pad_rows(buffer, &rows, 1, 4, 0), Err(PadError::Rows { rows: 2, batch: 1 }));
    assert_eq!(
        pad_rows(buffer, &rows, 2, 2, 0),
        Err(PadError::Width { row: 1, tokens: 3, width: 2 })
    );
    assert_eq!(
        pad_rows(buffer, &rows, u64::MAX, 2, 0),
        Err(PadError::Buffer { needed: u64::MAX, length: 8 })
    );
}

#[test]
fn filler_rows_are_one_row() {
    let (rows, filler) = ([vec![1], vec![2]], vec![0]);
    let padded: Vec<_> = with_filler_rows(&rows, 5, &filler).unwrap().collect();
    assert_eq!(padded, [&[1], &[2], &[0], &[0], &[0]]);
    assert!(padded[2..].iter().all(|&row| std::ptr::eq(row, &filler)));
    assert!(with_filler_rows(&rows, 1, &filler).is_err());
}

#[test]
fn padding_does_not_allocate() {
    let (mut buffer, rows, filler) = (vec![0; 1 << 16], vec![vec![7; 100]; 3], vec![0; 100]);
    let count = allocations(|| {
        black_box(pad_rows(&mut buffer, &rows, 256, 128, 0).unwrap());
        black_box(pad_tokens(&mut buffer, &rows, 4096, 0).unwrap());
        assert_eq!(with_filler_rows(&rows, 256, &filler).unwrap().map(black_box).count(), 256);
    });
    assert_eq!(count, 0);
}
