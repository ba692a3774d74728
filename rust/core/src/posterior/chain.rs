//! A Markov chain on the labelings of a component: a worm algorithm (Prokof'ev and Svistunov 2001).
//!
//! In continuous time, a row moves to a category at the rate of its scaled probability there. The
//! first move leaves one category with an excess, and then only rows of the category with the excess
//! move, until the counts hold again. So the chain moves along cycles of any length. It is reversible
//! for the product of the probabilities, so its time in each labeling follows the posterior.
//!
//! An edge of probability above one half is its row's *mode*. Rows at their mode are drawn in
//! proportion to their rate of leaving it, so that nearly certain rows take no time.

use super::alias::{Slot, draw_outcome, extend_table};
use super::contraction::Component;
use super::draw_uniform;
use crate::numeric::Rng;
use crate::runtime::{InterruptPoller, try_vec};
use crate::{Error, Result, Runtime};

const NO_EDGE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct RowTable {
    mode_probability: f64,
    mode_edge: u32,
    /// The range of the slots of the other edges.
    slot_start: u32,
    slot_end: u32,
}

/// The rows whose mode is one category.
#[derive(Clone, Default)]
struct ModeTable {
    rate: f64,
    slots: Vec<Slot>,
}

/// The transition rates of a component, which all of its chains share.
pub(super) struct Rates<'a> {
    component: &'a Component,
    /// The column of each edge.
    columns: Vec<u32>,
    rows: Vec<RowTable>,
    edge_slots: Vec<Slot>,
    modes: Vec<ModeTable>,
    /// The categories, in proportion to the rates of their mode tables.
    all_modes: ModeTable,
    /// The expected total rate of all rows.
    pub mean_rate: f64,
}

impl<'a> Rates<'a> {
    pub fn new(component: &'a Component) -> Result<Self> {
        let edges = &component.edges;
        if edges.len() >= NO_EDGE as usize {
            return Err(Error::out_of_memory());
        }
        let (mut rows, mut edge_slots) =
            (try_vec(RowTable::default(), component.rows.len())?, Vec::new());
        edge_slots.try_reserve_exact(edges.len())?;
        let (mut items, mut mode_rows) = (Vec::new(), vec![Vec::new(); component.counts.len()]);
        let mut mean_rate = 0.0;
        for (row, table) in rows.iter_mut().enumerate() {
            let range = component.get_edge_range(row);
            let mode = range.clone().find(|&edge| edges[edge].probability > 0.5);
            items.clear();
            let others = range.filter(|&edge| Some(edge) != mode);
            items.extend(others.map(|edge| (edge as u32, edges[edge].probability)));
            let slot_start = edge_slots.len() as u32;
            let rate = extend_table(&mut edge_slots, &mut items);
            let mode_probability = mode.map_or(0.0, |_| 1.0 - rate);
            let mode_edge = mode.map_or(NO_EDGE, |edge| edge as u32);
            *table = RowTable {
                mode_probability,
                mode_edge,
                slot_start,
                slot_end: edge_slots.len() as u32,
            };
            mean_rate += if mode.is_some() { 2.0 * rate } else { 1.0 };
            if let Some(edge) = mode {
                mode_rows[edges[edge].column].try_reserve(1)?;
                mode_rows[edges[edge].column].push((row as u32, rate));
            }
        }
        let build_table = |items: &mut Vec<(u32, f64)>| {
            let mut slots = Vec::new();
            slots.try_reserve_exact(items.len())?;
            Ok(ModeTable { rate: extend_table(&mut slots, items), slots })
        };
        let modes: Vec<_> = mode_rows.iter_mut().map(build_table).collect::<Result<_>>()?;
        let rates = (0..).zip(&modes).map(|(column, table)| (column, table.rate));
        let all_modes = build_table(&mut rates.filter(|&(_, rate)| rate > 0.0).collect())?;
        let mut columns = try_vec(0, edges.len())?;
        columns.iter_mut().zip(edges).for_each(|(column, edge)| *column = edge.column as u32);
        Ok(Self { component, columns, rows, edge_slots, modes, all_modes, mean_rate })
    }
}

#[derive(Clone, Copy, Default)]
struct RowState {
    edge: u32,
    /// The index in [`Chain::all_away_rows`], if the row is not at its mode.
    away_index: u32,
}

/// The state of one chain.
pub(super) struct Chain<'a> {
    rates: &'a Rates<'a>,
    rows: Vec<RowState>,
    /// The rows that are not at their mode, of each category and of all. Each has rate 1.
    away_rows: Vec<Vec<u32>>,
    all_away_rows: Vec<u32>,
    /// The time spent in labelings that meet the counts.
    pub time: f64,
    pub step_count: usize,
    /// The number of steps at which each category was drawn from.
    pub visit_counts: Vec<usize>,
    /// For each edge, the sum of the times at which its row left it, minus those at which it arrived.
    occupancies: Vec<f64>,
    rng: Rng,
    poller: InterruptPoller<'a>,
}

impl<'a> Chain<'a> {
    pub fn new(rates: &'a Rates, rng: Rng, runtime: Runtime<'a>) -> Result<Self> {
        let component = rates.component;
        let mut chain = Self {
            rates,
            rows: try_vec(RowState::default(), component.rows.len())?,
            away_rows: vec![Vec::new(); component.counts.len()],
            all_away_rows: Vec::new(),
            time: 0.0,
            step_count: 0,
            visit_counts: vec![0; component.counts.len()],
            occupancies: try_vec(0.0, component.edges.len())?,
            rng,
            poller: InterruptPoller::new(runtime),
        };
        for (row, &edge) in component.initial_edges.iter().enumerate() {
            chain.rows[row].edge = edge as u32;
            if edge as u32 != rates.rows[row].mode_edge {
                chain.away_rows[component.edges[edge].column].push(row as u32);
                chain.add_away_row(row);
            }
        }
        Ok(chain)
    }

    /// Iterates over the current column of each row.
    pub fn iter_labels(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().map(|row| self.rates.columns[row.edge as usize] as usize)
    }

    /// The total rate of the rows of one category.
    pub fn get_rate(&self, column: usize) -> f64 {
        self.away_rows[column].len() as f64 + self.rates.modes[column].rate
    }

    /// The mean time until the current labeling is left.
    #[inline(always)]
    pub fn get_holding_time(&self) -> f64 {
        (self.all_away_rows.len() as f64 + self.rates.all_modes.rate).recip()
    }

    /// Moves rows until the counts hold again. Returns false if `step_count` reaches `max_step_count`
    /// before that.
    #[inline(always)]
    pub fn run_cycle(&mut self, max_step_count: usize) -> Result<bool> {
        let all_modes = &self.rates.all_modes;
        let position =
            draw_uniform(&mut self.rng) * (self.all_away_rows.len() as f64 + all_modes.rate);
        let origin = match self.all_away_rows.get(position as i64 as usize) {
            Some(&row) => self.rates.columns[self.rows[row as usize].edge as usize] as usize,
            None => draw_outcome(&all_modes.slots, self.rng.next_u64()),
        };
        let mut column = origin;
        while self.step_count < max_step_count {
            self.poller.tick(1)?;
            column = self.move_row(column);
            if column == origin {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs cycles until `step_count` reaches `min_step_count`. Returns false if the last cycle does
    /// not close before `max_step_count`.
    pub fn run_steps(&mut self, min_step_count: usize, max_step_count: usize) -> Result<bool> {
        while self.step_count < min_step_count {
            self.time += self.get_holding_time();
            if !self.run_cycle(max_step_count)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Discards the time so far.
    pub fn reset_time(&mut self) {
        self.time = 0.0;
        self.occupancies.fill(0.0);
    }

    /// Returns the time that each edge was occupied.
    pub fn into_occupancies(mut self) -> Vec<f64> {
        self.rows.iter().for_each(|row| self.occupancies[row.edge as usize] += self.time);
        self.occupancies
    }

    /// Draws a row of `column` and an edge of that row, moves it there, and returns the new column.
    #[inline(always)]
    fn move_row(&mut self, column: usize) -> usize {
        let rates = self.rates;
        self.step_count += 1;
        self.visit_counts[column] += 1;
        let position = draw_uniform(&mut self.rng) * self.get_rate(column);
        let index = position as i64;
        let is_away = (index as usize) < self.away_rows[column].len();
        let row = match is_away {
            true => self.away_rows[column].swap_remove(index as usize) as usize,
            false => draw_outcome(&rates.modes[column].slots, self.rng.next_u64()),
        };
        let (table, old_edge) = (&rates.rows[row], self.rows[row].edge);
        if !is_away {
            if old_edge != table.mode_edge {
                return column;
            }
            self.add_away_row(row);
        }
        // The fraction of the position is uniform, and independent of the index.
        let returns_to_mode = is_away && position - (index as f64) < table.mode_probability;
        let slots = &rates.edge_slots[table.slot_start as usize..table.slot_end as usize];
        let edge = match returns_to_mode {
            true => table.mode_edge as usize,
            false => draw_outcome(slots, self.rng.next_u64()),
        };
        let new_column = rates.columns[edge] as usize;
        match returns_to_mode {
            true => self.remove_away_row(row),
            false => self.away_rows[new_column].push(row as u32),
        }
        self.occupancies[old_edge as usize] += self.time;
        self.occupancies[edge] -= self.time;
        self.rows[row].edge = edge as u32;
        new_column
    }

    #[inline(always)]
    fn add_away_row(&mut self, row: usize) {
        self.rows[row].away_index = self.all_away_rows.len() as u32;
        self.all_away_rows.push(row as u32);
    }

    #[inline(always)]
    fn remove_away_row(&mut self, row: usize) {
        let index = self.rows[row].away_index;
        self.all_away_rows.swap_remove(index as usize);
        if let Some(&moved_row) = self.all_away_rows.get(index as usize) {
            self.rows[moved_row as usize].away_index = index;
        }
    }
}
