use padplan::workload::Note;

use crate::{assert_refused, halves, read, sample, series};

const HEADER: &str =
    "step,time_us,tokens,requests,prefill_tokens,decode_requests,decode_blocks,prefills\n";

#[test]
fn a_step_table_fills_every_series() {
    let text = format!(
        "{HEADER}0,0,374,1,374,0,0,374:0\n1,9,131,3,130,1,3,30:129 100:0\n2,19,3,3,0,3,6,\n"
    );
    let (histogram, notes) = read(&text, "");
    assert_eq!(series(&histogram, "tokens"), "3 x1; 131 x1; 374 x1");
    assert_eq!(series(&histogram, "requests"), "1 x1; 3 x2");
    assert_eq!(series(&histogram, "prefill_tokens"), "130 x1; 374 x1");
    assert_eq!(series(&histogram, "decode_requests"), "1 x1; 3 x1");
    assert_eq!(series(&histogram, "prompt"), "(1, 30, 2) x1; (1, 100, 0) x1; (1, 374, 0) x1");
    assert_eq!(series(&histogram, "decode"), "(1, 1, 3) x1; (3, 1, 6) x1");
    assert_eq!((histogram.block_size, notes), (Some(128), vec![]));

    let sizes = read(&text, "runner=vllm").0;
    assert_eq!((sizes.series.len(), sizes.block_size), (4, None));
}

#[test]
fn fresh_prompts_are_grouped_as_the_settings_say() {
    let text = format!("{HEADER}0,0,1300,6,1300,0,0,50:128 100:0 200:0 10:0 900:0 40:256\n");
    let prompts = |words| series(&read(&text, words).0, "prompt").replace(" x1", "");
    assert_eq!(prompts("VLLM_MERGED_PREFILL=True"), "(1, 40, 2); (1, 50, 1); (1, 1210, 0)");
    assert_eq!(
        prompts("VLLM_PROMPT_BS_BUCKET_MAX=8"),
        "(1, 40, 2); (1, 50, 1); (1, 900, 0); (3, 200, 0)"
    );
    assert_eq!(
        prompts("VLLM_PROMPT_BS_BUCKET_MAX=8 max_num_seqs=2"),
        "(1, 40, 2); (1, 50, 1); (2, 200, 0); (2, 900, 0)"
    );
    assert_eq!(prompts("VLLM_PROMPT_BS_BUCKET_MAX=8 data_parallel_size=2"), prompts(""));
}

#[test]
fn the_rows_show_a_wrong_block_size() {
    let steps = sample("7_made_up.steps.csv.gz");
    for size in [16, 64, 256] {
        assert_refused(&steps, &format!("block_size={size}"), "give --block-size 128");
    }
    assert_eq!(read(&steps, "runner=vllm block_size=16").0, read(&steps, "runner=vllm").0);
}

#[test]
fn joined_logs_keep_their_order_and_shuffled_ones_lose_it() {
    let steps = sample("7_made_up.steps.csv.gz");
    let (joined, notes) = read(steps.repeat(2), "");
    assert!(matches!((halves(&joined, "tokens"), &notes[..]), ([2300..2400, 2300..2450, 0], [])));

    let mut rows: Vec<&str> = steps.lines().collect();
    rows[1..].sort_by_key(|row| row.split(',').nth(2));
    let (sorted, notes) = read(rows.join("\n"), "");
    assert_eq!((halves(&sorted, "tokens"), notes), ([0, 0, 2362], vec![Note::Shuffled]));
    assert_eq!(series(&sorted, "decode"), series(&read(&steps, "").0, "decode"));
}

#[test]
fn a_cut_last_row_is_left_out_and_any_other_bad_row_is_refused() {
    let first = format!("{HEADER}0,0,374,1,374,0,0,374:0\n");
    let last = "1,9,131,3,130,1,3,30:129 100:";
    for runner in ["runner=gaudi", "runner=tpu"] {
        for cut in 1..=last.len() {
            let (histogram, notes) = read(format!("{first}{}", &last[..cut]), runner);
            assert_eq!(
                (histogram, notes),
                (read(&first, runner).0, vec![Note::CutOff { line: Some(3) }])
            );
        }
    }
    for (row, message) in [
        ("1,9,x,1,0,1,3,", "line 3: tokens \"x\" is not a number"),
        ("1,9,-1,1,0,1,3,", "is negative"),
        ("1,9,9999999999,1,0,1,3,", "over the limit"),
        ("1,9,1,1,0\n", "decode_requests \"\" is empty"),
        ("1,9,1,024,1,1024,0,0,1024:0", "the row has 9 cells"),
        ("1,9,1,024,1024,0,1024,2000,", "is less than"),
        ("1,9,5,1,5,0,0,4:0\n", "does not add up"),
        ("1,9,5,1,5,0,0,\"5:0\n\n", "line 3: a quote"),
    ] {
        assert_refused(format!("{first}{row}"), "", message);
    }
    assert_refused(HEADER, "", "no steps");
    assert_refused(
        "step,tokens\n0,5\n",
        "runner=gaudi",
        "line 1: there is no column decode_requests",
    );
}

#[test]
fn a_size_table_reads_the_same_however_it_was_saved() {
    let utf16: Vec<u8> = "\u{feff}size\tcount\r\n8\t1200\r\n1024\t3\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let texts = [
        "size,count\n8,1200\n1024,3",
        "\u{feff}Size;COUNT\r\n8;1200\r\n;\r\n1024;3\r\n",
        "size,count\r8,1200\r1024,3\r",
        "Sizes, by count\n\n count , size ,note\n 1200 , 8,\"a, \"\"b\"\"\nc\"\n# 7,7\n3,1024,\n",
        "\"size\",\"count\"\n\"8\",\"1,200\"\n \"1,024\",3.0\n",
        "size;count\n8;1 200\n1'024;3,0\n",
        "```\nsize,count\n8,1200\n1024,3\n```\n",
        "| size | count |\n|---|---|\n| 8 | 1.2e3 |\n| 1024 | +3 |\n",
        "size,count,\n8,1000,\nsize,count,\n8,200,\n1024,3,\n0,5,\n9,0,\n",
    ];
    for text in texts.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        let (histogram, notes) = read(text, "");
        assert_eq!(series(&histogram, "size"), "8 x1200; 1024 x3");
        assert_eq!((halves(&histogram, "size"), notes), ([0, 0, 1203], vec![]));
    }
}

#[test]
fn an_ambiguous_table_is_refused() {
    assert_refused(
        "size;count\r\n\r\n8;1.200\r\n",
        "",
        "line 3: count \"1.200\" could have a thousands",
    );
    assert_refused("size;count\n8;1,000\n", "", "thousands");
    assert_refused("size,count\n8,1,200\n", "", "the row has 3 cells");
    assert_refused("size,count\n8.5,1\n", "", "not a whole number");
    assert_refused("size,count,Count\n8,1,2\n", "", "two columns");
    assert_refused("size,count\n#N/A,1\n", "", "line 2: size \"#N/A\"");
    assert_refused("size\n8\n", "", "no column count");
    assert_refused("8,1200\n16,3\n", "", "no header");
    assert_refused("size,count\n8,1\n", "runner=gaudi", "gaudi needs prompt or decode");
}
