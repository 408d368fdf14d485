//! One offline page that compares plans with stock: first the answer, then the pictures.
//!
//! ```
//! use padplan::histogram::{Counts, Observation};
//! use padplan::report::Report;
//! use padplan::{Histogram, Plan, Runner, Settings};
//!
//! let mut workload = Histogram::default();
//! let sizes = workload.series.entry(Histogram::TOKENS.into()).or_default();
//! sizes.insert(Observation::of(21), Counts { unordered: 1000, ..Counts::default() });
//!
//! let settings = Settings::new(Runner::Vllm);
//! let (plans, stock) = ([("mine".to_owned(), Plan::new(&settings)?)], Plan::stock(&settings)?);
//! let mut page = Vec::new();
//! Report { per_graph: Some(0.5), ..Report::new(&plans, &stock, &workload) }.write_html(&mut page)?;
//! assert!(page.starts_with(b"<!doctype html>"));
//! # Ok::<(), padplan::Error>(())
//! ```

mod answer;
mod buckets;
mod chart;
mod curve;
mod scale;
mod traffic;
mod words;

use std::collections::BTreeMap;
use std::io::Write;

use askama::Template;
use itertools::{Itertools, chain};

use self::answer::{Column, Paste};
use self::buckets::BucketLists;
use self::chart::Figure;
use self::curve::Tradeoff;
use crate::fit::{self, Options, Score};
use crate::plan::DEFAULT_RUNNER_PATH;
use crate::runner::Freedom;
use crate::runner::gaudi::{Gaudi, PROMPT};
use crate::{Error, Extent, Histogram, Plan, Result, Runner};

/// Further plans are scored and not drawn, which keeps the page small.
const PLANS_DRAWN: usize = 3;
const SOURCES_NAMED: usize = 6;

/// What a page is made from. Start from [`Report::new`].
#[derive(Clone, Debug)]
pub struct Report<'a> {
    /// The plans to compare, each with the name of its file. There may be none.
    pub plans: &'a [(String, Plan)],
    /// The runner's own plan.
    pub stock: &'a Plan,
    /// The traffic to judge them on.
    pub workload: &'a Histogram,
    /// The names of the workload's files.
    pub sources: Vec<String>,
    /// The cost model, and the choices of the fits on the curve.
    pub options: Options,
    /// The seconds that one graph takes to warm, if known.
    pub per_graph: Option<f64>,
    /// Whether to draw waste against graphs, which takes a fit for each point.
    pub curve: bool,
    /// Where the runner will find Gaudi's bucket file.
    pub runner_path: &'a str,
}

impl<'a> Report<'a> {
    /// A report with the default cost model and the curve, and without a warm-up time.
    pub fn new(plans: &'a [(String, Plan)], stock: &'a Plan, workload: &'a Histogram) -> Self {
        Self {
            plans,
            stock,
            workload,
            sources: Vec::new(),
            options: Options::default(),
            per_graph: None,
            curve: true,
            runner_path: DEFAULT_RUNNER_PATH,
        }
    }

    /// Writes the page, which has no script and makes no request. The same input gives the same bytes.
    pub fn write_html(&self, mut out: impl Write) -> Result<()> {
        self.validate()?;
        let named = self.plans.iter().map(|(name, plan)| (name.as_str(), plan));
        let plans: Vec<Judged<'_>> =
            named.map(|(name, plan)| Judged::new(name, plan, self)).try_collect()?;
        let stock = Judged::new("stock", self.stock, self)?;
        let drawn = chain(plans.iter().take(PLANS_DRAWN), [&stock]).collect_vec();
        let page = Page {
            runner: self.stock.runner(),
            steps: words::counted(stock.score.steps, "step"),
            sources: words::some_of(self.sources.iter(), SOURCES_NAMED),
            has_phases: stock.served.len() > 1,
            headline: answer::headline(plans.first(), &stock),
            columns: chain(&plans, [&stock])
                .map(|judged| Column::new(judged, self.per_graph))
                .try_collect()?,
            cost_model: answer::cost_model(&self.options.cost, self.stock.runner()),
            per_graph: self.per_graph.map(words::duration),
            has_ranges: chain(&plans, [&stock]).any(|judged| judged.score.waste_range.is_some()),
            pastes: plans.iter().map(|judged| Paste::new(judged, self.runner_path)).collect(),
            undrawn: plans.len().saturating_sub(PLANS_DRAWN),
            traffic: traffic::figures(&drawn, self.workload)?,
            tradeoff: self.curve.then(|| Tradeoff::new(self, &drawn[..drawn.len() - 1])),
            buckets: drawn.iter().map(|judged| BucketLists::new(judged)).collect(),
            settings: answer::settings(self.stock.settings()),
        };
        Ok(page.write_into(&mut out)?)
    }

    fn validate(&self) -> Result<()> {
        if self.per_graph.is_some_and(|seconds| !(seconds > 0.0 && seconds <= 1e9)) {
            return Err(Error::setting("per_graph", "must be above 0 and at most 1e9 seconds"));
        }
        let runner = self.stock.runner();
        match self.plans.iter().find(|(_, plan)| plan.runner() != runner) {
            Some((name, plan)) => Err(Error::setting(
                name,
                format!("is for {}, and stock for {runner}", plan.runner()),
            )),
            None => Ok(()),
        }
    }
}

/// A plan with its score on the whole workload.
struct Judged<'a> {
    name: &'a str,
    plan: &'a Plan,
    score: Score,
    gaudi: Option<&'a Gaudi>,
    /// The steps of each graph that ran, by phase.
    served: BTreeMap<String, BTreeMap<Extent, u64>>,
}

impl<'a> Judged<'a> {
    fn new(name: &'a str, plan: &'a Plan, report: &Report<'_>) -> Result<Self> {
        let score = fit::score(plan, report.workload, &report.options.cost)?;
        let mut served: BTreeMap<String, BTreeMap<Extent, u64>> = BTreeMap::new();
        for used in &score.usage {
            served.entry(used.phase.clone()).or_default().insert(used.bucket, used.steps);
        }
        let gaudi = match plan.model().freedom(plan.listed())? {
            Freedom::Gaudi(gaudi) => Some(gaudi),
            Freedom::Ladders { .. } => None,
        };
        Ok(Self { name, plan, score, gaudi, served })
    }

    /// Each bucket of `phase` with the steps that ran its graph.
    fn buckets(&self, phase: &'a str) -> impl Iterator<Item = (Extent, u64)> + Clone {
        let served = self.served.get(phase);
        let buckets = self.plan.phase(phase).ok().into_iter().flat_map(|phase| phase.buckets());
        buckets.map(move |bucket| {
            let graph = match self.gaudi.zip(bucket.shape()) {
                Some((gaudi, shape)) => gaudi.graph_of(shape, phase == PROMPT).into(),
                None => bucket,
            };
            (bucket, served.and_then(|served| served.get(&graph)).copied().unwrap_or(0))
        })
    }
}

#[derive(Template)]
#[template(path = "page.html", whitespace = "minimize")]
struct Page<'a> {
    runner: Runner,
    steps: String,
    sources: String,
    has_phases: bool,
    headline: String,
    columns: Vec<Column<'a>>,
    cost_model: String,
    per_graph: Option<String>,
    has_ranges: bool,
    pastes: Vec<Paste<'a>>,
    undrawn: usize,
    traffic: Vec<Figure>,
    tradeoff: Option<Result<Tradeoff>>,
    buckets: Vec<BucketLists<'a>>,
    settings: Vec<(String, String)>,
}
