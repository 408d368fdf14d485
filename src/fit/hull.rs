//! Minima over a sliding window of lines, which turns the one-axis programme from quadratic into `n log n`
//! without asking that costs rise with size.

#[derive(Clone, Copy)]
struct Line {
    slope: f64,
    offset: f64,
    index: usize,
}

/// The lower envelope of lines that arrive with falling slopes.
#[derive(Default)]
struct Hull(Vec<Line>);

impl Hull {
    fn add(&mut self, line: Line) {
        if !line.offset.is_finite()
            || self
                .0
                .last()
                .is_some_and(|last| last.slope == line.slope && last.offset <= line.offset)
        {
            return;
        }
        self.0.pop_if(|last| last.slope == line.slope);
        while let [.., a, b] = self.0[..]
            && (line.offset - a.offset) * (a.slope - b.slope)
                <= (b.offset - a.offset) * (a.slope - line.slope)
        {
            self.0.pop();
        }
        self.0.push(line);
    }

    fn improve(&self, x: f64, best: &mut (f64, usize)) {
        let value = |at: usize| self.0[at].offset + self.0[at].slope * x;
        let Some(mut high) = self.0.len().checked_sub(1) else { return };
        let mut low = 0;
        while low < high {
            let middle = (low + high) / 2;
            if value(middle + 1) < value(middle) { low = middle + 1 } else { high = middle }
        }
        if value(low) < best.0 {
            *best = (value(low), self.0[low].index);
        }
    }
}

/// For each `j`, the least `offsets[i] - rising[i] * xs[j]` over `i` in `firsts[j]..j`, and that `i`.
/// `rising` and `firsts` never fall.
pub(super) fn window_minima(
    offsets: &[f64],
    rising: &[f64],
    xs: &[f64],
    firsts: &[usize],
) -> Vec<(f64, usize)> {
    let mut minima = vec![(f64::INFINITY, 0); xs.len()];
    let mut pivot = 1;
    while pivot < xs.len() {
        // The windows that reach below the pivot have a part that grows leftward and a part that grows rightward.
        let end = (pivot + firsts[pivot..].partition_point(|&first| first < pivot)).max(pivot + 1);
        let (mut left, mut right, mut lowest) = (Hull::default(), Hull::default(), pivot);
        for j in (pivot..end).rev() {
            while lowest > firsts[j] {
                lowest -= 1;
                left.add(Line { slope: rising[lowest], offset: offsets[lowest], index: lowest });
            }
            left.improve(-xs[j], &mut minima[j]);
        }
        for j in pivot + 1..end {
            right.add(Line { slope: -rising[j - 1], offset: offsets[j - 1], index: j - 1 });
            right.improve(xs[j], &mut minima[j]);
        }
        pivot = end;
    }
    minima
}
