//! A runner's host events and a PyTorch trace on one timeline.
//!
//! Events are copied as the bytes that they are. Only the `ts` of a host event is written anew.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::decimal::Decimal;
use crate::Error;
use crate::limits::at_most;
use crate::workload::events::{Ending, Events, Item, cause};
use crate::workload::json_stream::MAX_VALUE_BYTES;

const BASE_KEY: &[u8] = br#""baseTimeNanoseconds""#;
const MAX_TRACKS: u64 = 100_000;
const MAX_KEYS: u64 = 100_000;

/// How many events a merge wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Merged {
    /// Those of the host file.
    pub host_events: u64,
    /// Those of the PyTorch trace.
    pub torch_events: u64,
}

/// Why a merge failed, and in which of its files.
#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    /// The host file cannot be read.
    #[error("the host file: {0}")]
    Host(Error),
    /// The PyTorch trace cannot be read.
    #[error("the PyTorch trace: {0}")]
    Torch(Error),
    /// The output cannot be written.
    #[error("cannot write the output")]
    Output(#[from] io::Error),
}

/// Writes one Chrome trace with every event and top-level key of both inputs, holding only one event at a time.
///
/// `host` counts microseconds from the epoch, and may be Gaudi's unclosed file. Its times are moved, exactly, to
/// count from the `baseTimeNanoseconds` of `torch`, and its tracks are named.
pub fn merge_traces(
    host: impl Read,
    torch: impl Read,
    out: impl Write,
) -> Result<Merged, MergeError> {
    let mut merger = Merger {
        out,
        events: 0,
        keys: BTreeSet::new(),
        held: Vec::new(),
        tracks: Tracks::default(),
    };
    merger.out.write_all(b"{")?;
    let base = merger.copy_torch(Events::new(torch))?;
    let torch_events = merger.events;
    merger.move_host(Events::new(host), base)?;
    let merged = Merged { host_events: merger.events - torch_events, torch_events };
    for name in std::mem::take(&mut merger.tracks).names() {
        merger.next_event()?.write_all(name.as_bytes())?;
    }
    [b"\n]", merger.held.as_slice(), b"}\n"]
        .iter()
        .try_for_each(|part| merger.out.write_all(part))?;
    Ok(merged)
}

/// The fields of an event that a merge looks at, as the file wrote them.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    ts: Option<&'a RawValue>,
    ph: Option<&'a RawValue>,
    pid: Option<&'a RawValue>,
    tid: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Metadata {
    name: Option<String>,
}

struct Merger<W> {
    out: W,
    events: u64,
    keys: BTreeSet<Vec<u8>>,
    /// Top-level members that came while the list of events was open.
    held: Vec<u8>,
    tracks: Tracks,
}

impl<W: Write> Merger<W> {
    fn next_event(&mut self) -> io::Result<&mut W> {
        self.out.write_all(if self.events == 0 { b"\"traceEvents\": [\n" } else { b",\n" })?;
        self.events += 1;
        Ok(&mut self.out)
    }

    /// The first member of each name is kept.
    fn member(
        &mut self,
        key: &[u8],
        value: &[u8],
        blame: fn(Error) -> MergeError,
    ) -> Result<(), MergeError> {
        if !self.keys.insert(key.to_vec()) {
            return Ok(());
        }
        at_most("top-level keys", self.keys.len() as u64, MAX_KEYS).map_err(blame)?;
        at_most("bytes in a top-level key", key.len() as u64, 1024).map_err(blame)?;
        if self.events == 0 {
            return Ok([key, b": ", value, b",\n"]
                .iter()
                .try_for_each(|part| self.out.write_all(part))?);
        }
        let bytes = (self.held.len() + value.len()) as u64;
        at_most("bytes in the top-level keys after the events", bytes, MAX_VALUE_BYTES as u64)
            .map_err(blame)?;
        [b",\n", key, b": ", value].iter().for_each(|part| self.held.extend_from_slice(part));
        Ok(())
    }

    /// Returns the trace's origin in microseconds. Without one, it counts from the epoch.
    fn copy_torch(&mut self, mut trace: Events<impl Read>) -> Result<Decimal, MergeError> {
        let blame = MergeError::Torch;
        let names_a_track = Finder::new(b"_name\"");
        let mut base = Decimal::default();
        while let Some(item) = trace.next_item().map_err(blame)? {
            match item {
                Item::Event(json) => {
                    if names_a_track.find(json).is_some()
                        && let Ok(event) = serde_json::from_slice::<Event>(json)
                        && event.is_metadata()
                    {
                        self.tracks.note(&event, json).map_err(blame)?;
                    }
                    self.next_event()?.write_all(json)?;
                }
                Item::Member { key, value } => {
                    if key == BASE_KEY {
                        base = origin(value).map_err(blame)?;
                    }
                    self.member(key, value, blame)?;
                }
            }
        }
        check_whole(&trace, &[Ending::Closed], self.events).map_err(blame)?;
        Ok(base)
    }

    fn move_host(
        &mut self,
        mut trace: Events<impl Read>,
        torch_base: Decimal,
    ) -> Result<(), MergeError> {
        let blame = MergeError::Host;
        let (first, mut shift) = (self.events, torch_base);
        while let Some(item) = trace.next_item().map_err(blame)? {
            let problem = match item {
                Item::Event(json) => match self.move_event(json, shift)? {
                    Ok(()) => continue,
                    Err(problem) => problem,
                },
                Item::Member { key: BASE_KEY, value } => {
                    match torch_base.minus(origin(value).map_err(blame)?) {
                        Some(own) if self.events == first || own == shift => {
                            shift = own;
                            continue;
                        }
                        _ => "baseTimeNanoseconds follows the events, as in a PyTorch trace; host events count from the epoch".to_owned(),
                    }
                }
                Item::Member { key, value } => {
                    self.member(key, value, blame)?;
                    continue;
                }
            };
            return Err(blame(trace.error(problem)));
        }
        check_whole(&trace, &[Ending::Closed, Ending::Open], self.events - first).map_err(blame)
    }

    /// The inner error says what is wrong with the event.
    fn move_event(&mut self, json: &[u8], shift: Decimal) -> io::Result<Result<(), String>> {
        let event: Event = match serde_json::from_slice(json) {
            Ok(event) => event,
            Err(fault) => return Ok(Err(cause(&fault))),
        };
        if let Err(error) = self.tracks.note(&event, json) {
            return Ok(Err(error.to_string()));
        }
        let Some(old) = event.ts.map(RawValue::get).filter(|_| !event.is_metadata()) else {
            return self.next_event()?.write_all(json).map(Ok);
        };
        let Some(new) = Decimal::parse(old).and_then(|time| time.minus(shift)) else {
            return Ok(Err(format!("ts must be a number of up to 38 digits, not {old:.50}")));
        };
        let start = old.as_ptr().addr() - json.as_ptr().addr();
        let out = self.next_event()?;
        out.write_all(&json[..start])?;
        write!(out, "{new}")?;
        out.write_all(&json[start + old.len()..]).map(Ok)
    }
}

impl Event<'_> {
    fn is_metadata(&self) -> bool {
        self.ph.is_some_and(|phase| phase.get() == r#""M""#)
    }
}

fn origin(nanoseconds: &[u8]) -> Result<Decimal, Error> {
    let text = String::from_utf8_lossy(nanoseconds);
    let refuse = || Error::input(format!("baseTimeNanoseconds must be a number, not {text:.50}"));
    Decimal::parse(&text).and_then(Decimal::thousandth).ok_or_else(refuse)
}

fn check_whole(trace: &Events<impl Read>, allowed: &[Ending], events: u64) -> Result<(), Error> {
    if !trace.ending().is_some_and(|ending| allowed.contains(&ending)) {
        return Err(trace.error("the file is cut off; was it still being written?"));
    }
    if events == 0 { Err(Error::input("the trace is empty: it has no events")) } else { Ok(()) }
}

/// Processes and their threads, by their ids as JSON text.
#[derive(Default)]
struct Tracks {
    used: BTreeMap<String, BTreeSet<String>>,
    /// A process has no thread id.
    named: BTreeSet<(String, Option<String>)>,
    count: u64,
}

impl Tracks {
    fn note(&mut self, event: &Event, json: &[u8]) -> Result<(), Error> {
        let (Some(pid), tid) = (event.pid.map(RawValue::get), event.tid.map(RawValue::get)) else {
            return Ok(());
        };
        let is_new = if event.is_metadata() {
            let kind =
                serde_json::from_slice(json).ok().and_then(|metadata: Metadata| metadata.name);
            match kind.as_deref() {
                Some("process_name") => self.named.insert((pid.to_owned(), None)),
                Some("thread_name") => self.named.insert((pid.to_owned(), tid.map(str::to_owned))),
                _ => false,
            }
        } else {
            let is_unseen =
                |tid: &&str| self.used.get(pid).is_none_or(|threads| !threads.contains(*tid));
            tid.filter(is_unseen).is_some_and(|tid| {
                self.used.entry(pid.to_owned()).or_default().insert(tid.to_owned())
            })
        };
        self.count += u64::from(is_new);
        at_most("bytes in a track's ids", (pid.len() + tid.map_or(0, str::len)) as u64, 1024)?;
        at_most("tracks", self.count, MAX_TRACKS).map(drop)
    }

    /// A metadata event for each host track that neither file has named.
    fn names(self) -> Vec<String> {
        let event = |kind: &str, pid: &str, tid: &str, name: &str| {
            let name = serde_json::Value::from(name);
            format!(
                r#"{{"ph": "M", "name": "{kind}", "pid": {pid}, "tid": {tid}, "args": {{"name": {name}}}}}"#
            )
        };
        let mut events = Vec::new();
        for (pid, threads) in &self.used {
            if !self.named.contains(&(pid.clone(), None)) {
                events.push(event("process_name", pid, "0", "runner host"));
            }
            for tid in threads
                .iter()
                .filter(|&tid| !self.named.contains(&(pid.clone(), Some(tid.clone()))))
            {
                let role = match tid.as_str() {
                    "1" => "counters",
                    "2" => "external spans",
                    "3" => "internal spans",
                    other => other.trim_matches('"'),
                };
                events.push(event("thread_name", pid, tid, &format!("host {role}")));
            }
        }
        events
    }
}
