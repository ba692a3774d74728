//! How far reduced costs can fall when centers and prices change: the bounds of Hamerly, "Making
//! k-means even faster" (2010), extended to prices.
//!
//! Let x lie within r of its anchor a, and let each center j move by m_j, from c_j to n_j. The
//! reduced cost of j relative to a then changes by
//!
//! ```text
//! |n_j - n_a|^2 - |c_j - n_a|^2 + |m_a|^2 + (change of p_j - p_a) - 2 (x - n_a).(m_j - m_a)
//! ```
//!
//! and the last term is at most 2 r |m_j - m_a|. A distant center makes this large, but needs no
//! such bound: its reduced cost is at least D^2 + p_j - p_a - 2 r D, with D = |n_j - n_a|.

use fearless_simd::{f32x4, f32x8, prelude::*};

use super::centers::Centers;
use super::frame::Frame;
use crate::numeric::DRIFT_ERROR;
use crate::{Result, Runtime};

/// The move of the centers from one iteration to the next, in the frame.
pub(super) struct Motion {
    /// |m_a|^2.
    squared_shifts: Vec<f64>,
    /// The k x k values |c_j - n_a|^2.
    cross_distances: Vec<f64>,
    /// The k x k values |m_j - m_a|^2.
    relative_shifts: Vec<f64>,
}

impl Motion {
    pub fn new(old: &Centers, new: &Centers, frame: &Frame, runtime: Runtime) -> Result<Self> {
        let (old, new) = (old.coordinates.view(), new.coordinates.view());
        let (shifts, cross_distances) = (&new - &old, frame.tabulate_distances(new, old, runtime)?);
        Ok(Self {
            squared_shifts: cross_distances.iter().step_by(old.nrows() + 1).copied().collect(),
            cross_distances,
            relative_shifts: frame.tabulate_distances(shifts.view(), shifts.view(), runtime)?,
        })
    }
}

/// The update of the bounds of the rows of one anchor: the shift of the anchor, the decrease of a
/// gap at radius 0, its further decrease for each unit of radius, and a lower bound on the reduced
/// costs of the distant centers.
#[derive(Clone, Copy)]
pub(super) struct Drift([f32; 4]);

impl Drift {
    /// The drift for `anchor`, whose rows lay within `radius` of it, at the new `centers`.
    pub fn new(
        anchor: usize,
        radius: f32,
        centers: &Centers,
        motion: Option<&Motion>,
        (old_prices, prices): (&[f64], &[f64]),
    ) -> Self {
        let squared_shift = motion.map_or(0.0, |motion| motion.squared_shifts[anchor]);
        let shift = squared_shift.sqrt() as f32;
        let radius = f64::from((radius + shift) * (1.0 + DRIFT_ERROR));
        let max_gap = radius * radius + 0.25 * centers.get_squared_spacing(anchor);
        let (mut offset, mut squared_slope) = (0.0f64, 0.0f64);
        for (j, &separation) in centers.get_separations(anchor).iter().enumerate() {
            let pair = anchor * centers.len() + j;
            let squared_separation = centers.squared_separations[pair];
            let (old_difference, difference) =
                (old_prices[j] - old_prices[anchor], prices[j] - prices[anchor]);
            let allowance =
                f64::from(DRIFT_ERROR) * (squared_separation + difference.abs() + max_gap);
            let min_gap = squared_separation + difference - 2.0 * radius * f64::from(separation);
            if min_gap - allowance >= max_gap || j == anchor {
                continue;
            }
            let mut decrease = old_difference - difference + allowance;
            if let Some(motion) = motion {
                let cross_distance = motion.cross_distances[pair];
                decrease += cross_distance - squared_separation - squared_shift
                    + f64::from(DRIFT_ERROR) * (cross_distance + squared_shift);
                squared_slope = squared_slope.max(motion.relative_shifts[pair]);
            }
            offset = if decrease > offset { decrease } else { offset };
        }
        let [offset, slope] =
            [offset, 2.0 * squared_slope.sqrt()].map(|x| x as f32 * (1.0 + DRIFT_ERROR));
        Self([shift, offset, slope, max_gap as f32])
    }

    /// Updates lower bounds on reduced costs, and upper bounds on the distances to the `anchors`.
    /// A gap that is NaN stays so.
    #[inline(always)]
    pub fn update_bounds<S: Simd>(
        drifts: &[Self],
        anchors: &[u16; 8],
        gaps: &mut f32x8<S>,
        radii: &mut f32x8<S>,
    ) {
        let simd = gaps.token();
        let [a, b, c, d] = [
            Self::load_pair(simd, drifts, anchors, 0),
            Self::load_pair(simd, drifts, anchors, 2),
            Self::load_pair(simd, drifts, anchors, 4),
            Self::load_pair(simd, drifts, anchors, 6),
        ];
        let ((even_low, odd_low), (even_high, odd_high)) = (a.deinterleave(b), c.deinterleave(d));
        let ((shifts, slopes), (offsets, max_gaps)) =
            (even_low.deinterleave(even_high), odd_low.deinterleave(odd_high));
        *radii = (*radii + shifts) * (1.0 + DRIFT_ERROR);
        let lowered = *gaps - (gaps.abs() * DRIFT_ERROR + offsets + slopes * *radii);
        *gaps = lowered.simd_gt(max_gaps).select(max_gaps, lowered);
    }

    #[inline(always)]
    fn load_pair<S: Simd>(simd: S, drifts: &[Self], anchors: &[u16; 8], lane: usize) -> f32x8<S> {
        let (low, high) =
            (&drifts[usize::from(anchors[lane])], &drifts[usize::from(anchors[lane + 1])]);
        f32x4::load_array_ref(simd, &low.0).combine(f32x4::load_array_ref(simd, &high.0))
    }

    /// Updates the bound of an open row, whose center stays in place.
    #[inline(always)]
    pub fn lower_gap(&self, gap: f32) -> f32 {
        let lowered = gap - (DRIFT_ERROR * gap.abs() + self.0[1]);
        if lowered > self.0[3] { self.0[3] } else { lowered }
    }
}
