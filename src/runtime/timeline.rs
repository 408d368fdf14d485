//! Nested spans and counters, kept in a ring and written as a Chrome trace.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::Timer;

/// Gaudi's host traces keep their counters on this thread too.
const COUNTER_THREAD: usize = 1;

type Name = Cow<'static, str>;

/// What a span's argument holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value {
    /// A count.
    Count(u64),
    /// Any other number.
    Number(f64),
    /// Text.
    Text(Cow<'static, str>),
}

impl From<u64> for Value {
    fn from(count: u64) -> Self {
        Self::Count(count)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<&'static str> for Value {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

/// An event, with the keys of the trace format.
#[derive(Clone, Debug, Default, Serialize)]
struct Event {
    ph: &'static str,
    name: Name,
    pid: u32,
    tid: usize,
    ts: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<u64>,
    #[serde(serialize_with = "as_map")]
    args: Vec<(Name, Value)>,
    /// Spans of two threads need not nest, so each thread gets its own copy of a track.
    #[serde(skip)]
    track: Option<(Name, ThreadId)>,
}

fn as_map<S: Serializer>(args: &[(Name, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(args.iter().map(|(key, value)| (key, value)))
}

#[derive(Clone, Debug, Default)]
struct Ring {
    events: VecDeque<Event>,
    dropped: u64,
}

#[derive(Debug)]
struct Shared {
    process: String,
    capacity: usize,
    clock: Timer,
    ring: Mutex<Ring>,
}

/// The latest spans and counters of a process. Clones share them, also between threads.
///
/// Serialise it as JSON to get a Chrome trace, with times in microseconds since the epoch.
///
/// ```
/// let timeline = padplan::runtime::Timeline::new("runner");
/// {
///     let _step = timeline.span("engine", "step").arg("tokens", 412);
///     let _forward = timeline.span("engine", "forward");
///     timeline.counter("batch", [("real", 412.0), ("padded", 512.0)]);
/// }
/// assert!(serde_json::to_string(&timeline)?.starts_with(r#"{"traceEvents":["#));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Timeline(Arc<Shared>);

impl Timeline {
    /// The events that [`new`](Self::new) keeps.
    pub const DEFAULT_CAPACITY: usize = 250_000;

    /// A timeline whose tracks are shown under the name `process`.
    pub fn new(process: impl Into<String>) -> Self {
        Self::with_capacity(process, Self::DEFAULT_CAPACITY)
    }

    /// Keeps the latest `capacity` events, and counts the rest as [`dropped`](Self::dropped).
    pub fn with_capacity(process: impl Into<String>, capacity: usize) -> Self {
        let (process, clock) = (process.into(), Timer::start());
        Self(Arc::new(Shared { process, capacity, clock, ring: Mutex::default() }))
    }

    /// Opens a span on the named track. It ends when it is dropped.
    pub fn span(&self, track: impl Into<Name>, name: impl Into<Name>) -> Span {
        let track = Some((track.into(), thread::current().id()));
        Span { timeline: self.clone(), event: Event { track, ..self.event("X", name.into()) } }
    }

    /// Records the present `values` of the counter `name`.
    pub fn counter<K: Into<Name>>(
        &self,
        name: impl Into<Name>,
        values: impl IntoIterator<Item = (K, f64)>,
    ) {
        let args = values.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        self.push(Event { args, ..self.event("C", name.into()) });
    }

    /// How many old events made way for new ones. The trace says so too, as `otherData.dropped_events`.
    pub fn dropped(&self) -> u64 {
        self.ring().dropped
    }

    fn event(&self, ph: &'static str, name: Name) -> Event {
        Event { ph, name, tid: COUNTER_THREAD, ts: self.0.clock.epoch_micros(), ..Event::default() }
    }

    fn push(&self, event: Event) {
        let mut ring = self.ring();
        ring.events.push_back(event);
        if ring.events.len() > self.0.capacity {
            ring.events.pop_front();
            ring.dropped += 1;
        }
    }

    fn ring(&self) -> MutexGuard<'_, Ring> {
        self.0.ring.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Serialize for Timeline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // A copy, so that a slow disk does not hold up the steps.
        let Ring { events, dropped } = self.ring().clone();
        let label = |what: &'static str, tid, name: Name| Event {
            ph: "M",
            name: what.into(),
            tid,
            ts: self.0.clock.started_at().as_micros() as u64,
            args: vec![("name".into(), Value::Text(name))],
            ..Event::default()
        };
        let mut all = vec![
            label("process_name", 0, self.0.process.clone().into()),
            label("thread_name", COUNTER_THREAD, "counters".into()),
        ];
        let mut threads = HashMap::new();
        for mut event in events {
            if let Some(track) = event.track.take() {
                let next = COUNTER_THREAD + 1 + threads.len();
                event.tid = *threads.entry(track).or_insert_with_key(|(name, _)| {
                    all.push(label("thread_name", next, name.clone()));
                    next
                });
            }
            all.push(event);
        }
        let pid = std::process::id();
        all.iter_mut().for_each(|event| event.pid = pid);

        let mut trace = serializer.serialize_map(Some(2))?;
        trace.serialize_entry("traceEvents", &all)?;
        trace.serialize_entry("otherData", &HashMap::from([("dropped_events", dropped)]))?;
        trace.end()
    }
}

/// A stretch of time on a [`Timeline`], which ends when this is dropped.
#[derive(Debug)]
#[must_use = "a span ends when it is dropped"]
pub struct Span {
    timeline: Timeline,
    event: Event,
}

impl Span {
    /// Adds an argument, which a viewer shows when the span is selected.
    pub fn arg(mut self, key: impl Into<Name>, value: impl Into<Value>) -> Self {
        self.event.args.push((key.into(), value.into()));
        self
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        let mut event = mem::take(&mut self.event);
        // Both ends are rounded down, so a span stays inside its parent.
        event.dur = Some(self.timeline.0.clock.epoch_micros().saturating_sub(event.ts));
        self.timeline.push(event);
    }
}
