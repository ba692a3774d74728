//! The error of the saddlepoint expansion from other saddle points.
//!
//! The net number of rows that move around a cycle of categories is an integer, which the expansion
//! treats as continuous. On a long cycle its variance is small, however many rows are uncertain. Each
//! such cycle is a local minimum of the energy `sum(conductance * (1 - cos(phase[a] - phase[b])))`,
//! whose phases wind once around it, and contributes in proportion to `exp(-energy)`.

use std::f64::consts::TAU;

use super::saddlepoint::Expansion;
use super::scaling::compute_dot_product;
use crate::numeric::Rng;
use crate::{Result, Runtime};

/// A local minimum with non-zero energy has neighbors less than a quarter turn apart.
const MIN_CYCLE_LENGTH: usize = 5;
/// The energy of a winding is at least this over the largest resistance.
const MIN_ENERGY_TIMES_RESISTANCE: f64 = 2.0;
/// Windings of more energy contribute nothing, and phases of less descend to the global minimum.
const ENERGY_RANGE: std::ops::Range<f64> = 0.005..16.0;
const START_COUNT: usize = 9;
const MAX_DESCENT_STEP_COUNT: usize = 24;

/// Searches for local minima from random phases, and returns an estimate of their largest effect.
pub(super) fn estimate_aliasing_error(
    expansion: &Expansion,
    conductances: &[f64],
    counts: &[usize],
    runtime: Runtime,
) -> Result<f64> {
    let min_energy = MIN_ENERGY_TIMES_RESISTANCE / expansion.get_max_resistance(counts);
    if counts.len() < MIN_CYCLE_LENGTH || min_energy > ENERGY_RANGE.end {
        return Ok(0.0);
    }
    let (mut rng, mut max_error) = (Rng::new(0, 0), 0.0_f64);
    for start in 0..START_COUNT {
        let mut phases: Vec<_> =
            counts.iter().map(|_| TAU * super::draw_uniform(&mut rng)).collect();
        // Smooth phases wind fewer times, so they lead to the minima of least energy.
        for _ in 0..start % 3 {
            let [cosines, sines] = split_phases(&phases).map(|mut values| {
                let mean = values.iter().sum::<f64>() / values.len() as f64;
                values.iter_mut().for_each(|value| *value -= mean);
                expansion.multiply(&values)
            });
            phases = sines.iter().zip(cosines).map(|(sine, cosine)| sine.atan2(cosine)).collect();
        }
        let energy = minimize_energy(expansion, conductances, &mut phases, runtime)?;
        if ENERGY_RANGE.contains(&energy) {
            let pairs = super::saddlepoint::iter_pairs(counts.len());
            let effects = pairs.map(|(a, b)| {
                conductances[a * counts.len() + b].min(0.25) * (phases[a] - phases[b]).sin().abs()
            });
            max_error = max_error.max(4.0 * effects.fold(0.0, f64::max) / energy.exp_m1());
        }
    }
    Ok(max_error)
}

fn split_phases(phases: &[f64]) -> [Vec<f64>; 2] {
    let (sines, cosines) = phases.iter().map(|phase| phase.sin_cos()).unzip();
    [cosines, sines]
}

/// Descends by steps that minimize a quadratic upper bound, and returns the last energy.
fn minimize_energy(
    expansion: &Expansion,
    conductances: &[f64],
    phases: &mut [f64],
    runtime: Runtime,
) -> Result<f64> {
    let (mut energy, mut gradient) = (0.0, vec![0.0; phases.len()]);
    for _ in 0..MAX_DESCENT_STEP_COUNT {
        runtime.check()?;
        let [cosines, sines] = split_phases(phases);
        energy = 0.0;
        for (a, row) in conductances.chunks(phases.len()).enumerate() {
            let (x, y) = (compute_dot_product(row, &cosines), compute_dot_product(row, &sines));
            energy += 0.5 * (row.iter().sum::<f64>() - x * cosines[a] - y * sines[a]);
            gradient[a] = x * sines[a] - y * cosines[a];
        }
        if energy < ENERGY_RANGE.start {
            break;
        }
        let step = expansion.multiply(&gradient);
        phases.iter_mut().zip(step).for_each(|(phase, term)| *phase -= term);
    }
    Ok(energy)
}
