//! Plan files from text.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::file::{PlanFile, known_format};
use super::{Plan, WarmupStep};
use crate::{Error, Extent, Result, Shape};

/// The YAML parser holds about 100 bytes for each byte that it reads, so its share of a file is bounded.
const MAX_FREE_FORM_BYTES: usize = 8 << 20;

impl Plan {
    /// Reads a plan file, YAML or JSON. The derived fields are recomputed; [`check`](Self::check) reports stale ones.
    pub fn from_text(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }

        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Err(Error::input("the file is empty, and a plan was expected"));
        }
        let is_json = cfg!(feature = "formats") && text.trim_start().starts_with('{');
        let (rest, lifted) =
            if is_json { (Cow::Borrowed(text), Lifted::default()) } else { Lifted::from(text) };
        let mut file: PlanFile = parse(&rest, is_json).or_else(|error| {
            // A newer format may have keys that this version does not know.
            parse(&rest, is_json).map_or(Ok(()), |header: Header| known_format(header.format))?;
            Err(error)
        })?;
        lifted.put_back(&mut file);
        file.try_into()
    }
}

fn parse<T: DeserializeOwned>(text: &str, _is_json: bool) -> Result<T> {
    #[cfg(feature = "formats")]
    if _is_json {
        return serde_json::from_str(text).map_err(|error| Error::input(error.to_string()));
    }
    if text.bytes().filter(|&byte| byte != b'\n').count() > MAX_FREE_FORM_BYTES {
        return Err(Error::input(
            "a YAML plan this large must keep the layout that padplan writes; or save it as JSON",
        ));
    }
    serde_yaml::from_str(text).map_err(|error| Error::input(error.to_string()))
}

/// The lines of buckets and warm-up steps that stand exactly as padplan writes them. They are nearly all of a large
/// file, so they are read here, and the YAML parser sees each run of them as one marker on the run's first line.
#[derive(Default)]
struct Lifted {
    runs: Vec<Vec<WarmupStep<'static>>>,
}

/// No real bucket has this batch.
const MARKER: u64 = u64::MAX;

impl Lifted {
    fn from(text: &str) -> (Cow<'_, str>, Self) {
        let (mut rest, mut runs) = (String::new(), Vec::<Vec<_>>::new());
        let (mut section, mut in_run) = ("", false);
        for line in text.lines() {
            if line.starts_with(|c: char| c.is_ascii_alphabetic()) {
                section = line.trim_end();
            }
            let step = plain_line(section, line);
            match (&step, in_run) {
                (None, _) => rest.push_str(line),
                (Some(_), true) => {}
                (Some(_), false) if section == "buckets:" => {
                    rest += &format!("    - [{MARKER}, 0, {}]", runs.len())
                }
                (Some(_), false) => {
                    rest += &format!("  - {{phase: _, shape: [{MARKER}, 0, {}]}}", runs.len())
                }
            }
            rest.push('\n');
            runs.extend((step.is_some() && !in_run).then(Vec::new));
            in_run = step.is_some();
            if let (Some(step), Some(run)) = (step, runs.last_mut()) {
                run.push(step);
            }
        }
        (Cow::Owned(rest), Self { runs })
    }

    fn put_back(mut self, file: &mut PlanFile) {
        for buckets in file.buckets.values_mut() {
            self.expand(buckets, |&bucket| bucket, |step| step.shape);
        }
        if let Some(steps) = &mut file.warmup {
            self.expand(steps, |step| step.shape, |step| step);
        }
    }

    fn expand<T>(
        &mut self,
        items: &mut Vec<T>,
        shape: fn(&T) -> Extent,
        item: fn(WarmupStep<'static>) -> T,
    ) {
        if self.runs.is_empty() {
            return;
        }
        for listed in std::mem::take(items) {
            let marker = shape(&listed).shape().filter(|shape| shape.batch == MARKER);
            match marker
                .and_then(|marker| self.runs.get_mut(marker.blocks as usize))
                .filter(|run| !run.is_empty())
            {
                Some(run) => items.extend(std::mem::take(run).into_iter().map(item)),
                None => items.push(listed),
            }
        }
    }
}

fn plain_line(section: &str, line: &str) -> Option<WarmupStep<'static>> {
    let (phase, sizes) = match section {
        "buckets:" => ("", line.strip_prefix("    - [")?.strip_suffix(']')?),
        "warmup:" => {
            let (phase, sizes) =
                line.strip_prefix("  - {phase: ")?.strip_suffix("]}")?.split_once(',')?;
            (
                ["prompt", "decode"].into_iter().find(|&known| known == phase)?,
                sizes.strip_prefix(" shape: [")?,
            )
        }
        _ => return None,
    };
    let mut sizes = sizes.split(',').map(|size| size.trim_ascii_start().parse().ok());
    let shape = Shape::new(sizes.next()??, sizes.next()??, sizes.next()??);
    sizes.next().is_none().then_some(WarmupStep {
        phase: Cow::Borrowed(phase),
        shape: shape.into(),
        requests: None,
    })
}
