//! The top of the page: the figures of each plan, and the lines to paste.

use itertools::chain;

use super::Judged;
use super::words::{counted, duration, number, percent, waste};
use crate::fit::Cost;
use crate::{Result, Runner, Settings};

/// Longer text is left to `padplan export`, since a part of it would be wrong to paste.
const PASTE_BYTES: usize = 64 << 10;
const FINDINGS_SHOWN: usize = 3;
const VALUE_CHARS: usize = 400;

pub(super) fn headline(first: Option<&Judged<'_>>, stock: &Judged<'_>) -> String {
    let sentence = |name: &str, Judged { score, .. }: &Judged<'_>| {
        let missed = match score.missed_steps {
            0 => String::new(),
            missed => format!(", and has no bucket for {}", counted(missed, "step")),
        };
        let graphs = counted(score.graphs as u64, "graph");
        format!("{name} warms {graphs} and wastes {}{missed}.", waste(score, 1))
    };
    let ours = first.map(|first| sentence(first.name, first) + " ").unwrap_or_default();
    ours + &sentence("Stock", stock)
}

pub(super) fn cost_model(cost: &Cost, runner: Runner) -> String {
    let Cost { prompt_context, decode_context, table } = cost;
    match (table, runner) {
        (Some(_), _) => format!("{cost}, interpolated from the given cost table"),
        (None, Runner::Gaudi) => format!(
            "{cost}, an estimate from arithmetic: batch × query × (1 + (context + query) / {prompt_context}) for \
             prompts and batch + context / {decode_context} for decode, with context in tokens"
        ),
        (None, _) => "padded tokens, which all count the same".to_owned(),
    }
}

pub(super) fn settings(settings: &Settings) -> Vec<(String, String)> {
    let engine = settings.engine.entries().into_iter().map(|(key, value)| (key.to_owned(), value));
    let shortened = |(name, value): (String, String)| match value.char_indices().nth(VALUE_CHARS) {
        Some((end, _)) => (name, format!("{}…", &value[..end])),
        None => (name, value),
    };
    chain(engine, settings.env.clone()).map(shortened).collect()
}

/// One plan in the first table.
pub(super) struct Column<'a> {
    pub name: &'a str,
    pub graphs: String,
    pub warmup: Option<String>,
    pub waste: String,
    pub exact_waste: String,
    pub missed: Option<String>,
    pub blowup: f64,
    pub coverage: String,
    pub passed: bool,
    /// The first gaps and faults, and what lies beyond the limits.
    pub findings: Vec<String>,
}

impl<'a> Column<'a> {
    pub fn new(judged: &Judged<'a>, per_graph: Option<f64>) -> Result<Self> {
        let (score, check) = (&judged.score, judged.plan.check()?);
        let gaps = check
            .gaps
            .iter()
            .map(|gap| format!("Gap at {} {}: {}", gap.phase, gap.shape, gap.reason));
        let faults = check.faults.iter().map(|fault| format!("Fault: {}", fault.reason));
        let beyond = check.beyond_limits.iter().map(|text| format!("Beyond the limits: {text}"));
        let outside = (check.covered && score.missed_steps > 0).then(|| {
            "The steps with no bucket lie beyond the plan's limits. If that is a surprise, compare its settings \
             with those of the server that the workload came from."
                .to_owned()
        });
        let tally = |count: usize, noun| {
            let or_more = if check.unlisted > 0 { " or more" } else { "" };
            counted(count as u64, noun) + or_more
        };
        Ok(Self {
            name: judged.name,
            graphs: number(score.graphs as u64),
            warmup: per_graph.map(|seconds| duration(seconds * score.graphs as f64)),
            waste: waste(score, 1),
            exact_waste: waste(score, 4),
            missed: (score.missed_steps > 0).then(|| {
                let share = percent(score.missed_steps as f64 / score.steps as f64, 1);
                format!("{} ({share})", number(score.missed_steps))
            }),
            blowup: score.blowup,
            coverage: match (check.covered, check.faults.len()) {
                (true, 0) => "proven".to_owned(),
                (true, faults) => format!("proven, {}", tally(faults, "fault")),
                (false, _) => tally(check.gaps.len(), "gap"),
            },
            passed: check.passed(),
            findings: chain![
                gaps.take(FINDINGS_SHOWN),
                faults.take(FINDINGS_SHOWN),
                outside,
                beyond
            ]
            .collect(),
        })
    }
}

/// What to give the runner for one plan.
pub(super) struct Paste<'a> {
    pub name: &'a str,
    /// The command that prints the lines and writes the file.
    pub command: String,
    pub lines: Result<Lines>,
}

pub(super) struct Lines {
    /// Absent if too long to show.
    pub shell: Option<String>,
    pub needs_file: bool,
    /// Absent if there is none, or it is too long to show.
    pub file: Option<String>,
}

impl<'a> Paste<'a> {
    pub fn new(judged: &Judged<'a>, runner_path: &str) -> Self {
        let short = |text: &String| text.len() <= PASTE_BYTES;
        let lines = judged.plan.export(runner_path).and_then(|export| {
            Ok(Lines {
                shell: Some(export.to_shell()?).filter(short),
                needs_file: judged.gaudi.is_some() && export.file.is_some(),
                file: export.file.filter(short),
            })
        });
        let quoted = |text| shlex::try_quote(text).unwrap_or("FILE".into());
        let mut command = format!("padplan export {}", quoted(judged.name));
        if judged.gaudi.is_some() {
            command += &format!(" -o buckets.txt --runner-path {}", quoted(runner_path));
        }
        Self { name: judged.name, command, lines }
    }
}
