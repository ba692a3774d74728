//! The arguments and results of the general model, and `solve_each`.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyList;
use quotamatch::network::{self, Groups, JointLimit, Penalty, Supplies};
use quotamatch::{Error, Settings};

use crate::arrays::{InputVector, copy_counts, copy_vector, try_collect};
use crate::batch::Batch;
use crate::costs::Costs;
use crate::errors::exception;
use crate::model::{Options, Problem, Solution};

/// The type of a limit: `usize` for a count, or `f64` for summed weight.
pub trait Limit: Copy {
    /// The element type of a NumPy array of limits.
    type Element: numpy::Element;

    fn copy_limits(array: &InputVector<Self::Element>) -> PyResult<Vec<Self>>;
}

impl Limit for usize {
    type Element = i64;

    fn copy_limits(array: &InputVector<i64>) -> PyResult<Vec<Self>> {
        copy_counts(array)
    }
}

impl Limit for f64 {
    type Element = f64;

    fn copy_limits(array: &InputVector<f64>) -> PyResult<Vec<Self>> {
        copy_vector(array)
    }
}

/// The constraints beyond a hard bound on each category.
#[derive(FromPyObject)]
pub struct Network<'py, T: Limit> {
    label_counts: Option<InputVector<'py, i64>>,
    excess_costs: Option<InputVector<'py, f64>>,
    deficit_costs: Option<InputVector<'py, f64>>,
    penalty_exponent: f64,
    minimizes_rejected: bool,
    minimizes_deficit: bool,
    minimizes_excess: bool,
    joint_limits: Vec<JointBounds<T>>,
    groups: Option<InputVector<'py, i64>>,
    group_lower: Option<InputVector<'py, T::Element>>,
    group_upper: Option<InputVector<'py, T::Element>>,
    pub group_names: Bound<'py, PyAny>,
}

#[derive(FromPyObject)]
struct JointBounds<T> {
    columns: Vec<usize>,
    lower: T,
    upper: T,
}

/// A copy of a [`Network`], which any thread may read. The default has no constraint.
#[derive(Default)]
pub struct NetworkConstraints<T = usize> {
    label_counts: Option<Vec<i64>>,
    pub excess: OwnedPenalty,
    pub deficit: OwnedPenalty,
    penalty_exponent: Option<f64>,
    pub minimizes_rejected: bool,
    pub joint_limits: Vec<JointLimit<T>>,
    groups: Option<OwnedGroups<T>>,
}

/// The cost of violating the limits on one side.
#[derive(Default)]
pub struct OwnedPenalty {
    costs: Option<Vec<f64>>,
    is_minimized: bool,
}

struct OwnedGroups<T> {
    indices: Vec<i64>,
    lower: Vec<T>,
    upper: Vec<T>,
}

impl OwnedPenalty {
    fn new(costs: Option<&InputVector<f64>>, is_minimized: bool) -> PyResult<Self> {
        Ok(Self { costs: costs.map(copy_vector).transpose()?, is_minimized })
    }

    pub fn as_penalty(&self) -> Penalty<'_> {
        match &self.costs {
            _ if self.is_minimized => Penalty::Minimize,
            Some(costs) => Penalty::Costs(costs),
            None => Penalty::Hard,
        }
    }
}

impl<T: Limit> Network<'_, T> {
    pub fn read_constraints(&self) -> PyResult<NetworkConstraints<T>> {
        let joint_limits =
            self.joint_limits.iter().map(|&JointBounds { ref columns, lower, upper }| JointLimit {
                categories: columns.clone(),
                lower,
                upper,
            });
        Ok(NetworkConstraints {
            label_counts: self.label_counts.as_ref().map(copy_vector).transpose()?,
            excess: OwnedPenalty::new(self.excess_costs.as_ref(), self.minimizes_excess)?,
            deficit: OwnedPenalty::new(self.deficit_costs.as_ref(), self.minimizes_deficit)?,
            penalty_exponent: Some(self.penalty_exponent),
            minimizes_rejected: self.minimizes_rejected,
            joint_limits: joint_limits.collect(),
            groups: match (&self.groups, &self.group_lower, &self.group_upper) {
                (Some(indices), Some(lower), Some(upper)) => Some(OwnedGroups {
                    indices: copy_vector(indices)?,
                    lower: T::copy_limits(lower)?,
                    upper: T::copy_limits(upper)?,
                }),
                _ => None,
            },
        })
    }
}

impl<T> NetworkConstraints<T> {
    pub fn get_groups(&self) -> Option<Groups<'_, T>> {
        let OwnedGroups { indices, lower, upper } = self.groups.as_ref()?;
        Some(Groups { indices, lower, upper })
    }
}

impl NetworkConstraints {
    pub fn extend_problem<'a>(&'a self, base: quotamatch::Problem<'a>) -> network::Problem<'a> {
        network::Problem {
            base,
            supplies: self.label_counts.as_deref().map_or(Supplies::Unit, Supplies::Labels),
            excess: self.excess.as_penalty(),
            deficit: self.deficit.as_penalty(),
            penalty_exponent: self.penalty_exponent.unwrap_or(1.0),
            minimizes_rejected: self.minimizes_rejected,
            joint_limits: &self.joint_limits,
            groups: self.get_groups(),
        }
    }

    /// Hands the vectors of `solution` to NumPy.
    pub fn convert_solution(&self, py: Python, solution: network::Solution) -> PyResult<Solution> {
        let network::Solution {
            flows,
            counts,
            total,
            prices,
            group_prices,
            joint_prices,
            violation_big_m,
            reject_big_m,
            stats,
            ..
        } = solution;
        let labels = flows.labels.into_pyarray(py).into_any();
        let mut solution =
            Solution::from_core(labels, &quotamatch::Solution { counts, total, prices, stats })?;
        solution.costs = Some(flows.costs.into_pyarray(py).unbind());
        (solution.violation_big_m, solution.reject_big_m) = (violation_big_m, reject_big_m);
        if !joint_prices.is_empty() {
            solution.joint_prices = Some(joint_prices.into_pyarray(py).unbind());
        }
        if self.groups.is_some() {
            solution.group_prices = Some(group_prices.into_pyarray(py).unbind());
        }
        Ok(solution)
    }
}

/// Solve problems that each have a `network`. Return a `Solution` or an exception for each.
#[pyfunction]
#[pyo3(signature = (problems, options, seeds, progress_callback, /))]
pub fn solve_each<'py>(
    py: Python<'py>,
    problems: Vec<Problem<'py>>,
    options: Options,
    seeds: InputVector<u64>,
    progress_callback: Option<Py<PyAny>>,
) -> PyResult<Bound<'py, PyList>> {
    let costs = try_collect(problems.iter().map(|problem| Costs::borrow(&problem.costs)))?;
    let views =
        costs.iter().zip(&problems).map(|(costs, problem)| costs.get_view(0, problem.maximize));
    let (views, seeds) = (&try_collect(views)?, copy_vector(&seeds)?);
    let inputs =
        problems.iter().map(|problem| Ok((problem.read_constraints()?, problem.copy_prices()?)));
    let inputs = try_collect(inputs)?;
    let mut solutions = try_collect(problems.iter().map(|_| Ok(None)))?;
    let mut items = inputs.iter().zip(seeds).zip(&mut solutions);
    let driver =
        Batch { views, threads: options.threads, progress_callback: progress_callback.as_ref() };
    let errors = driver.run(
        py,
        |_, _| items.next(),
        |view, item, runtime| {
            let Some((((constraints, prices), seed), output)) = item else {
                return Err(Error::Argument("each problem needs a seed".into()));
            };
            let Some(extension) = &constraints.network else {
                return Err(Error::Argument("each problem needs a network".into()));
            };
            let settings = Settings { seed, ..options.build_settings(prices.as_deref(), runtime) };
            *output = Some(view.with_source(|costs| {
                network::solve(&extension.extend_problem(constraints.bind_costs(costs)), &settings)
            })?);
            Ok(())
        },
        |index, error| Ok(exception(error, &problems[index].get_names())),
    )?;
    let results = PyList::empty(py);
    for (index, (solution, (constraints, _))) in solutions.into_iter().zip(&inputs).enumerate() {
        match solution.zip(constraints.network.as_ref()) {
            Some((solution, extension)) => {
                results.append(extension.convert_solution(py, solution)?)?
            }
            None => results.append(errors.get_item(index)?)?,
        }
    }
    Ok(results)
}
