//! A k x k matrix over the pairs of categories, whose rows are padded to whole vectors.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::{Aligned, get_padded_width};
use crate::Result;

/// `table[a]` is the padded row of category `a`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct PairTable {
    values: Aligned,
    category_count: usize,
    width: usize,
}

impl PairTable {
    /// A table in which every value is infinite.
    pub fn new(category_count: usize) -> Result<Self> {
        Self::filled(category_count, f64::INFINITY)
    }

    fn filled(category_count: usize, value: f64) -> Result<Self> {
        let width = get_padded_width(category_count);
        let values = Aligned::try_filled(value, category_count.saturating_mul(width))?;
        Ok(Self { values, category_count, width })
    }

    /// A table of `get_value(a, b)` for each pair `a != b`. The diagonal is infinite.
    pub fn from_fn(category_count: usize, get_value: impl Fn(usize, usize) -> f64) -> Result<Self> {
        Self::from_fn_with_fill(category_count, f64::INFINITY, get_value)
    }

    /// The same with `fill_value` on the diagonal and in the padding.
    pub fn from_fn_with_fill(
        category_count: usize,
        fill_value: f64,
        get_value: impl Fn(usize, usize) -> f64,
    ) -> Result<Self> {
        let mut table = Self::filled(category_count, fill_value)?;
        for a in 0..category_count {
            let row = &mut table[a][..category_count];
            row.iter_mut().enumerate().for_each(|(b, value)| *value = get_value(a, b));
            row[a] = fill_value;
        }
        Ok(table)
    }

    pub fn category_count(&self) -> usize {
        self.category_count
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// The padded rows, one after another.
    #[inline(always)]
    pub fn as_slice(&self) -> &[f64] {
        &self.values
    }

    #[inline(always)]
    pub fn as_mut_slice(&mut self) -> &mut [f64] {
        &mut self.values
    }

    /// Takes the element-wise minimum with `other`.
    pub fn merge(&mut self, other: &Self) {
        self.values.iter_mut().zip(other.values.iter()).for_each(|(x, &y)| *x = x.min(y));
    }

    /// Each pair `a != b` with its value.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        (0..self.category_count).flat_map(move |a| {
            let row = self[a][..self.category_count].iter().enumerate();
            row.filter(move |&(b, _)| a != b).map(move |(b, &value)| (a, b, value))
        })
    }
}

impl Index<usize> for PairTable {
    type Output = [f64];

    #[inline(always)]
    fn index(&self, category: usize) -> &[f64] {
        &self.values[category * self.width..][..self.width]
    }
}

impl IndexMut<usize> for PairTable {
    #[inline(always)]
    fn index_mut(&mut self, category: usize) -> &mut [f64] {
        &mut self.values[category * self.width..][..self.width]
    }
}
