//! The arcs of the tree, in a form whose columns can be merged.

use crate::Result;
use crate::flow::Graph;
use crate::network::arcs::Arcs;
use crate::runtime::{try_collect, try_vec};

/// Optional flow from a node to its parent, at one cost for each unit.
#[derive(Clone, Copy)]
struct Segment {
    node: usize,
    parent: usize,
    cost: f64,
    len: i64,
}

/// The nodes are the columns, then the joint limits, and then the sink.
pub(super) struct Limits {
    /// What each node needs for the lower bounds, beyond what those bring to it.
    demands: Vec<i64>,
    segments: Vec<Segment>,
    /// Whether each column has a capacity of zero.
    pub is_closed: Vec<bool>,
    total_supply: i64,
}

impl Limits {
    pub fn new(arcs: &Arcs) -> Result<Self> {
        let (tree, total_supply) = (arcs.tree, arcs.total_supply);
        let (mut demands, mut segments) = (try_vec(0, tree.sink() + 1)?, Vec::new());
        demands[tree.sink()] = total_supply;
        for node in 0..tree.sink() {
            let (lower, upper) = arcs.get_bounds(node);
            let lower = lower.max(-1);
            demands[node] += lower;
            demands[tree.get_parent(node)] -= lower;
            // One unit more than the supply keeps the prices valid for the whole arc.
            arcs.push_segments(node, (lower, upper.min(total_supply + 1)), &mut segments)?;
        }
        let segments = try_collect(segments.iter().map(|segment| Segment {
            node: segment.node,
            parent: tree.get_parent(segment.node),
            cost: segment.cost,
            len: segment.len,
        }))?;
        let is_closed = try_collect(tree.columns.clone().map(|node| arcs.get_bounds(node).1 == 0))?;
        Ok(Self { demands, segments, is_closed, total_supply })
    }

    /// The limits after each open column has been merged into one of `cluster_count` clusters.
    pub fn merge_columns(&self, clusters: &[usize], cluster_count: usize) -> Result<Self> {
        let get_node = |node: usize| {
            clusters.get(node).map_or_else(|| node - clusters.len() + cluster_count, |&x| x)
        };
        let mut demands = try_vec(0, get_node(self.demands.len()))?;
        self.demands
            .iter()
            .enumerate()
            .for_each(|(node, demand)| demands[get_node(node)] += demand);
        let mut segments = try_collect(self.segments.iter().map(|&segment| Segment {
            node: get_node(segment.node),
            parent: get_node(segment.parent),
            ..segment
        }))?;
        let get_arc = |segment: &Segment| (segment.node, segment.parent);
        segments.sort_by(|a, b| get_arc(a).cmp(&get_arc(b)).then(a.cost.total_cmp(&b.cost)));
        for siblings in segments.chunk_by_mut(|a, b| a.node == b.node) {
            let mut capacity = self.total_supply + 1;
            for segment in siblings {
                segment.len = segment.len.min(capacity);
                capacity -= segment.len;
            }
        }
        segments.dedup_by(|next, kept| {
            let is_merged =
                next.len == 0 || (get_arc(next) == get_arc(kept) && next.cost == kept.cost);
            kept.len += if is_merged { next.len } else { 0 };
            is_merged
        });
        Ok(Self { demands, segments, is_closed: try_vec(false, cluster_count)?, ..*self })
    }

    /// Adds a row with two edges for each segment, with a flow that suits `prices`, and returns the
    /// demand of each node. A unit on the first edge is unused capacity.
    pub fn add_rows(&self, graph: &mut Graph, prices: &[f64]) -> Result<Vec<i64>> {
        let mut demands = try_collect(self.demands.iter().copied())?;
        graph.resize_flow()?;
        graph.reserve(self.segments.len(), 2 * self.segments.len())?;
        graph.flow.try_reserve(2 * self.segments.len())?;
        // The segments that start saturated are limited, which keeps every excess within 64 bits.
        let mut capacity = 2 * self.total_supply;
        for &Segment { node, parent, cost, len } in &self.segments {
            let flow =
                if cost + prices[parent] < prices[node] && len <= capacity { len } else { 0 };
            capacity -= flow;
            demands[node] += len;
            graph.push(len, [(node, 0.0), (parent, cost)]);
            graph.flow.extend([len - flow, flow]);
        }
        Ok(demands)
    }
}
