//! A tree of boxes over priced columns, which finds those of small cost plus price.
//!
//! Where rows travel far, prices have a steep gradient that cancels the gradient of the cost. The
//! distance to a box plus its least price is then a useless bound. So each box also has a quadratic
//! function that lies below its prices. With the tangent of the cost at the center of the box, which
//! lies below the cost by convexity, it gives a bound that is minimized axis by axis.
//!
//! The columns are in the order of [`sort_spatially`](super::order::sort_spatially), so the tree is
//! implicit. A node has eight children, whose bounds are one vector.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use crate::numeric::BOX_BOUND_ERROR;
use crate::runtime::{split_range, try_vec};
use crate::simd::iter_set_bits;
use crate::source::pairwise::points::{LANES, Point};
use crate::{Metric, Pairwise, Result};

/// The number of panels in a leaf.
const LEAF_PANEL_COUNT: usize = 2;

/// How often a box fits each axis, as the axes are correlated. A leaf does so half as often.
const SWEEP_COUNT: usize = 4;

/// The tangent of a great-circle distance is too steep to use beyond this squared chord.
const MAX_SQUARED_CHORD: f64 = 3.9;

type Lanes = [f64; LANES];

/// One axis of eight boxes. `slope * t + curvature * t^2` is the function below the prices, where
/// `t` is the offset from the center. `curvature` includes that of the cost, and is not negative.
#[derive(Clone, Copy, Default)]
struct BoxAxis {
    min: Lanes,
    max: Lanes,
    slope: Lanes,
    curvature: Lanes,
    /// `-1 / (2 curvature)`, clamped to a finite number.
    vertex_factor: Lanes,
}

/// The constant terms of the two bounds of eight boxes. They are infinite for a missing box.
#[derive(Clone, Copy)]
struct BoxPrices {
    min: Lanes,
    intercept: Lanes,
}

/// The boxes at one depth, in groups of eight siblings.
struct Layer {
    /// The number of panels in a box.
    box_len: usize,
    axes: Vec<BoxAxis>,
    prices: Vec<BoxPrices>,
}

/// Receives the columns that a search finds.
pub(super) trait Visitor {
    /// The search skips every column whose cost plus price is not below this. It may decrease.
    fn get_threshold(&self) -> f64;

    fn visit(&mut self, column: usize, cost: f64, value: f64);
}

/// The boxes that a search has yet to open: a bound, a height and an index.
pub(super) type Stack = Vec<(f64, u32, u32)>;

pub(super) struct PricedTree<'a> {
    pub costs: Pairwise<'a>,
    /// 1, or -1 when maximizing.
    scale: f64,
    /// Infinite for padding and for a column that is disabled.
    prices: Vec<Lanes>,
    /// From the leaves up.
    layers: Vec<Layer>,
    /// The prices minus the functions that were fitted so far.
    residuals: Vec<Lanes>,
}

impl<'a> PricedTree<'a> {
    /// Builds the boxes. [`set_prices`](Self::set_prices) must precede a search.
    pub fn new(costs: Pairwise<'a>, scale: f64) -> Result<Self> {
        let (column_count, dimension) = costs.columns.shape();
        let (panel_count, mut layers) = (column_count.div_ceil(LANES), Vec::new());
        for box_len in std::iter::successors(Some(LEAF_PANEL_COUNT), |len| Some(len * LANES)) {
            let group_count = panel_count.div_ceil(box_len * LANES);
            let mut axes = try_vec(BoxAxis::default(), group_count * dimension)?;
            for (index, panels) in split_range(0..panel_count, box_len).enumerate() {
                for (axis, boxes) in
                    axes[index / LANES * dimension..][..dimension].iter_mut().enumerate()
                {
                    let values =
                        panels.clone().flat_map(|panel| costs.columns.get_panel(panel)[axis]);
                    (boxes.min[index % LANES], boxes.max[index % LANES]) =
                        values.fold((f64::MAX, f64::MIN), |(l, h), x| (l.min(x), h.max(x)));
                }
            }
            let missing = [f64::INFINITY; LANES];
            let prices = try_vec(BoxPrices { min: missing, intercept: missing }, group_count)?;
            layers.push(Layer { box_len, axes, prices });
            if group_count <= 1 {
                break;
            }
        }
        let prices = try_vec([0.0; LANES], panel_count)?;
        Ok(Self { costs, scale, residuals: prices.clone(), prices, layers })
    }

    /// Fits the bounds to `prices`. Searches find only the columns that pass `is_enabled`.
    pub fn set_prices(&mut self, prices: &[f64], is_enabled: &dyn Fn(usize) -> bool) {
        let column_count = self.costs.columns.shape().0;
        let slots =
            self.prices.as_flattened_mut().iter_mut().zip(self.residuals.as_flattened_mut());
        for (column, (price, residual)) in slots.enumerate() {
            *residual = prices[column.min(column_count - 1)];
            *price =
                if column < column_count && is_enabled(column) { *residual } else { f64::INFINITY };
        }
        dispatch!(Level::new(), simd => for height in (0..self.layers.len()).rev() {
            let boxes = split_range(0..self.prices.len(), self.layers[height].box_len);
            for (index, panels) in boxes.enumerate() {
                self.fit_box(simd, height, index, panels);
            }
        });
    }

    /// The coefficient of the squared offset from any point in the cost.
    #[inline(always)]
    fn get_cost_curvature(&self) -> f64 {
        match self.costs.metric {
            Metric::SquaredEuclidean => self.scale,
            Metric::Cosine => 0.5 * self.scale,
            _ => 0.0,
        }
    }

    /// Corrects the function of the parent by least squares, one axis at a time, and lowers it until
    /// it lies below the prices of `panels`.
    #[inline(always)]
    fn fit_box<S: Simd>(&mut self, simd: S, height: usize, index: usize, panels: Range<usize>) {
        let (points, cost_curvature) = (self.costs.columns, self.get_cost_curvature());
        let (dimension, zero) = (points.shape().1, f64x8::splat(simd, 0.0));
        let (layers, upper_layers) = self.layers.split_at_mut(height + 1);
        let (layer, group, lane) = (&mut layers[height], index / LANES, index % LANES);
        let axes = &mut layer.axes[group * dimension..][..dimension];
        let residuals = &mut self.residuals[panels.clone()];
        for (axis, boxes) in axes.iter_mut().enumerate() {
            let center = boxes.get_center(lane);
            let (slope, curvature) = upper_layers.first().map_or((0.0, 0.0), |layer| {
                let (parents, lane) =
                    (&layer.axes[group / LANES * dimension + axis], group % LANES);
                let curvature = parents.curvature[lane] - cost_curvature;
                let shift = center - parents.get_center(lane);
                (parents.slope[lane] + 2.0 * curvature * shift, curvature)
            });
            (boxes.slope[lane], boxes.curvature[lane]) = (slope, curvature + cost_curvature);
        }
        let sweep_count = if height == 0 { SWEEP_COUNT / 2 } else { SWEEP_COUNT };
        for _ in 0..sweep_count {
            for (axis, boxes) in axes.iter_mut().enumerate() {
                let offsets = panels.clone().map(
                    #[inline(always)]
                    |panel| {
                        f64x8::load_array_ref(simd, &points.get_panel(panel)[axis])
                            - boxes.get_center(lane)
                    },
                );
                let (slope, curvature) =
                    fit_parabola(simd, offsets, residuals, -boxes.curvature[lane]);
                boxes.slope[lane] += slope;
                boxes.curvature[lane] += curvature;
            }
        }
        let (mut min_price, mut intercept) = (zero + f64::INFINITY, zero + f64::INFINITY);
        for boxes in axes.iter_mut() {
            boxes.curvature[lane] = boxes.curvature[lane].max(0.0);
            boxes.vertex_factor[lane] = (-0.5 / boxes.curvature[lane].abs()).max(f64::MIN);
        }
        for panel in panels {
            let prices = f64x8::load_array_ref(simd, &self.prices[panel]);
            let (mut rest, mut magnitude) = (prices, prices.abs().min(f64::MAX));
            for (boxes, values) in axes.iter().zip(points.get_panel(panel)) {
                let offsets = f64x8::load_array_ref(simd, values) - boxes.get_center(lane);
                let (slope, curvature) = (boxes.slope[lane], boxes.curvature[lane]);
                let width = boxes.max[lane] - boxes.min[lane];
                rest -= (offsets * (curvature - cost_curvature) + slope) * offsets;
                magnitude += (slope.abs() + (curvature + cost_curvature.abs()) * width) * width;
            }
            (min_price, intercept) =
                (min_price.min(prices), intercept.min(rest - magnitude * BOX_BOUND_ERROR));
        }
        let (prices, intercept) = (&mut layer.prices[group], intercept.reduce_min());
        prices.min[lane] = min_price.reduce_min();
        prices.intercept[lane] = intercept;
    }

    /// Lower bounds on the cost plus price from `point` to the columns in a group of boxes.
    #[inline(always)]
    fn bound_boxes<S: Simd>(&self, simd: S, point: Point, layer: &Layer, group: usize) -> f64x8<S> {
        let (metric, dimension) = (self.costs.metric, self.costs.columns.shape().1);
        let axes = &layer.axes[group * dimension..][..dimension];
        let load = |lanes: &Lanes| f64x8::load_array_ref(simd, lanes);
        let (zero, infinity) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, f64::INFINITY));
        let (mut nearest_sums, mut center_sums) = (zero, zero);
        for (boxes, x) in axes.iter().zip(point.iter()) {
            let (min, max) = (load(&boxes.min), load(&boxes.max));
            nearest_sums += metric.compute_terms(x, min.max(x).min(max));
            center_sums += metric.compute_terms(x, min * 0.5 + max * 0.5);
        }
        let center_costs = metric.finish(center_sums);
        // The gradient of the cost is this multiple of the offset from `point`.
        let factors = match metric {
            Metric::SquaredEuclidean => zero + 2.0 * self.scale,
            Metric::Euclidean => (zero + 1.0) / center_costs,
            Metric::GreatCircle => {
                let squares = center_sums.simd_le(MAX_SQUARED_CHORD).select(center_sums, zero);
                (zero + 1.0) / (squares * (squares * -0.25 + 1.0)).sqrt()
            }
            _ => zero + self.scale,
        };
        let (mut bounds, mut magnitudes) = (center_costs * self.scale, center_costs.abs());
        for (boxes, x) in axes.iter().zip(point.iter()) {
            let (min, max) = (load(&boxes.min), load(&boxes.max));
            let centers = min * 0.5 + max * 0.5;
            let gradients = match metric {
                Metric::InnerProduct => {
                    magnitudes += (centers * x).abs();
                    factors * x
                }
                Metric::Cityblock => factors.copysign(centers - x),
                _ => factors * (centers - x),
            };
            let slopes = gradients + load(&boxes.slope);
            let offsets =
                (slopes * load(&boxes.vertex_factor)).max(min - centers).min(max - centers);
            bounds += (offsets * load(&boxes.curvature) + slopes) * offsets;
            magnitudes += gradients.abs() * (max - min);
        }
        let prices = &layer.prices[group];
        let bounds = bounds + load(&prices.intercept) - magnitudes * BOX_BOUND_ERROR;
        let plain_bounds = match metric {
            _ if self.scale < 0.0 || metric == Metric::InnerProduct => {
                load(&prices.min).simd_lt(infinity).select(zero - infinity, infinity)
            }
            _ => {
                let distances = match metric {
                    // Two terms of the series of the angle are faster, and lie below it.
                    Metric::GreatCircle => {
                        nearest_sums.sqrt()
                            * (nearest_sums * (1.0 / 24.0) + (1.0 - BOX_BOUND_ERROR))
                    }
                    _ => metric.finish(nearest_sums),
                };
                distances.simd_gt(self.costs.max_distance).select(infinity, distances)
                    + load(&prices.min)
            }
        };
        // A tangent that does not exist gives NaN, which fails this comparison.
        bounds.simd_gt(plain_bounds).select(bounds, plain_bounds)
    }

    /// Visits each column whose cost from `row` plus its price is below the visitor's threshold, the
    /// most promising first. `random_bits` order the ties. It returns the number of entries computed.
    #[inline(always)]
    pub fn search<S: Simd>(
        &self,
        simd: S,
        row: usize,
        random_bits: u64,
        stack: &mut Stack,
        visitor: &mut impl Visitor,
    ) -> usize {
        let (point, columns, mut entry_count) = (self.costs.rows.get(row), self.costs.columns, 0);
        stack.push((f64::NEG_INFINITY, self.layers.len() as u32, 0));
        while let Some((bound, height, index)) = stack.pop() {
            if bound >= visitor.get_threshold() {
                continue;
            }
            let (index, rotation) = (index as usize, (random_bits >> (3 * height)) as u32 % 8);
            let iter_lanes = |mask: u64| {
                let lanes = iter_set_bits((mask as u8).rotate_right(rotation).into(), 0);
                lanes.map(move |lane| (lane + rotation as usize) % LANES)
            };
            if let Some(height) = height.checked_sub(1) {
                let bounds = self.bound_boxes(simd, point, &self.layers[height as usize], index);
                let (start, mask) = (stack.len(), bounds.simd_lt(visitor.get_threshold()));
                let bounds = bounds.to_array();
                for lane in iter_lanes(mask.to_bitmask()) {
                    let (child, mut slot) =
                        ((bounds[lane], height, (index * LANES + lane) as u32), stack.len());
                    stack.push(child);
                    while slot > start && stack[slot - 1].0 < child.0 {
                        stack[slot] = stack[slot - 1];
                        slot -= 1;
                    }
                    stack[slot] = child;
                }
                entry_count += LANES;
                continue;
            }
            for panel in
                index * LEAF_PANEL_COUNT..self.prices.len().min((index + 1) * LEAF_PANEL_COUNT)
            {
                let costs =
                    self.costs.compute_entries(simd, point, columns.get_panel(panel)) * self.scale;
                let values = costs + f64x8::load_array_ref(simd, &self.prices[panel]);
                let mask = values.simd_lt(visitor.get_threshold()).to_bitmask();
                let (costs, values) = (costs.to_array(), values.to_array());
                for lane in iter_lanes(mask) {
                    let column = panel * LANES + lane;
                    if values[lane] < visitor.get_threshold() {
                        visitor.visit(column, costs[lane], values[lane]);
                    }
                }
                entry_count += LANES;
            }
        }
        entry_count
    }
}

impl BoxAxis {
    #[inline(always)]
    fn get_center(&self, lane: usize) -> f64 {
        self.min[lane] * 0.5 + self.max[lane] * 0.5
    }
}

/// Returns the least-squares coefficients of `offsets` and of their squares in `residuals`, and
/// subtracts those terms. The second coefficient is at least `min_curvature`.
#[inline(always)]
fn fit_parabola<S: Simd>(
    simd: S,
    offsets: impl Iterator<Item = f64x8<S>> + Clone,
    residuals: &mut [Lanes],
    min_curvature: f64,
) -> (f64, f64) {
    /// Below this fraction of its second moment, a variance may be only rounding.
    const MIN_RELATIVE_VARIANCE: f64 = 1e-3;
    let (mut sums, origin) = ([f64x8::splat(simd, 0.0); 7], residuals[0][0]);
    for (t, r) in offsets.clone().zip(residuals.iter()) {
        let (r, s) = (f64x8::load_array_ref(simd, r) - origin, t * t);
        for (sum, term) in sums.iter_mut().zip([t, s, s * t, s * s, r, r * t, r * s]) {
            *sum += term;
        }
    }
    let (weight, mut means) = (1.0 / (residuals.len() * LANES) as f64, [0.0; 7]);
    for (mean, sum) in means.iter_mut().zip(sums) {
        *mean = sum.reduce_sum() * weight;
    }
    let [t, s, st, ss, r, rt, rs] = means;
    let (var_t, cov_st, cov_rt) = (s - t * t, st - s * t, rt - r * t);
    let var_s = ss - s * s - cov_st * cov_st / var_t;
    let curvature = match var_s > MIN_RELATIVE_VARIANCE * ss {
        true => (rs - r * s - cov_st * cov_rt / var_t) / var_s,
        false => 0.0,
    };
    let curvature = curvature.max(min_curvature);
    let slope = (cov_rt - curvature * cov_st) / var_t;
    if !slope.is_finite() {
        return (0.0, 0.0);
    }
    for (t, r) in offsets.zip(residuals) {
        *r = (f64x8::load_array_ref(simd, r) - (t * curvature + slope) * t).to_array();
    }
    (slope, curvature)
}
