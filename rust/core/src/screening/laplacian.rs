//! Linear systems in the Laplacian of a graph on the categories.
//!
//! A conductance is the number of rows that cross between two categories for each unit of price. The
//! solution for an excess of rows is therefore the change of prices that removes it.

use crate::{Result, Runtime};

/// The factors of a Laplacian, by an elimination that subtracts nothing (Grassmann, Taksar and
/// Heyman 1985). Conductances may therefore differ by any factor.
pub(crate) struct Laplacian {
    /// The nodes that are not grounded.
    free: Vec<usize>,
    /// The upper triangle over those nodes, with the ground as the last column.
    rows: Vec<Vec<f64>>,
    pivots: Vec<f64>,
}

impl Laplacian {
    /// Solutions are zero at the grounded nodes, and at one node of any component without them.
    pub fn factor(
        node_count: usize,
        get_conductance: impl Fn(usize, usize) -> f64,
        is_grounded: impl Fn(usize) -> bool,
        runtime: Runtime,
    ) -> Result<Self> {
        let (grounded, free): (Vec<_>, Vec<_>) = (0..node_count).partition(|&j| is_grounded(j));
        let build_row = |index: usize| -> Vec<f64> {
            let ground = grounded.iter().map(|&b| get_conductance(free[index], b)).sum();
            free[index + 1..]
                .iter()
                .map(|&b| get_conductance(free[index], b))
                .chain([ground])
                .collect()
        };
        let (mut rows, mut pivots): (Vec<_>, Vec<f64>) =
            ((0..free.len()).map(build_row).collect(), Vec::new());
        let mut remaining = &mut rows[..];
        while let Some(row) = remaining.split_off_first_mut() {
            runtime.check()?;
            let pivot = row.iter().sum();
            for (offset, later) in
                remaining.iter_mut().enumerate().filter(|&(offset, _)| row[offset] > 0.0)
            {
                let factor = row[offset] / pivot;
                later
                    .iter_mut()
                    .zip(&row[offset + 1..])
                    .for_each(|(sum, conductance)| *sum += factor * conductance);
            }
            pivots.push(pivot);
        }
        Ok(Self { free, rows, pivots })
    }

    pub fn solve(&self, excess: &[f64]) -> Vec<f64> {
        let mut values: Vec<_> = self.free.iter().map(|&j| excess[j]).collect();
        let divide = |value: f64, index: usize| {
            if self.pivots[index] > 0.0 { value / self.pivots[index] } else { 0.0 }
        };
        for (index, row) in self.rows.iter().enumerate() {
            let potential = divide(values[index], index);
            values[index + 1..]
                .iter_mut()
                .zip(row)
                .for_each(|(value, conductance)| *value += potential * conductance);
        }
        let mut solution = vec![0.0; excess.len()];
        for (index, row) in self.rows.iter().enumerate().rev() {
            let inflow = row
                .iter()
                .zip(&values[index + 1..])
                .map(|(conductance, value)| conductance * value);
            values[index] = divide(values[index] + inflow.sum::<f64>(), index);
            solution[self.free[index]] = values[index];
        }
        solution
    }
}

#[cfg(test)]
mod tests {
    use super::{Laplacian, Runtime};

    #[test]
    fn solution_is_accurate_for_conductances_of_any_ratio() {
        // The path 0 - 1 - 2 - 3, in which node 1 is grounded.
        let get_conductance = |a: usize, b: usize| {
            if a.abs_diff(b) == 1 { [2.0, 0.5, (1u128 << 100) as f64][a.min(b)] } else { 0.0 }
        };
        let solution = Laplacian::factor(4, get_conductance, |j| j == 1, Runtime::default())
            .unwrap()
            .solve(&[6.0, 9.0, 1.0, 2.0]);
        assert_eq!(solution, [3.0, 0.0, 6.0, 6.0]);
    }
}
