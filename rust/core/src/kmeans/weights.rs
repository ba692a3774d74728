//! Real weights: their conversion to integer supplies, and the rounding of the final flow to labels.

use ndarray::Array2;

use super::SquaredDistances;
use super::dataset::{Assignment, Dataset};
use crate::model::bounds::CountBounds;
use crate::model::problem::check_length;
use crate::numeric::CLUSTER_SIZE_TOLERANCE;
use crate::runtime::try_collect;
use crate::transport::{self, Plan};
use crate::{Error, Result, Runtime};

/// A weight for each point, and limits on the summed weight of each cluster.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    /// Finite and not negative, with a positive sum.
    pub values: &'a [f64],
    /// The minimum weight of each cluster.
    pub lower: &'a [f64],
    /// The maximum weight of each cluster, which may be infinite.
    pub upper: &'a [f64],
}

/// [`Weights`] in integer units.
pub(super) struct Supplies {
    pub values: Vec<i64>,
    pub bounds: CountBounds,
    /// The weight of one unit, which is a power of two.
    pub unit: f64,
}

impl Weights<'_> {
    /// Chooses the smallest unit at which every sum of supplies is exact in `f64`, and every sum of
    /// bounds fits in `i64`.
    pub(super) fn convert_to_supplies(
        &self,
        (row_count, cluster_count): (usize, usize),
    ) -> Result<Supplies> {
        check_length("weights", self.values.len(), row_count)?;
        check_length("lower", self.lower.len(), cluster_count)?;
        check_length("upper", self.upper.len(), cluster_count)?;
        let total: f64 = self.values.iter().sum();
        let mut numbers = self.values.iter().chain(self.lower).chain(self.upper);
        if !(numbers.all(|&x| x >= 0.0) && total > 0.0 && total.is_finite()) {
            let rule = "weights and limits must not be negative, and the total weight must be positive and finite";
            return Err(Error::Argument(rule.into()));
        }
        let bit_count = (61 - cluster_count.ilog2() as i32).min(52);
        let unit = libm::scalbn(1.0, (libm::ilogb(total) + 1 - bit_count).max(f64::MIN_EXP - 53));
        let values = try_collect(self.values.iter().map(|weight| (weight / unit).round() as i64))?;
        let total = values.iter().sum::<i64>() as usize;
        let convert = |limit: &f64| ((limit / unit).round() as usize).min(2 * total);
        let mut lower: Vec<_> = self.lower.iter().map(convert).collect();
        let mut upper: Vec<_> = self.upper.iter().map(convert).collect();
        let tolerance =
            (CLUSTER_SIZE_TOLERANCE * total as f64) as usize + row_count + cluster_count;
        let shortage = lower.iter().sum::<usize>().saturating_sub(total).min(tolerance);
        let surplus = total.saturating_sub(upper.iter().sum()).min(tolerance);
        lower.iter_mut().for_each(|lower| *lower = lower.saturating_sub(shortage));
        upper.iter_mut().filter(|upper| **upper > 0).for_each(|upper| *upper += surplus);
        Ok(Supplies { values, bounds: CountBounds::new(total, &lower, &upper, false)?, unit })
    }

    /// Returns one label for each point, near the flow of `assignment` and within the limits, if
    /// the search finds any. A unit of supply has the weight `unit`.
    pub(super) fn round_to_labels(
        &self,
        dataset: Dataset,
        unit: f64,
        centers: &Array2<f64>,
        assignment: &Assignment,
        runtime: Runtime,
    ) -> Result<Option<Vec<i64>>> {
        let mut plan = Plan {
            counts: assignment.sizes.iter().map(|&size| size as f64 * unit).collect(),
            prices: assignment.prices.clone(),
            ..Plan::default()
        };
        let max_len = dataset.row_count() + assignment.splits.len();
        plan.rows.try_reserve_exact(max_len)?;
        plan.columns.try_reserve_exact(max_len)?;
        plan.amounts.try_reserve_exact(max_len)?;
        plan.costs.try_reserve_exact(max_len)?;
        let costs = &SquaredDistances::new(dataset.points, centers.view())?;
        dataset.for_each_flow(
            costs,
            assignment,
            0..dataset.row_count(),
            |row, cluster, amount, cost| {
                if amount > 0 {
                    plan.rows.push(row as i64);
                    plan.columns.push(cluster as i64);
                    plan.amounts.push(amount as f64 * unit);
                    plan.costs.push(cost);
                }
            },
        )?;
        let problem = transport::Problem {
            upper: self.upper,
            ..transport::Problem::new(costs, self.values, self.lower)
        };
        Ok(transport::round_to_labels(&problem, &plan, runtime)?.map(|rounding| rounding.labels))
    }
}
