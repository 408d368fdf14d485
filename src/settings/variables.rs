//! Which environment variables bear on buckets, and what a misspelt one may mean.

use std::sync::LazyLock;

use itertools::iproduct;

use super::{Runner, names};

const GAUDI_AXES: [&str; 6] =
    ["PROMPT_BS", "PROMPT_QUERY", "PROMPT_SEQ", "PROMPT_CTX", "DECODE_BS", "DECODE_BLOCK"];
const GAUDI_PARAMETERS: [&str; 5] = ["MIN", "STEP", "MAX", "PAD_MAX", "PAD_PERCENT"];

static KNOWN: LazyLock<Vec<(String, Runner)>> = LazyLock::new(|| {
    let ranges = iproduct!(GAUDI_AXES, GAUDI_PARAMETERS)
        .map(|(axis, part)| format!("VLLM_{axis}_BUCKET_{part}"));
    let gaudi =
        ranges.chain(names::gaudi::SWITCHES.map(String::from)).map(|name| (name, Runner::Gaudi));
    gaudi.chain(names::tpu::ALL.map(|name| (name.to_owned(), Runner::Tpu))).collect()
});

/// Reads a switch as vllm-gaudi does: anything else is false.
pub(crate) fn is_true(text: &str) -> bool {
    ["true", "t", "1", "yes", "y", "on"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// The runner that reads the variable `name`.
pub(crate) fn reader_of(name: &str) -> Option<Runner> {
    KNOWN.iter().find(|(known, _)| known == name).map(|&(_, runner)| runner)
}

/// The known variable that `name` may be a misspelling of.
pub(crate) fn intended_variable(name: &str) -> Option<&'static str> {
    nearest(&name.to_uppercase(), KNOWN.iter().map(|(known, _)| known.as_str()))
}

/// Whether `name` is a bucket setting or looks meant as one. No other variable is kept, so that tokens and
/// passwords stay out of plan files.
pub fn is_bucket_variable(name: &str) -> bool {
    let upper = name.to_uppercase();
    let names_an_axis =
        ["VLLM_PROMPT_", "VLLM_DECODE_"].iter().any(|start| upper.starts_with(start));
    (names_an_axis && upper.contains("BUCKET"))
        || KNOWN.iter().any(|(known, _)| within_edits(known, &upper, 2).is_some())
}

/// The closest of `known`, if it is close enough to be what was meant.
pub(crate) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let close = known
        .into_iter()
        .filter_map(|known| Some((within_edits(known, name, known.len() / 3)?, known)));
    close.min_by_key(|&(edits, _)| edits).map(|(_, known)| known)
}

/// The edit distance, if it is at most `most`.
fn within_edits(a: &str, b: &str, most: usize) -> Option<usize> {
    if a.len().abs_diff(b.len()) > most {
        return None;
    }
    let mut edits: Vec<usize> = (0..=b.len()).collect();
    for (i, x) in a.bytes().enumerate() {
        let mut diagonal = std::mem::replace(&mut edits[0], i + 1);
        for (j, y) in b.bytes().enumerate() {
            let best = (diagonal + usize::from(x != y)).min(edits[j] + 1).min(edits[j + 1] + 1);
            diagonal = std::mem::replace(&mut edits[j + 1], best);
        }
        if edits.iter().all(|&count| count > most) {
            return None;
        }
    }
    Some(edits[b.len()]).filter(|&count| count <= most)
}
