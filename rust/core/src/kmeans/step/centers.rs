//! The centers of one iteration, and the distances between them.

use ndarray::Array2;

use super::frame::Frame;
use crate::numeric::{MIN_SEPARATION, median};
use crate::{Result, Runtime};

/// The centers of one iteration. All but `coordinates` is in the frame.
pub(super) struct Centers {
    pub coordinates: Array2<f64>,
    /// The rows -2 c.
    pub factors: Array2<f32>,
    pub squared_norms: Vec<f64>,
    /// The k x k squared distances between centers.
    pub squared_separations: Vec<f64>,
    /// Their square roots, raised to the resolution of the values.
    separations: Vec<f32>,
    /// The nearest other center of each.
    pub neighbors: Vec<usize>,
    /// The edges of a minimum spanning tree.
    pub spanning_tree: Vec<(usize, usize)>,
    /// The median of its positive squared lengths.
    pub median_squared_spacing: f64,
}

impl Centers {
    pub fn new(coordinates: &Array2<f64>, frame: &Frame, runtime: Runtime) -> Result<Self> {
        let centered = (coordinates - &ndarray::aview1(&frame.origin)) * frame.scale;
        let squared_separations =
            frame.tabulate_distances(coordinates.view(), coordinates.view(), runtime)?;
        let find_neighbor = |(a, row): (usize, &[f64])| {
            let others = row.iter().enumerate().filter(|&(b, _)| b != a);
            others.reduce(|min, next| if next.1 < min.1 { next } else { min }).map_or(a, |x| x.0)
        };
        let mut separations = Vec::new();
        separations.try_reserve_exact(squared_separations.len())?;
        separations
            .extend(squared_separations.iter().map(|&x| (x as f32).sqrt().max(MIN_SEPARATION)));
        let rows = squared_separations.chunks(coordinates.nrows());
        let spanning_tree = find_spanning_tree(&squared_separations, coordinates.nrows());
        let lengths =
            spanning_tree.iter().map(|(a, b)| squared_separations[a * coordinates.nrows() + b]);
        Ok(Self {
            median_squared_spacing: median(lengths.filter(|&length| length > 0.0)).unwrap_or(1.0),
            spanning_tree,
            coordinates: coordinates.clone(),
            factors: centered.mapv(|x| -2.0 * x as f32),
            squared_norms: centered.rows().into_iter().map(|row| row.dot(&row)).collect(),
            neighbors: rows.enumerate().map(find_neighbor).collect(),
            separations,
            squared_separations,
        })
    }

    pub fn len(&self) -> usize {
        self.neighbors.len()
    }

    /// The distance from `a` to each center.
    #[inline(always)]
    pub fn get_separations(&self, a: usize) -> &[f32] {
        &self.separations[a * self.len()..][..self.len()]
    }

    /// How fast the difference of the values of `a` and `b` grows with the distance from their
    /// boundary.
    #[inline(always)]
    pub fn get_gradient(&self, a: usize, b: usize) -> f32 {
        2.0 * self.separations[a * self.len() + b]
    }

    /// The squared distance from `a` to its nearest neighbor.
    pub fn get_squared_spacing(&self, a: usize) -> f64 {
        f64::from(self.get_separations(a)[self.neighbors[a]]).powi(2)
    }
}

/// Prim's algorithm on a square matrix of `lengths`.
fn find_spanning_tree(lengths: &[f64], node_count: usize) -> Vec<(usize, usize)> {
    // Each node outside the tree, with its nearest node inside and their distance.
    let mut outside: Vec<_> = (1..node_count).map(|node| (node, 0, f64::INFINITY)).collect();
    let (mut edges, mut newest) = (Vec::new(), 0);
    while !outside.is_empty() {
        let (lengths, mut nearest) = (&lengths[newest * node_count..], (0, f64::INFINITY));
        for (index, (node, parent, length)) in outside.iter_mut().enumerate() {
            if lengths[*node] < *length {
                (*parent, *length) = (newest, lengths[*node]);
            }
            if *length < nearest.1 {
                nearest = (index, *length);
            }
        }
        let (node, parent, _) = outside.swap_remove(nearest.0);
        edges.push((parent, node));
        newest = node;
    }
    edges
}
