//! A list of densities, partitioned into groups that share computations on each row.

use fearless_simd::Simd;

use super::Density;
use super::counts::{CountFamily, Counts};
use super::gaussian::{Correlated, Diagonal};
use super::location_scale::{LocationScale, Shape};
use super::logarithmic::Logarithmic;
use super::panel::{self, Kernel, Panel};
use crate::{Error, Result, RowSelection, Source};

/// The number of most recent groups that are searched for a new column. All would take O(k^2) time.
const MAX_SEARCHED_GROUPS: usize = 16;

/// A column counts as fast if a row takes at least this many times as long.
const MIN_COLUMN_SPEEDUP: usize = 4;

/// The densities of k columns, ready to be evaluated on any observations.
#[derive(Clone, Debug, Default)]
pub struct Densities {
    column_count: usize,
    dimension: Option<usize>,
    location_scale: Vec<LocationScale>,
    logarithmic: Vec<Logarithmic>,
    counts: Vec<Counts>,
    diagonal: Diagonal,
    correlated: Vec<Correlated>,
}

impl Densities {
    /// Takes a density for each column. A column given as `None` holds arbitrary values, for the
    /// caller to overwrite.
    pub fn new(columns: impl IntoIterator<Item: Into<Option<Density>>>) -> Result<Self> {
        let mut densities = Self::default();
        for column in columns {
            if let Some(density) = column.into() {
                densities.validate_density(&density)?;
                densities.insert_density(densities.column_count, density)?;
            }
            densities.column_count += 1;
        }
        Ok(densities)
    }

    /// The log-densities of N x d `observations`, such as a [`Dense`](crate::Dense).
    pub fn bind_observations<X: Source>(&self, observations: X) -> Result<LogDensities<'_, X>> {
        match (self.dimension, observations.shape().1) {
            (Some(expected), found) if found != expected => Err(Error::Argument(format!(
                "the observations have {found} coordinates, but the densities have {expected}"
            ))),
            _ => Ok(LogDensities { densities: self, observations }),
        }
    }

    /// Returns the approximate time to evaluate one row, in units of reading one stored entry.
    /// Columns that were given as `None` add nothing.
    pub fn estimate_row_cost(&self) -> usize {
        self.location_scale.iter().map(LocationScale::estimate_cost).sum::<usize>()
            + self.logarithmic.iter().map(Logarithmic::estimate_cost).sum::<usize>()
            + self.counts.iter().map(Counts::estimate_cost).sum::<usize>()
            + self.correlated.iter().map(Correlated::estimate_cost).sum::<usize>()
            + self.diagonal.estimate_cost()
    }

    /// The density of `column` alone, as column 0. It keeps the parameters of its group, so its
    /// values are the same to the bit.
    pub(super) fn select_column(&self, column: usize) -> Result<Self> {
        Ok(Self {
            column_count: 1,
            dimension: self.dimension,
            location_scale: Vec::from_iter(
                self.location_scale.iter().find_map(|group| group.select_column(column)),
            ),
            logarithmic: Vec::from_iter(
                self.logarithmic.iter().find_map(|group| group.select_column(column)),
            ),
            counts: Vec::from_iter(
                self.counts.iter().find_map(|group| group.select_column(column)),
            ),
            diagonal: self.diagonal.select_column(column)?,
            correlated: Vec::from_iter(
                self.correlated.iter().find_map(|group| group.select_column(column)).transpose()?,
            ),
        })
    }

    fn validate_density(&mut self, density: &Density) -> Result<()> {
        let (column, found) = (self.column_count, density.dimension());
        let expected = *self.dimension.get_or_insert(found);
        let reason = if !density.is_valid() {
            "has invalid parameters".into()
        } else if found != expected {
            format!("has {found} coordinates, but an earlier one has {expected}")
        } else {
            return Ok(());
        };
        Err(Error::Argument(format!("density {column} {reason}")))
    }

    fn insert_density(&mut self, column: usize, density: Density) -> Result<()> {
        self.location_scale.try_reserve(1)?;
        let mut push_location_scale = |shape, loc, scale| {
            self.location_scale.push(LocationScale::new(column, shape, loc, scale));
        };
        match density {
            Density::Normal { loc, scale }
            | Density::StudentT { degrees_of_freedom: f64::INFINITY, loc, scale } => {
                push_location_scale(Shape::Normal, loc, scale);
            }
            Density::Laplace { loc, scale } => push_location_scale(Shape::Laplace, loc, scale),
            Density::Exponential { loc, scale } | Density::Gamma { shape: 1.0, loc, scale } => {
                push_location_scale(Shape::Exponential, loc, scale);
            }
            Density::StudentT { degrees_of_freedom, loc, scale } => {
                push_location_scale(Shape::StudentT { degrees_of_freedom }, loc, scale);
            }
            Density::Gamma { shape, loc, scale } => {
                self.get_logarithmic_group(loc, scale)?.push_gamma(column, shape, scale);
            }
            Density::LogNormal { sigma, loc, scale } => {
                self.get_logarithmic_group(loc, scale)?.push_log_normal(column, sigma, scale);
            }
            Density::Poisson { mean, loc } => {
                self.get_count_group(CountFamily::Poisson { loc })?.push(
                    column,
                    vec![mean.ln()],
                    -mean,
                );
            }
            Density::Binomial { trials, probability, loc } => {
                let ln_rates = vec![probability.ln(), (-probability).ln_1p()];
                let group = self.get_count_group(CountFamily::Binomial { loc, trials })?;
                group.push(column, ln_rates, libm::lgamma(trials + 1.0));
            }
            Density::Multinomial { trials, probabilities } => {
                let ln_rates = probabilities.into_iter().map(f64::ln).collect();
                let group = self.get_count_group(CountFamily::Multinomial { trials })?;
                group.push(column, ln_rates, libm::lgamma(trials + 1.0));
            }
            Density::DiagonalNormal { mean, scales } => {
                self.diagonal.push(column, &mean, &scales)?
            }
            Density::MultivariateNormal { mean, whitening } => {
                let is_compatible = |group: &Correlated| group.is_compatible(&mean, &whitening);
                let create_group = || Correlated::new(&mean, &whitening);
                find_or_insert_group(&mut self.correlated, is_compatible, create_group)?
                    .push(column, &mean)?;
            }
        }
        Ok(())
    }

    fn get_logarithmic_group(&mut self, loc: f64, scale: f64) -> Result<&mut Logarithmic> {
        let create_group = || Ok(Logarithmic::new(loc, scale));
        find_or_insert_group(
            &mut self.logarithmic,
            |group| group.is_compatible(loc, scale),
            create_group,
        )
    }

    fn get_count_group(&mut self, family: CountFamily) -> Result<&mut Counts> {
        find_or_insert_group(
            &mut self.counts,
            |group| group.is_compatible(family),
            || Ok(Counts::new(family)),
        )
    }

    /// Not generic, so that the kernels are compiled once, in this crate.
    fn read_scores(
        &self,
        x: &dyn Source,
        rows: RowSelection<'_>,
        out: &mut [f64],
        stride: usize,
    ) -> Result<()> {
        self.dimension.map_or(Ok(()), |_| panel::read_scores(self, x, rows, out, stride))
    }
}

/// Returns a recent group that `is_compatible` accepts, or else a new one.
fn find_or_insert_group<G>(
    groups: &mut Vec<G>,
    is_compatible: impl Fn(&G) -> bool,
    create_group: impl FnOnce() -> Result<G>,
) -> Result<&mut G> {
    let mut recent = (0..groups.len()).rev().take(MAX_SEARCHED_GROUPS);
    if let Some(index) = recent.find(|&index| is_compatible(&groups[index])) {
        return Ok(&mut groups[index]);
    }
    groups.try_reserve(1)?;
    Ok(groups.push_mut(create_group()?))
}

impl Kernel for Densities {
    fn column_count(&self) -> usize {
        self.column_count
    }

    #[inline(always)]
    fn evaluate<S: Simd>(&self, simd: S, panel: &mut Panel<'_>) {
        for column in &self.location_scale {
            column.evaluate(simd, panel);
        }
        for group in &self.logarithmic {
            group.evaluate(simd, panel);
        }
        for group in &self.counts {
            group.evaluate(simd, panel);
        }
        for group in &self.correlated {
            group.evaluate(simd, panel);
        }
        self.diagonal.evaluate(simd, panel);
    }
}

/// The log-density of each observation in each column, computed as it is read.
#[derive(Clone, Debug)]
pub struct LogDensities<'a, X> {
    densities: &'a Densities,
    observations: X,
}

impl<X: Source> Source for LogDensities<'_, X> {
    fn shape(&self) -> (usize, usize) {
        (self.observations.shape().0, self.densities.column_count)
    }

    fn read_rows(&self, rows: RowSelection<'_>, out: &mut [f64], stride: usize) -> Result<()> {
        self.densities.read_scores(&self.observations, rows, out, stride)
    }

    fn has_fast_columns(&self) -> bool {
        let column_cost =
            self.densities.correlated.iter().map(Correlated::estimate_whitening_cost).max();
        column_cost
            .is_none_or(|cost| MIN_COLUMN_SPEEDUP * cost <= self.densities.estimate_row_cost())
    }

    fn read_column(&self, rows: &[usize], column: usize, out: &mut [f64]) -> Result<()> {
        self.densities.select_column(column)?.read_scores(
            &self.observations,
            RowSelection::Indices(rows),
            out,
            1,
        )
    }

    fn relative_read_cost(&self) -> usize {
        self.densities.estimate_row_cost().div_ceil(self.densities.column_count.max(1)).max(1)
    }
}
