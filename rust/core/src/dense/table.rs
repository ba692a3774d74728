//! Several rows for each category: successive shortest paths on the table of cheapest moves.
//!
//! Bounds add the sink as one more node, after the padded categories. An arc into the sink raises
//! a category's demand by one, and an arc out of it lowers the demand. Both are free.

use super::Task;
use super::reassignments::ReassignmentTable;
use super::search::{DenseArcs, Search, Stop};
use crate::certificate::{Goal, Proposal, TightArcs};
use crate::model::bounds::CountBounds;
use crate::model::context::Stream;
use crate::model::cost_matrix::draw_from_stratum;
use crate::numeric::{CompensatedSum, MAX_COST_MAGNITUDE};
use crate::simd::{Layout, MAX_LANES, Priced, WORD, dispatch_any_width, dispatch_width};

#[derive(Default)]
pub(super) struct Buffers {
    table: ReassignmentTable,
    /// Rows with their cheapest categories: all of them, and then a sample of each earlier range.
    rows: Vec<(u32, u32)>,
    /// The indices in `rows` of those with several cheapest categories.
    tied_indices: Vec<u32>,
    /// The number of rows that each category must currently take.
    demands: Vec<i64>,
    /// Each category's rows beyond its demand. For the sink, the total demand beyond the rows.
    excess: Vec<i64>,
    /// The nodes with an excess.
    sources: Vec<usize>,
}

impl Buffers {
    pub fn solve(
        &mut self,
        task: Task,
        search: &mut Search,
        prices: &mut Vec<f64>,
        labels: &mut [i64],
    ) -> Result<Proposal, Stop> {
        self.rows.clear();
        self.rows.try_reserve(2 * labels.len())?;
        self.rows.extend((0..labels.len() as u32).map(|row| (row, 0)));
        prices.reserve_exact(task.costs.width() + MAX_LANES - prices.len());
        self.balance(task, task.bounds, search, prices)?;
        self.build_proposal(task, prices, labels)
    }

    /// Brings the last `bounds.row_count` rows within `bounds`.
    fn balance(
        &mut self,
        task: Task,
        bounds: &CountBounds,
        search: &mut Search,
        prices: &mut Vec<f64>,
    ) -> Result<(), Stop> {
        let mut total_excess = self.assign_argmins(task, bounds, search, prices)?;
        let (row_count, category_count) = (bounds.row_count as usize, bounds.category_count());
        let stride = task.context.tuning.dense_sample_stride.min(row_count / category_count);
        // A sample's prices leave about this excess, after nearly as many augmentations of its own.
        let get_expected_excess =
            || 0.4 * (((stride - 1) * row_count * category_count) as f64).sqrt();
        if stride > 1 && total_excess as f64 > 1.8 * get_expected_excess() {
            let (end, seed) = (self.rows.len(), task.context.get_seed(Stream::Sample));
            for stratum in 0..row_count / stride {
                let index = draw_from_stratum(stratum, stride, seed ^ row_count as u64);
                self.rows.push(self.rows[end - row_count + index]);
            }
            match self.balance(task, &bounds.scale_to_sample(row_count / stride), search, prices) {
                // If the sample is infeasible, its prices are still the best estimate.
                Ok(()) | Err(Stop::NoPath) => self.rows.truncate(end),
                Err(stop) => return Err(stop),
            }
            total_excess = self.assign_argmins(task, bounds, search, prices)?;
        }
        dispatch_width!(task.costs.width(), layout => {
            self.augment_paths(layout, task, bounds, search, prices, total_excess as usize)
        })
    }

    /// Sets the demands that suit the prices, finds each row's cheapest category, and returns the
    /// total excess.
    fn assign_argmins(
        &mut self,
        Task { costs, matrix, .. }: Task,
        bounds: &CountBounds,
        search: &mut Search,
        prices: &mut Vec<f64>,
    ) -> Result<i64, Stop> {
        let Self { rows, tied_indices, demands, excess, .. } = self;
        let (category_count, sink) = (bounds.category_count(), costs.width());
        prices.truncate(category_count);
        let sink_price = bounds.estimate_sink_price(prices);
        let get_demand =
            |j: usize| match sink_price.is_some_and(|sink_price| prices[j] >= sink_price) {
                true => bounds.upper[j],
                false => bounds.lower[j],
            };
        demands.clear();
        demands.extend((0..category_count).map(get_demand));
        excess.clear();
        excess.extend(demands.iter().map(|demand| -demand));
        prices.resize(sink + MAX_LANES, f64::INFINITY);
        search.reset(sink + MAX_LANES, 0);
        let start = rows.len() - bounds.row_count as usize;
        let rows = &mut rows[start..];
        tied_indices.clear();
        tied_indices.try_reserve(rows.len())?;
        dispatch_width!(sink, layout => {
            for (index, (row, argmin)) in rows.iter_mut().enumerate() {
                let priced = layout.priced(matrix.row(*row as usize), matrix.scale, prices);
                let (min, Some(category)) = find_unique_argmin(layout, priced) else {
                    tied_indices.push(index as u32);
                    continue;
                };
                if !min.is_finite() || category >= category_count {
                    return Err(Stop::InvalidRow);
                }
                (*argmin, excess[category]) = (category as u32, excess[category] + 1);
            }
            // Tied rows come last and in random order, and prefer a category with a deficit.
            (0..category_count).for_each(|j| search.set_deficit(j, excess[j] < 0));
            search.tie_breaker.shuffle(tied_indices);
            for &index in tied_indices.iter() {
                let (row, argmin) = &mut rows[index as usize];
                let priced = layout.priced(matrix.row(*row as usize), matrix.scale, prices);
                let (min, count) = priced.find_minima(&mut search.minima);
                let (category, _) = search.choose_node(layout.words(), count);
                if !min.is_finite() || category >= category_count || priced.has_nan() {
                    return Err(Stop::InvalidRow);
                }
                (*argmin, excess[category]) = (category as u32, excess[category] + 1);
                search.set_deficit(category, excess[category] < 0);
            }
            Ok(())
        })?;
        if let Some(sink_price) = sink_price {
            // At the sink price, a category may have any demand within its bounds.
            for j in (0..category_count).filter(|&j| prices[j] == sink_price) {
                let count = demands[j] + excess[j];
                demands[j] = count.clamp(bounds.lower[j], bounds.upper[j]);
                excess[j] = count - demands[j];
            }
            prices[sink] = sink_price;
            excess.resize(sink, 0);
            excess.push(demands.iter().sum::<i64>() - bounds.row_count);
        }
        Ok(excess.iter().map(|&excess| excess.max(0)).sum())
    }

    #[inline(always)]
    fn augment_paths<L: Layout>(
        &mut self,
        layout: L,
        Task { matrix, work_limit, context, .. }: Task,
        bounds: &CountBounds,
        search: &mut Search,
        prices: &mut [f64],
        mut total_excess: usize,
    ) -> Result<(), Stop> {
        let Self { table, rows, demands, excess, sources, .. } = self;
        let (category_count, sink) = (bounds.category_count(), layout.width());
        let has_sink = excess.len() > sink;
        let width = sink + L::LANES * usize::from(has_sink);
        table.fill(
            layout,
            matrix,
            &rows[rows.len() - bounds.row_count as usize..],
            demands.iter().zip(excess.iter()).map(|(demand, excess)| (demand + excess) as usize),
            width,
        )?;
        let update_sink_arcs = |table: &mut ReassignmentTable, j: usize, demand: i64| {
            let get_cost = |is_allowed: bool| if is_allowed { 0.0 } else { f64::INFINITY };
            table.costs[j * table.width + sink] = get_cost(demand < bounds.upper[j]);
            table.costs[sink * table.width + j] = get_cost(demand > bounds.lower[j]);
        };
        if has_sink {
            (0..category_count).for_each(|j| update_sink_arcs(table, j, demands[j]));
        }
        (0..excess.len()).for_each(|node| search.set_deficit(node, excess[node] < 0));
        sources.clear();
        sources.extend((0..excess.len()).filter(|&node| excess[node] > 0));
        search.tie_breaker.shuffle(sources);
        for &source in sources.iter() {
            while excess[source] > 0 {
                search.check_limit(|| total_excess as f64, work_limit, context.runtime)?;
                let has_path = match has_sink {
                    true => search.run(layout.wider(), table, prices, source),
                    false => search.run(layout, table, prices, source),
                };
                if !has_path {
                    return Err(Stop::NoPath);
                }
                // From the end backward, so that each category still has the row that the search saw.
                for &[to, from] in search.path.array_windows() {
                    if from == sink || to == sink {
                        demands[from.min(to)] += if to == sink { 1 } else { -1 };
                        update_sink_arcs(table, from.min(to), demands[from.min(to)]);
                    } else if from.max(to) >= category_count
                        || !table.move_cheapest(
                            layout,
                            matrix,
                            category_count,
                            (from, to),
                            &mut search.tie_breaker,
                        )
                    {
                        return Err(Stop::InvalidRow);
                    }
                }
                let target = search.path[0];
                (excess[source], excess[target]) = (excess[source] - 1, excess[target] + 1);
                search.set_deficit(target, excess[target] < 0);
                total_excess -= 1;
            }
        }
        Ok(())
    }

    fn build_proposal(
        &self,
        Task { costs, matrix, bounds, goal, context, .. }: Task,
        prices: &mut Vec<f64>,
        labels: &mut [i64],
    ) -> Result<Proposal, Stop> {
        let members = &self.table.members[..bounds.category_count()];
        let counts: Vec<_> = members.iter().map(|members| members.len() as i64).collect();
        let sink_price = bounds.align_prices(prices, &counts);
        let mut arcs = TightArcs::for_prices(&prices[..counts.len()], usize::MAX);
        let (mut total, mut magnitude) = (CompensatedSum::default(), arcs.magnitude);
        for (category, members) in members.iter().enumerate() {
            for member in members.iter() {
                labels[member.row] = category as i64;
                total.add(member.cost);
                if let Some(chosen_costs) = context.chosen_costs {
                    chosen_costs.store(member.row, [matrix.row(member.row)[category]]);
                }
                magnitude =
                    if member.cost.abs() > magnitude { member.cost.abs() } else { magnitude };
            }
        }
        arcs.magnitude = magnitude;
        context.chosen_costs.inspect(|chosen_costs| chosen_costs.set_valid(true));
        if goal != Goal::Estimate {
            dispatch_any_width!(costs.width(), layout => (0..counts.len()).try_for_each(#[inline(always)] |category| {
                arcs.add_rounded_moves(layout, category, self.table.get_arcs(category).0, prices)
            }))?;
        }
        if arcs.magnitude >= MAX_COST_MAGNITUDE {
            return Err(Stop::InvalidRow);
        }
        let mut prices = std::mem::take(prices);
        prices.truncate(counts.len());
        prices.push(sink_price);
        Ok(Proposal { counts, total: total.value(), prices, tight_arcs: Some(arcs) })
    }
}

/// The minimum of a row, and its column if no other has that value or a NaN.
#[inline(always)]
fn find_unique_argmin<L: Layout>(layout: L, priced: Priced<L>) -> (f64, Option<usize>) {
    let (min, mut argmin, mut count) = (priced.least(), 0, 0);
    for word in 0..layout.words() {
        let mask = priced.mask_le(min, word);
        let column = word * WORD + mask.trailing_zeros() as usize;
        argmin = std::hint::select_unpredictable(mask == 0, argmin, column);
        count += mask.count_ones();
    }
    (min, (count == 1).then_some(argmin))
}
