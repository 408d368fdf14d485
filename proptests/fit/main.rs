//! The fitter against brute force, an outside solver and the five promises.

mod gaudi_optimum;
mod one_axis;
#[path = "../../tests/support/oracle.rs"]
mod oracle;
mod promises;
#[path = "../../tests/support/mod.rs"]
mod support;

use padplan::histogram::{Counts, Observation};
use padplan::{Extent, Histogram};

/// A workload with no order, from (series, shape, steps).
fn workload<'a>(steps: impl IntoIterator<Item = (&'a str, Extent, u64)>) -> Histogram {
    let mut histogram = Histogram::default();
    for (series, shape, count) in steps {
        let series = histogram.series.entry(series.to_owned()).or_default();
        let counts: &mut Counts = series.entry(Observation::of(shape)).or_default();
        counts.unordered += count;
    }
    histogram
}
