//! The proof that every reachable shape runs a graph that warm-up ran.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use super::config::Gaudi;
use super::corners::Corner;
use super::serve::Server;
use super::{DECODE, PROMPT};
use crate::runner::{Check, FaultKind};
use crate::{BucketSet, Result, Shape};

/// The graphs that warm-up runs; there may be none.
struct Warmed(Option<BucketSet>);

impl Warmed {
    fn has(&self, graph: Shape) -> bool {
        self.0.as_ref().is_some_and(|graphs| graphs.contains(graph))
    }

    /// Adds the corner as a gap, unless it runs a warmed graph.
    fn judge(&self, phase: &str, corner: Corner, findings: &mut Check) {
        if !corner.graph.is_some_and(|graph| self.has(graph)) {
            findings.gap(phase, corner.sent, Reason(corner));
        }
    }
}

/// Worded only if the gap is listed.
struct Reason(Corner);

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Corner { sent, needed, graph, beside } = self.0;
        if let Some(other) = beside {
            write!(f, "beside a rank with {other}, ")?;
        } else if needed.batch != sent.batch {
            write!(f, "with all drafts it needs {needed}, and ")?;
        } else if needed != sent {
            write!(f, "where it reaches block id {}, ", needed.blocks - 1)?;
        }
        match graph {
            Some(graph) => write!(f, "it runs as {graph}, which warm-up never runs"),
            None => f.write_str("no bucket is large enough"),
        }
    }
}

impl Gaudi {
    pub(super) fn check_buckets(
        &self,
        prompt: &BucketSet,
        base: &BucketSet,
        stock: bool,
        findings: &mut Check,
    ) -> Result<()> {
        let kept_prompt = |bucket: Shape| {
            (self.keeps_prompt(bucket) && (stock || bucket.query > 1)).then_some(bucket)
        };
        let prompts = loaded(PROMPT, prompt, kept_prompt, findings);
        let decodes = loaded(DECODE, base, |bucket| self.kept_decode(bucket), findings);
        let server =
            self.server(prompts.as_ref().unwrap_or(prompt), decodes.as_ref().unwrap_or(base))?;
        if prompts.is_some() {
            server.check_prompts(findings);
        }
        if decodes.is_some() {
            server.check_decodes(findings);
        }
        Ok(())
    }
}

/// What the runner makes of the listed buckets.
fn loaded(
    phase: &str,
    listed: &BucketSet,
    kept: impl Fn(Shape) -> Option<Shape>,
    findings: &mut Check,
) -> Option<BucketSet> {
    let mut unchanged = true;
    for bucket in listed.iter().filter(|&bucket| kept(bucket) != Some(bucket)) {
        unchanged = false;
        let fate = match kept(bucket) {
            Some(lowered) => format!("lowers it to {lowered}"),
            None if bucket.query == 1 && phase == PROMPT => {
                "reads a query of 1 in a bucket file as decode".to_owned()
            }
            None => "drops it as out of the engine's range".to_owned(),
        };
        findings.fault(FaultKind::Unloadable, format_args!("{phase} {bucket}: the runner {fate}"));
    }
    let loaded = if unchanged {
        Some(listed.clone())
    } else {
        BucketSet::new(listed.iter().filter_map(kept)).ok()
    };
    if loaded.is_none() {
        findings.gap(
            phase,
            Shape::new(1, 1, u64::from(phase == DECODE)),
            "the runner keeps no bucket of this phase",
        );
    }
    loaded
}

impl Server<'_> {
    pub(super) fn check_prompts(&self, findings: &mut Check) {
        let mut graphs = Vec::new();
        for bucket in self.prompt.iter() {
            self.warm_prompt(bucket, |graph| {
                graphs.extend((graphs.last() != Some(&graph)).then_some(graph))
            });
        }
        graphs.sort_unstable();
        let warmed = Warmed(BucketSet::new(graphs.into_iter().dedup()).ok());
        // Merged prefill takes only the query from a bucket, so one that warms a graph of that query does its job.
        let warms_its_row = |bucket: Shape| {
            let mut found = false;
            self.warm_prompt(bucket, |graph| found |= graph.query == bucket.query);
            found
        };
        for bucket in self.prompt.iter().filter(|&bucket| {
            !(warmed.has(self.gaudi.graph_of(bucket, true))
                || (self.gaudi.merged && warms_its_row(bucket)))
        }) {
            let why = match bucket.query > self.gaudi.budget {
                true => "warm-up skips a query above the token budget",
                false => "its warm-up requests land on another bucket",
            };
            findings.fault(FaultKind::Cold, format_args!("prompt {bucket}: {why}"));
        }
        let mut used = BTreeMap::new();
        self.prompt_corners(|corner| {
            warmed.judge(PROMPT, corner, findings);
            if let Some(graph) =
                corner.graph.filter(|&graph| self.gaudi.ranks > 1 && warmed.has(graph))
            {
                used.entry(graph).or_insert(corner.sent);
            }
        });
        check_ranks(&used.into_iter().collect_vec(), &warmed, findings);
    }

    pub(super) fn check_decodes(&self, findings: &mut Check) {
        let gaudi = self.gaudi;
        for row in self.decode.rows().filter(|row| row.batch > gaudi.budget) {
            let reason = format!(
                "decode batch {} is above the token budget, so warm-up overruns a buffer",
                row.batch
            );
            findings.fault(FaultKind::Unloadable, reason);
        }
        let warmed = Warmed(
            BucketSet::new(self.decode.iter().filter_map(|bucket| self.warm_decode(bucket))).ok(),
        );
        // Speculation derives buckets beyond the cache in every plan. They run as the first of them, and harm nothing.
        let shadowed = |bucket: Shape| {
            let first = self.second_lookup(bucket.batch, bucket.blocks.min(gaudi.cache));
            first.is_some_and(|first| first != bucket && !self.base.contains(first))
        };
        for bucket in self
            .base
            .iter()
            .filter(|&bucket| !warmed.has(gaudi.graph_of(bucket, false)) && !shadowed(bucket))
        {
            findings.fault(
                FaultKind::Cold,
                format_args!("decode {bucket}: its warm-up requests land on another bucket"),
            );
        }
        self.decode_corners(|corner| warmed.judge(DECODE, corner, findings));
    }
}

/// Ranks run the axis-wise maximum of their graphs. `used` has each graph in order, with a shape that runs it.
fn check_ranks(used: &[(Shape, Shape)], warmed: &Warmed, findings: &mut Check) {
    let mut judge = |(graph, sent): (Shape, Shape), (other_graph, other): (Shape, Shape)| {
        let corner = Corner {
            sent,
            needed: sent,
            graph: Some(graph.join(other_graph)),
            beside: Some(other),
        };
        warmed.judge(PROMPT, corner, findings);
        findings.unlisted == 0 || findings.covered
    };
    let (single, batched) = used.split_at(used.partition_point(|(graph, _)| graph.batch == 1));
    // Each context of a shorter query meets the smallest graph of each longer one.
    let mut shorter: BTreeMap<u64, (Shape, Shape)> = BTreeMap::new();
    for row in single.chunk_by(|(a, _), (b, _)| a.query == b.query) {
        for &other in shorter.range(row[0].0.blocks..).map(|(_, other)| other) {
            judge(row[0], other);
        }
        shorter.extend(row.iter().map(|&entry| (entry.0.blocks, entry)));
    }
    // These pairs are many, but nearly all are gaps, so the list is soon full.
    batched.iter().cartesian_product(used).all(|(&entry, &other)| judge(entry, other));
}
