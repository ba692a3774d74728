//! The detection of equal points.

use std::collections::HashMap;

use twox_hash::XxHash3_64;

use crate::Result;

/// Distinct points of one dimension, in the order of their first insertion.
#[derive(Default)]
pub(crate) struct PointSet {
    /// The row-major coordinates.
    pub coordinates: Vec<f64>,
    index_by_hash: HashMap<u64, usize>,
}

impl PointSet {
    /// Returns the index of `point`, which is added unless an equal one is present. A collision of
    /// hashes can only leave equal points with different indices.
    pub fn insert(&mut self, point: impl IntoIterator<Item = f64>) -> Result<usize> {
        let (point, start) = (point.into_iter(), self.coordinates.len());
        self.coordinates.try_reserve(point.size_hint().0)?;
        self.index_by_hash.try_reserve(1)?;
        // The addition turns -0 into 0.
        self.coordinates.extend(point.map(|coordinate| coordinate + 0.0));
        let (others, point) = self.coordinates.split_at(start);
        let (dimension, hash) = (point.len(), XxHash3_64::oneshot(bytemuck::cast_slice(point)));
        let new_index = start / dimension;
        let index = *self.index_by_hash.entry(hash).or_insert(new_index);
        if others.get(index * dimension..(index + 1) * dimension) != Some(point) {
            return Ok(new_index);
        }
        self.coordinates.truncate(start);
        Ok(index)
    }
}

#[cfg(test)]
mod tests {
    use super::PointSet;

    #[test]
    fn equal_points_get_the_index_of_the_first() {
        let (points, mut set) =
            ([[1.0, 0.0], [0.0, 1.0], [1.0, -0.0], [2.0, 1.0], [0.0, 1.0]], PointSet::default());
        assert_eq!(points.map(|point| set.insert(point).unwrap()), [0, 1, 0, 2, 1]);
        assert_eq!(set.coordinates, [1.0, 0.0, 0.0, 1.0, 2.0, 1.0]);
    }
}
