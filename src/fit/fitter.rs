//! The course of a fit: the budget, the trial on later steps, and the final plan.

use std::iter::successors;
use std::{panic, thread};

use itertools::Itertools;

use super::demand::{Demand, Part};
use super::gaudi::{GaudiFit, lower_bound};
use super::ladders::LadderFit;
use super::score::{blowup, score_part};
use super::{Aim, Budget, Curve, Fit, Optimiser, Options, Score, Summary, Trial};
use crate::runner::Freedom;
use crate::{Error, Histogram, Plan, Result, Settings};

/// The search for the fewest graphs under a bound on waste gives up here.
const MOST_GRAPHS_TRIED: usize = 2048;
const CURVE_POINTS: i32 = 10;

pub(super) struct Fitter<'a> {
    stock: &'a Plan,
    /// The stock plan, mended.
    covered: &'a Plan,
    freedom: Freedom<'a>,
    demand: Option<Demand>,
    options: &'a Options,
}

impl Fitter<'_> {
    pub fn with<T>(
        settings: &Settings,
        workload: Option<&Histogram>,
        options: &Options,
        job: impl FnOnce(&Fitter<'_>) -> Result<T>,
    ) -> Result<T> {
        options.validate()?;
        let stock = Plan::stock(settings)?;
        let covered = stock.mended()?;
        let freedom = covered.model().freedom(covered.listed())?;
        options.cost.validate(matches!(freedom, Freedom::Gaudi(_)))?;
        let demand =
            workload.map(|workload| Demand::new(&covered, &freedom, workload)).transpose()?;
        job(&Fitter { stock: &stock, covered: &covered, freedom, demand, options })
    }

    pub fn fit(&self) -> Result<Fit> {
        let Some(demand) = &self.demand else { return self.least_blowup() };
        let (seen, judged) = parts(demand);
        let on_all = || self.optimiser(self.aim(Part::All));
        let on_earlier = |budget| (seen != judged).then(|| self.trial_plan(budget)).transpose();
        let (budget, plan, tried) = if let Budget::Waste(most) = self.options.budget {
            let plan = self.fewest_within(&mut *on_all()?, demand, most)?;
            let tried = on_earlier(plan.graphs());
            (plan.graphs(), plan, tried)
        } else {
            let budget = self.graphs_allowed()?;
            let (plan, tried) =
                side_by_side(|| self.solve(&mut *on_all()?, budget), || on_earlier(budget));
            (budget, plan?, tried)
        };
        let tried = tried?.unwrap_or_else(|| plan.clone());
        let trial = Trial {
            held_out: seen != judged,
            fitted: self.score(&tried, demand, judged)?,
            stock: self.score(self.stock, demand, judged)?,
        };
        let kept_stock = self.covered.graphs() <= budget && {
            let covered = self.score(self.covered, demand, judged)?;
            // As little waste from fewer graphs is a gain too.
            let gains = (trial.fitted.waste, plan.graphs()) < (covered.waste, covered.graphs);
            !gains
                && covered.blowup <= self.options.max_blowup
                && self.meets_waste_bound(self.covered, demand)?
        };
        let plan = if kept_stock { self.covered.clone() } else { plan };
        let whole = self.score(&plan, demand, Part::All)?;
        let summary = Summary {
            kept_stock,
            trial: Some(trial),
            waste: Some(whole.waste),
            // A kept stock plan need not be aligned.
            lower_bound: self
                .lower_bound(demand, budget, &whole)?
                .map(|bound| if kept_stock { bound.min(whole.waste) } else { bound }),
            ..self.summary(&plan, budget, whole.blowup)
        };
        Ok(Fit { plan, summary })
    }

    pub fn curve(&self) -> Result<Curve> {
        let demand = self
            .demand
            .as_ref()
            .ok_or_else(|| Error::missing("workload", "a curve shows waste on one"))?;
        let (seen, judged) = parts(demand);
        let mut optimiser = self.optimiser(self.aim(seen))?;
        let fewest = optimiser.fewest();
        let most = (2 * self.stock.graphs()).min(MOST_GRAPHS_TRIED / 4).max(2 * fewest);
        let ratio = (most as f64 / fewest as f64).powf(1.0 / f64::from(CURVE_POINTS - 1));
        let budgets =
            (0..CURVE_POINTS).map(|point| (fewest as f64 * ratio.powi(point)).round() as usize);
        let budgets = budgets
            .chain(Some(self.stock.graphs()).filter(|graphs| (fewest..most).contains(graphs)));
        let budgets = budgets.sorted().dedup().collect_vec();
        let scores = |optimiser: &mut dyn Optimiser, budgets: &[usize]| -> Result<Vec<Score>> {
            budgets
                .iter()
                .map(|&budget| self.score(&self.solve(optimiser, budget)?, demand, judged))
                .collect()
        };
        let (small, large) = budgets.split_at(budgets.len().div_ceil(2));
        let (small, large) = side_by_side(
            || scores(&mut *optimiser, small),
            || scores(&mut *self.optimiser(self.aim(seen))?, large),
        );
        let mut points = [small?, large?].concat();
        points.sort_by_key(|point| point.graphs);
        points.dedup_by_key(|point| point.graphs);
        Ok(Curve {
            held_out: seen != judged,
            points,
            stock: self.score(self.stock, demand, judged)?,
        })
    }

    /// A fit to the earlier steps. They give other candidates, which may need a graph more than the budget.
    fn trial_plan(&self, budget: usize) -> Result<Plan> {
        let mut optimiser = self.optimiser(self.aim(Part::Earlier))?;
        match self.solve(&mut *optimiser, budget) {
            Err(Error::Budget { smallest, .. }) => self.solve(&mut *optimiser, smallest),
            other => other,
        }
    }

    fn aim(&self, part: Part) -> Aim<'_> {
        Aim {
            options: self.options,
            demand: self.demand.as_ref(),
            part,
            blowup: self.options.max_blowup,
        }
    }

    fn optimiser<'a>(&'a self, aim: Aim<'a>) -> Result<Box<dyn Optimiser + 'a>> {
        Ok(match &self.freedom {
            Freedom::Ladders { axes, graphs_per_rung } => {
                Box::new(LadderFit::new(self.covered.listed(), axes, *graphs_per_rung, &aim)?)
            }
            Freedom::Gaudi(gaudi) => Box::new(GaudiFit::new(gaudi, aim)?),
        })
    }

    fn solve(&self, optimiser: &mut dyn Optimiser, budget: usize) -> Result<Plan> {
        self.covered.replaced(optimiser.solve(budget)?)
    }

    fn score(&self, plan: &Plan, demand: &Demand, part: Part) -> Result<Score> {
        score_part(plan, demand, part, &self.options.cost)
    }

    fn summary(&self, plan: &Plan, budget: usize, blowup: f64) -> Summary {
        let (graphs, stock_graphs) = (plan.graphs(), self.stock.graphs());
        Summary {
            budget,
            graphs,
            stock_graphs,
            blowup,
            kept_stock: false,
            trial: None,
            waste: None,
            lower_bound: None,
        }
    }

    fn graphs_allowed(&self) -> Result<usize> {
        match self.options.budget {
            Budget::Stock => Ok(self.stock.graphs()),
            Budget::Graphs(graphs) => Ok(graphs),
            // 0.3 / 0.1 is just under 3.
            Budget::Warmup { seconds, per_graph } => Ok((seconds / per_graph + 1e-9) as usize),
            Budget::Waste(_) => Err(Error::missing(
                "workload",
                "waste is measured on one; give --workload or another budget",
            )),
        }
    }

    fn meets_waste_bound(&self, plan: &Plan, demand: &Demand) -> Result<bool> {
        let Budget::Waste(most) = self.options.budget else { return Ok(true) };
        Ok(self.score(plan, demand, Part::All)?.waste <= most)
    }

    /// Doubles the budget until waste is within `most`, then halves the distance to the last that failed.
    fn fewest_within(
        &self,
        optimiser: &mut dyn Optimiser,
        demand: &Demand,
        most: f64,
    ) -> Result<Plan> {
        let fewest = optimiser.fewest();
        let mut attempt = |budget| {
            let plan = self.solve(optimiser, budget)?;
            Ok::<_, Error>((self.score(&plan, demand, Part::All)?.waste, plan))
        };
        let (mut failed, mut least) = (fewest - 1, (f64::INFINITY, 0));
        for budget in successors(Some(fewest), |&budget| {
            (budget < MOST_GRAPHS_TRIED).then_some((2 * budget).min(MOST_GRAPHS_TRIED))
        }) {
            let (waste, mut best) = attempt(budget)?;
            if waste > most {
                (failed, least) =
                    (budget, if waste < least.0 { (waste, best.graphs()) } else { least });
                continue;
            }
            while failed + 1 < best.graphs() {
                let middle = (failed + best.graphs()) / 2;
                match attempt(middle)? {
                    (waste, plan) if waste <= most => best = plan,
                    _ => failed = middle,
                }
            }
            return Ok(best);
        }
        let problem = format!(
            "is out of reach; the least found is {:.2}%, with {} graphs",
            100.0 * least.0,
            least.1
        );
        Err(Error::setting("max_waste", problem))
    }

    /// Halves the bound's interval until the budget just allows it.
    fn least_blowup(&self) -> Result<Fit> {
        let budget = self.graphs_allowed()?;
        let within = |blowup| self.optimiser(Aim { blowup, ..self.aim(Part::All) });
        let mut best = within(self.options.max_blowup)?;
        if best.fewest() <= budget {
            let (mut low, mut high) = (1.0, self.options.max_blowup.min(1e9));
            // Ladders are quick enough to be settled to the last digit.
            for _ in 0..if matches!(self.freedom, Freedom::Gaudi(_)) { 8 } else { 50 } {
                let middle = f64::sqrt(low * high);
                let mut optimiser = within(middle)?;
                if optimiser.fewest() <= budget {
                    (best, high) = (optimiser, middle)
                } else {
                    low = middle
                }
            }
        }
        let plan = self.solve(&mut *best, budget)?;
        Ok(Fit { summary: self.summary(&plan, budget, blowup(&plan, &self.options.cost)?), plan })
    }

    fn lower_bound(&self, demand: &Demand, budget: usize, reached: &Score) -> Result<Option<f64>> {
        if let Freedom::Gaudi(gaudi) = &self.freedom {
            return Ok(lower_bound(gaudi, &self.aim(Part::All), budget, reached));
        }
        // Without the hedge, and on the shapes that are scored, the programme finds the optimum itself.
        let options = Options { hedge: 0.0, ..self.options.clone() };
        let mut exact = demand.clone();
        exact.0.iter_mut().flatten().for_each(|need| need.high = need.low);
        let mut optimiser =
            self.optimiser(Aim { options: &options, demand: Some(&exact), ..self.aim(Part::All) })?;
        Ok(Some(self.score(&self.solve(&mut *optimiser, budget)?, &exact, Part::All)?.waste))
    }
}

/// The steps to fit on and those to judge on.
fn parts(demand: &Demand) -> (Part, Part) {
    if demand.is_ordered() { (Part::Earlier, Part::Later) } else { (Part::All, Part::All) }
}

/// Runs `second` on a thread of its own, or after `first` where there are no threads. Neither sees the other.
fn side_by_side<A, B: Send>(first: impl FnOnce() -> A, second: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|scope| match thread::Builder::new().spawn_scoped(scope, &second) {
        Ok(running) => {
            (first(), running.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
        }
        Err(_) => (first(), second()),
    })
}
