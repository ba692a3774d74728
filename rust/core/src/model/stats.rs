//! Counters and timings of one solve.

/// An algorithm that can solve a problem.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// The Hungarian method on whole rows.
    #[default]
    Dense,
    /// Prices from samples, then minimum-cost flow on the edges of small reduced cost.
    Screening,
    /// An auction and minimum-cost flow on a list of candidate edges for each row.
    Candidates,
    /// Multiscale prices, and the network simplex method on a list of candidate edges for each row.
    Simplex,
    /// Multiscale column generation, with a tree over points.
    Spatial,
    /// Screening of rows that are stored in chunks.
    Distributed,
    /// The sparsified Hungarian algorithm of Chewi et al.
    PaperSparsified,
    /// The baseline of Chewi et al.: the Hungarian method on copied categories.
    PaperDense,
}

impl Strategy {
    /// The name in snake case, such as `"screening"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dense => "dense",
            Self::Screening => "screening",
            Self::Candidates => "candidates",
            Self::Simplex => "simplex",
            Self::Spatial => "spatial",
            Self::Distributed => "distributed",
            Self::PaperSparsified => "paper_sparsified",
            Self::PaperDense => "paper_dense",
        }
    }
}

/// A part of a solve that is timed separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Estimating prices, from samples or by an auction.
    Estimate,
    /// Reading the whole cost matrix.
    Scan,
    /// Augmenting the flow along shortest paths.
    Flow,
    /// Proving optimality, and refining the labels where rounding prevents the proof.
    Certify,
}

impl Phase {
    /// Every phase, in the order of [`SolveStats::seconds`].
    pub const ALL: [Self; 4] = [Self::Estimate, Self::Scan, Self::Flow, Self::Certify];

    /// The name in snake case, such as `"scan"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Estimate => "estimate",
            Self::Scan => "scan",
            Self::Flow => "flow",
            Self::Certify => "certify",
        }
    }
}

/// What a solve did. Only `seconds` depends on the number of threads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SolveStats {
    /// The strategy that produced the labels.
    pub strategy: Strategy,
    /// The number of passes over the whole cost matrix.
    pub scan_count: usize,
    /// The number of entries read by scans, of the matrix and of samples, and by repeated reads of
    /// single rows.
    pub entries_read: usize,
    /// The number of edges in the last graph on which a flow was solved.
    pub kept_edge_count: usize,
    /// The number of augmenting paths, those on samples included.
    pub augmentation_count: usize,
    /// The wall-clock time of each [`Phase`].
    pub seconds: [f64; Phase::ALL.len()],
}
