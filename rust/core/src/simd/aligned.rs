//! A buffer whose vectors never cross a cache line, which would double their loads and stores.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use super::MAX_LANES;
use crate::Result;

#[derive(Default, Serialize, Deserialize)]
#[serde(from = "Vec<f64>", into = "Vec<f64>")]
pub(crate) struct Aligned {
    buffer: Vec<f64>,
    start: usize,
}

impl Aligned {
    pub fn try_filled(value: f64, len: usize) -> Result<Self> {
        let mut aligned = Self::default();
        aligned.try_refill(value, len)?;
        Ok(aligned)
    }

    /// Like [`refill`](Self::refill), but fails if there is no memory.
    pub fn try_refill(&mut self, value: f64, len: usize) -> Result<()> {
        self.buffer.clear();
        self.buffer.try_reserve_exact(len.saturating_add(MAX_LANES))?;
        self.refill(value, len);
        Ok(())
    }

    /// Replaces the contents by `len` copies of a value.
    pub fn refill(&mut self, value: f64, len: usize) {
        self.buffer.clear();
        self.buffer.reserve(len + MAX_LANES);
        self.start = self.buffer.as_ptr().align_offset(size_of::<[f64; MAX_LANES]>()) % MAX_LANES;
        self.buffer.resize(self.start + len, value);
    }
}

impl Deref for Aligned {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        &self.buffer[self.start..]
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.buffer[self.start..]
    }
}

impl From<Vec<f64>> for Aligned {
    fn from(values: Vec<f64>) -> Self {
        let mut aligned = Self::default();
        aligned.refill(0.0, values.len());
        aligned.copy_from_slice(&values);
        aligned
    }
}

impl From<Aligned> for Vec<f64> {
    fn from(aligned: Aligned) -> Self {
        aligned.to_vec()
    }
}

impl Clone for Aligned {
    fn clone(&self) -> Self {
        self.to_vec().into()
    }
}
