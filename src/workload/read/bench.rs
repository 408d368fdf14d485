//! The results of `vllm bench serve --save-detailed`.

use std::fmt;
use std::io::{BufReader, Read};

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

use super::json::file_error;
use super::requests::needs_arrivals;
use crate::workload::json_stream::PythonJson;
use crate::workload::{MAX_REQUESTS, Options, Request, Trace};
use crate::{Error, Result};

/// Parallel lists. The long ones, of latencies and texts, are skipped as they stream by.
#[derive(Deserialize)]
struct Run {
    input_lens: Option<List<u32>>,
    output_lens: Option<List<u32>>,
    start_times: Option<List<f64>>,
    errors: Option<List<Failed>>,
}

#[derive(Deserialize)]
#[serde(from = "Option<String>")]
struct Failed(bool);

impl From<Option<String>> for Failed {
    fn from(error: Option<String>) -> Self {
        Self(error.is_some_and(|error| !error.is_empty()))
    }
}

/// `--append-result` writes one run a line, all on the same clock.
pub(super) fn read(input: impl Read, options: &Options) -> Result<Trace> {
    let mut trace = Trace::new();
    let input = BufReader::new(PythonJson::new(input));
    for run in serde_json::Deserializer::from_reader(input).into_iter::<Run>() {
        run.map_err(file_error)?.add_to(&mut trace, options)?;
    }
    Ok(trace)
}

impl Run {
    fn add_to(self, trace: &mut Trace, options: &Options) -> Result<()> {
        let List(inputs) = self.input_lens.ok_or_else(|| {
            Error::input("the result has no input_lens; run vllm bench serve with --save-detailed")
        })?;
        let outputs = parallel("output_lens", self.output_lens, inputs.len())?;
        let errors = parallel("errors", self.errors, inputs.len())?;
        let mut starts = parallel("start_times", self.start_times, inputs.len())?;
        if !options.uses_times() {
            starts.clear();
        } else if starts.len() < inputs.len() {
            return Err(Error::input(needs_arrivals("the result has no start_times")));
        }
        let failed = |at: usize| errors.get(at).is_some_and(|e| e.0) || outputs.get(at) == Some(&0);
        // A request that was never sent has a start time of 0, which must not become the origin.
        let sent = starts.iter().enumerate().filter(|&(at, _)| !failed(at));
        let origin = sent.map(|(_, &start)| start).reduce(f64::min).unwrap_or(0.0);
        inputs.iter().enumerate().try_for_each(|(at, &input)| {
            trace.push(Request {
                arrival_ns: starts
                    .get(at)
                    .map_or(0, |start| (start.max(origin) * 1e9).round() as i64),
                input: if failed(at) { 0 } else { input.into() },
                // Pooling runs generate nothing, and end with the step that completes their prompt.
                output: outputs.get(at).map_or(1, |&output| output.into()),
                hash_ids: &[],
            })
        })
    }
}

/// A list that must be as long as `input_lens`, or empty if it is absent.
fn parallel<T>(name: &str, list: Option<List<T>>, requests: usize) -> Result<Vec<T>> {
    match list {
        Some(List(list)) if list.len() != requests => Err(Error::input(format!(
            "{name} has {} entries and input_lens {requests}",
            list.len()
        ))),
        list => Ok(list.map_or_else(Vec::new, |list| list.0)),
    }
}

/// A list that is refused as soon as it is too long.
struct List<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list with an entry for each request")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_element()? {
            if self.0.len() as u64 == MAX_REQUESTS {
                return Err(de::Error::custom(format!(
                    "over the limit of {MAX_REQUESTS} requests"
                )));
            }
            self.0.push(entry);
        }
        Ok(self)
    }
}
