//! Plan files from text.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::file::{Digest, PlanFile, known_format};
use super::{Plan, WarmupStep};
use crate::limits::{MAX_BUCKETS, at_most};
use crate::settings::yaml::{explained, refuse_costly, too_much_free_form};
use crate::{Error, Extent, Result, Shape};

/// The YAML parser copies the text several times. The longest bucket file that a plan can quote fits.
const MAX_FREE_FORM_BYTES: usize = 100 << 20;

impl Plan {
    /// Reads a plan file, YAML or JSON. The derived fields are recomputed; [`check`](Self::check) reports stale ones.
    pub fn from_text(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Err(Error::input("the file is empty, and a plan was expected"));
        }
        if cfg!(feature = "formats") && text.trim_start().starts_with('{') {
            return parse_file(text, true)?.try_into();
        }
        let lifted = Lifted::from(text)?;
        refuse_costly(&lifted.rest)?;
        let file = parse_file(&lifted.rest, false)?;
        lifted.put_back(file).try_into()
    }
}

fn parse_file(text: &str, is_json: bool) -> Result<PlanFile<Digest>> {
    #[derive(Deserialize)]
    struct Header {
        format: u64,
    }

    parse(text, is_json).or_else(|error| {
        // A newer format may have keys that this version does not know.
        parse(text, is_json).map_or(Ok(()), |header: Header| known_format(header.format))?;
        Err(error)
    })
}

fn parse<T: DeserializeOwned>(text: &str, _is_json: bool) -> Result<T> {
    #[cfg(feature = "formats")]
    if _is_json {
        return serde_json::from_str(text).map_err(explained);
    }
    serde_yaml::from_str(text).map_err(explained)
}

/// The lines of buckets and warm-up steps that stand as padplan writes them. They are nearly all of a large file, so
/// they are read here and left blank for the YAML parser, which sees a marker in place of each run of buckets.
#[derive(Default)]
struct Lifted {
    rest: String,
    runs: Vec<Vec<Extent>>,
    warmup: Option<Digest>,
}

/// No real bucket has this batch.
const MARKER: u64 = u64::MAX;

impl Lifted {
    fn from(text: &str) -> Result<Self> {
        let mut lifted = Self::default();
        let (mut lines, mut in_buckets, mut in_run, mut count) = (text.lines(), false, false, 0);
        while let Some(line) = lines.next() {
            if lifted.rest.len() + line.len() > MAX_FREE_FORM_BYTES {
                return Err(too_much_free_form());
            }
            if starts_section(line) {
                in_buckets = line.trim_end() == "buckets:";
            }
            let bucket = line.strip_prefix("    - ").filter(|_| in_buckets).and_then(extent);
            match bucket {
                Some(bucket) => {
                    if !in_run {
                        lifted.rest += &format!("    - [{MARKER}, 0, {}]", lifted.runs.len());
                        lifted.runs.push(Vec::new());
                    }
                    lifted.runs.last_mut().into_iter().for_each(|run| run.push(bucket));
                    count = at_most("buckets in a plan", count + 1, MAX_BUCKETS)?;
                }
                // Text pasted from a web page has these. padplan writes them as escapes.
                None => lifted.rest.push_str(&line.replace('\u{a0}', " ")),
            }
            lifted.rest.push('\n');
            in_run = bucket.is_some() || (in_run && line.trim().is_empty());
            if line.starts_with("warmup:") && line.trim_end() == "warmup:" {
                lifted.lift_warmup(&mut lines);
            }
        }
        Ok(lifted)
    }

    /// Takes the whole section, or none of it.
    fn lift_warmup(&mut self, lines: &mut std::str::Lines<'_>) {
        let (mut ahead, mut digest, mut count) = (lines.clone(), Digest::default(), 0);
        let mut after = ahead.clone();
        while let Some(line) = ahead.next().filter(|line| !starts_section(line)) {
            match step(line) {
                Some(step) => digest.add(&step),
                None if line.trim().is_empty() => {}
                None => return,
            }
            (after, count) = (ahead.clone(), count + 1);
        }
        *lines = after;
        self.rest.extend(std::iter::repeat_n('\n', count));
        self.warmup = Some(digest);
    }

    fn put_back(mut self, mut file: PlanFile<Digest>) -> PlanFile<Digest> {
        for buckets in file.buckets.values_mut() {
            for listed in std::mem::take(&mut buckets.0) {
                let marker = listed.shape().filter(|shape| shape.batch == MARKER);
                let run = marker.and_then(|marker| self.runs.get_mut(marker.blocks as usize));
                match run.map(std::mem::take).filter(|run| !run.is_empty()) {
                    Some(run) if buckets.0.is_empty() => buckets.0 = run,
                    Some(run) => buckets.0.extend(run),
                    None => buckets.0.push(listed),
                }
            }
        }
        PlanFile { warmup: self.warmup.or(file.warmup), ..file }
    }
}

fn starts_section(line: &str) -> bool {
    line.starts_with(|c: char| c.is_ascii_alphabetic())
}

/// A number that YAML reads the same way.
fn size(text: &str) -> Option<u64> {
    let digits = text.trim_ascii();
    digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with(['0', '+']))
}

fn extent(text: &str) -> Option<Extent> {
    let Some(sizes) = text.strip_prefix('[') else { return size(text).map(Extent::Size) };
    let mut sizes = sizes.trim_ascii_end().strip_suffix(']')?.split([',']).map(size);
    let shape = Shape::new(sizes.next()??, sizes.next()??, sizes.next()??);
    sizes.next().is_none().then_some(shape.into())
}

fn step(line: &str) -> Option<WarmupStep<'_>> {
    let fields = line.strip_prefix("  - {phase: ")?.trim_ascii_end().strip_suffix('}')?;
    let (phase, fields) = fields.split_once([','])?;
    let phase = phase.strip_prefix('"').map_or(Some(phase), |quoted| quoted.strip_suffix('"'))?;
    let is_plain = phase.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
    let fields = fields.strip_prefix(" shape: ").filter(|_| is_plain)?;
    let (shape, requests) = match fields.split_once([',']).filter(|_| !fields.starts_with('[')) {
        Some((shape, requests)) => (shape, Some(size(requests.strip_prefix(" requests: ")?)?)),
        None => (fields, None),
    };
    Some(WarmupStep { phase: phase.into(), shape: extent(shape)?, requests })
}
