//! What a shape costs: by arithmetic, or by measured times.

use std::fmt;

use itertools::Itertools;

use crate::runner::gaudi::{DECODE, PROMPT};
use crate::{Error, Result, Shape};

/// A step's fixed cost in token equivalents, which keeps the blow-up of tiny steps in proportion.
pub(super) const STEP_COST: f64 = 256.0;

/// How waste is counted. The default is padded tokens on one axis and token equivalents on Gaudi.
///
/// The two constants are estimates from arithmetic for a model of about 8B parameters, not measurements.
#[derive(Clone, Debug, PartialEq)]
pub struct Cost {
    /// The context, in tokens, at which attention doubles the cost of a prompt token.
    pub prompt_context: f64,
    /// The context, in tokens, that costs as much to read in decode as one token costs to compute.
    pub decode_context: f64,
    /// Measured times, which replace the model for waste. Blow-up is always modelled.
    pub table: Option<CostTable>,
}

impl Default for Cost {
    fn default() -> Self {
        Self { prompt_context: 32768.0, decode_context: 512.0, table: None }
    }
}

/// Measured milliseconds, by tokens or by Gaudi shape.
#[derive(Clone, Debug, PartialEq)]
pub struct CostTable(Measured);

#[derive(Clone, Debug, PartialEq)]
enum Measured {
    Tokens(Vec<(f64, f64)>),
    Shapes { prompt: Vec<(Shape, f64)>, decode: Vec<(Shape, f64)> },
}

/// Sorts the rows and takes the mean of repeated measurements.
fn averaged<K: Ord + Copy>(
    name: &str,
    rows: impl IntoIterator<Item = (K, f64)>,
) -> Result<Vec<(K, f64)>> {
    let rows = rows.into_iter().sorted_by_key(|&(key, _)| key).collect_vec();
    if rows.is_empty() {
        return Err(Error::input(format!("the cost table has no {name} row")));
    }
    if let Some((_, ms)) = rows.iter().find(|(_, ms)| !CostTable::is_time(*ms)) {
        return Err(Error::setting("ms", format!("must be above 0 and at most 1e9, not {ms}")));
    }
    let mean = |same: &[(K, f64)]| {
        (same[0].0, same.iter().map(|(_, ms)| ms).sum::<f64>() / same.len() as f64)
    };
    Ok(rows.chunk_by(|a, b| a.0 == b.0).map(mean).collect())
}

impl CostTable {
    /// From `(tokens, ms)`: linear between rows, level below the first, proportional above the last.
    /// More tokens may take less time. On Gaudi a shape is looked up by its token equivalents.
    pub fn by_tokens(rows: impl IntoIterator<Item = (u64, f64)>) -> Result<Self> {
        let rows = averaged("measured", rows)?;
        if rows[0].0 == 0 {
            return Err(Error::setting("tokens", "must be at least 1, not 0"));
        }
        Ok(Self(Measured::Tokens(
            rows.into_iter().map(|(tokens, ms)| (tokens as f64, ms)).collect(),
        )))
    }

    /// From `(shape, ms)` of each Gaudi phase. Between shapes, the model is scaled to the measurements nearby.
    pub fn by_shapes(
        prompt: impl IntoIterator<Item = (Shape, f64)>,
        decode: impl IntoIterator<Item = (Shape, f64)>,
    ) -> Result<Self> {
        Ok(Self(Measured::Shapes {
            prompt: averaged(PROMPT, prompt)?,
            decode: averaged(DECODE, decode)?,
        }))
    }

    pub(super) fn is_time(ms: f64) -> bool {
        ms > 0.0 && ms <= 1e9
    }
}

fn interpolate(rows: &[(f64, f64)], tokens: f64) -> f64 {
    let after = rows.partition_point(|&(measured, _)| measured < tokens);
    let (x0, y0) = rows[after.saturating_sub(1)];
    match rows.get(after) {
        None => y0 * tokens / x0,
        Some(_) if after == 0 => y0,
        Some(&(x1, y1)) => y0 + (y1 - y0) * (tokens - x0) / (x1 - x0),
    }
}

impl Cost {
    pub(super) fn validate(&self, three_axes: bool) -> Result<()> {
        for (name, value) in
            [("prompt_context", self.prompt_context), ("decode_context", self.decode_context)]
        {
            if !(1.0..=1e12).contains(&value) {
                return Err(Error::setting(name, format!("must be from 1 to 1e12, not {value}")));
            }
        }
        if !three_axes && matches!(self.table, Some(CostTable(Measured::Shapes { .. }))) {
            return Err(Error::setting(
                "cost",
                "a table of shapes is for gaudi; this runner takes `tokens,ms`",
            ));
        }
        Ok(())
    }

    /// The cost of a size on one axis.
    pub(super) fn of_size(&self, size: u64) -> f64 {
        match &self.table {
            Some(CostTable(Measured::Tokens(rows))) => interpolate(rows, size as f64),
            _ => size as f64,
        }
    }

    pub(super) fn of_phase(&self, is_prompt: bool, block: u64) -> ShapeCost<'_> {
        let mut pricer =
            ShapeCost { cost: self, is_prompt, block: block as f64, anchors: Vec::new() };
        if let Some(CostTable(Measured::Shapes { prompt, decode })) = &self.table {
            let rows = if is_prompt { prompt } else { decode }.iter();
            pricer.anchors = rows
                .map(|&(shape, ms)| (place(shape), ms / (STEP_COST + pricer.modelled(shape))))
                .collect();
        }
        pricer
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.table.is_some() {
            "measured milliseconds"
        } else {
            "modelled token equivalents"
        })
    }
}

/// The costs of one Gaudi phase.
pub(super) struct ShapeCost<'a> {
    cost: &'a Cost,
    is_prompt: bool,
    block: f64,
    /// Where each measurement lies, and its milliseconds for a token equivalent.
    anchors: Vec<([f64; 3], f64)>,
}

/// Shapes are near each other by ratio, not by difference.
fn place(shape: Shape) -> [f64; 3] {
    <[u64; 3]>::from(shape).map(|size| (size as f64).ln_1p())
}

impl ShapeCost<'_> {
    pub fn modelled(&self, shape: Shape) -> f64 {
        let (batch, query, context) =
            (shape.batch as f64, shape.query as f64, shape.blocks as f64 * self.block);
        if self.is_prompt {
            batch * query * (1.0 + (context + query) / self.cost.prompt_context)
        } else {
            batch + context / self.cost.decode_context
        }
    }

    pub fn of(&self, shape: Shape) -> f64 {
        match &self.cost.table {
            None => self.modelled(shape),
            Some(CostTable(Measured::Tokens(rows))) => interpolate(rows, self.modelled(shape)),
            Some(CostTable(Measured::Shapes { .. })) => {
                let here = place(shape);
                let (sum, weights) =
                    self.anchors.iter().fold((0.0, 0.0), |(sum, weights), (there, rate)| {
                        let squared: f64 =
                            here.iter().zip(there).map(|(a, b)| (a - b) * (a - b)).sum();
                        let weight = 1.0 / (squared * squared + 1e-60);
                        (sum + weight * rate, weights + weight)
                    });
                (STEP_COST + self.modelled(shape)) * sum / weights
            }
        }
    }
}
