//! A bipartite graph with a flow, stored from both sides so that a search can start on either.

use std::ops::Range;

use crate::runtime::try_vec;
use crate::{Error, Result};

/// The indices of the two sides.
pub(super) const ROWS: usize = 0;
pub(super) const COLUMNS: usize = 1;

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub row: u32,
    pub column: u32,
    pub cost: f64,
}

/// An edge as seen from one of its ends.
#[derive(Clone, Copy, Default)]
pub(super) struct Arc {
    pub cost: f64,
    /// The node on the other side.
    pub head: u32,
    /// The index of the same edge on the other side.
    pub twin: u32,
}

/// The arcs of a node. Those that carry flow come first.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    start: u32,
    flow_end: u32,
    end: u32,
}

impl Span {
    #[inline(always)]
    pub fn all(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline(always)]
    pub fn with_flow(self) -> Range<usize> {
        self.start as usize..self.flow_end as usize
    }

    /// Extends the span by one arc, and returns its index.
    #[inline(always)]
    fn push(&mut self) -> usize {
        self.end += 1;
        self.end as usize - 1
    }
}

#[derive(Default)]
pub(super) struct Side {
    pub spans: Vec<Span>,
    pub arcs: Vec<Arc>,
    /// The flow on each arc.
    pub flows: Vec<u32>,
    /// The total flow of each node.
    pub counts: Vec<u32>,
}

impl Side {
    #[inline(always)]
    pub fn get_arcs(&self, node: usize) -> &[Arc] {
        &self.arcs[self.spans[node].all()]
    }

    #[inline(always)]
    pub fn get_arcs_with_flow(&self, node: usize) -> &[Arc] {
        &self.arcs[self.spans[node].with_flow()]
    }
}

pub(super) struct Graph {
    pub sides: [Side; 2],
}

impl Graph {
    /// A graph without edges.
    pub fn new(node_counts: [usize; 2]) -> Result<Self> {
        let [rows, columns] = node_counts.map(|len| -> Result<_> {
            Ok(Side {
                spans: try_vec(Span::default(), len)?,
                counts: try_vec(0, len)?,
                ..Side::default()
            })
        });
        Ok(Self { sides: [rows?, columns?] })
    }

    pub fn edge_count(&self) -> usize {
        self.sides[ROWS].arcs.len()
    }

    pub fn contains(&self, edge: &Edge) -> bool {
        self.sides[ROWS].get_arcs(edge.row as usize).iter().any(|arc| arc.head == edge.column)
    }

    /// Adds those of `edges` that are new, and returns whether there were any.
    pub fn extend(&mut self, edges: Vec<Edge>) -> Result<bool> {
        let [rows, columns] = &mut self.sides;
        let (old_len, capacity) = (rows.arcs.len(), rows.arcs.len() + edges.len());
        if capacity >= u32::MAX as usize {
            return Err(Error::OutOfMemory("the problem needs more than 2^32 edges".into()));
        }
        (columns.arcs, columns.flows) = Default::default();
        let mut new_spans = try_vec(Span::default(), rows.spans.len())?;
        let mut new_arcs = try_vec(Arc::default(), edges.len())?;
        allocate_spans(&mut new_spans, edges.iter().map(|edge| edge.row));
        for Edge { row, column, cost } in edges {
            new_arcs[new_spans[row as usize].push()] = Arc { cost, head: column, twin: 0 };
        }
        let (mut arcs, mut flows) = (Vec::new(), try_vec(0, capacity)?);
        arcs.try_reserve_exact(capacity)?;
        let mut last_rows = try_vec(usize::MAX, columns.spans.len())?;
        for (row, (span, new_span)) in rows.spans.iter_mut().zip(new_spans).enumerate() {
            let (start, old_flows) = (arcs.len(), &rows.flows[span.with_flow()]);
            let merged = rows.arcs[span.all()].iter().chain(&new_arcs[new_span.all()]);
            arcs.extend(
                merged
                    .filter(|arc| std::mem::replace(&mut last_rows[arc.head as usize], row) != row),
            );
            flows[start..][..old_flows.len()].copy_from_slice(old_flows);
            *span = Span {
                start: start as u32,
                flow_end: (start + old_flows.len()) as u32,
                end: arcs.len() as u32,
            };
        }
        drop(new_arcs);
        (rows.arcs, rows.flows) = (arcs, flows);
        self.build_column_side()?;
        Ok(self.edge_count() > old_len)
    }

    fn build_column_side(&mut self) -> Result<()> {
        let [rows, columns] = &mut self.sides;
        (columns.arcs, columns.flows) =
            (try_vec(Arc::default(), rows.arcs.len())?, try_vec(0, rows.arcs.len())?);
        allocate_spans(&mut columns.spans, rows.arcs.iter().map(|arc| arc.head));
        for has_flow in [true, false] {
            columns.spans.iter_mut().for_each(|span| span.flow_end = span.end);
            for (row, span) in (0..).zip(&rows.spans) {
                for index in
                    if has_flow { span.with_flow() } else { span.with_flow().end..span.all().end }
                {
                    let arc = &mut rows.arcs[index];
                    let twin = columns.spans[arc.head as usize].push();
                    columns.arcs[twin] = Arc { cost: arc.cost, head: row, twin: index as u32 };
                    (arc.twin, columns.flows[twin]) = (twin as u32, rows.flows[index]);
                }
            }
        }
        Ok(())
    }

    /// Adds `amount` to the flow of the arc at `index` of `side`, which may be negative. This may move
    /// that edge on both sides, and one other arc of each of its ends: one without flow if the flow
    /// was zero, and one with flow if it becomes zero.
    #[inline]
    pub fn add_flow(&mut self, side: usize, index: usize, amount: i32) {
        let arc = self.sides[side].arcs[index];
        let tail = self.sides[1 - side].arcs[arc.twin as usize].head;
        for (side, node, index) in [(side, tail, index), (1 - side, arc.head, arc.twin as usize)] {
            let [own, other] =
                self.sides.get_disjoint_mut([side, 1 - side]).expect("a side is 0 or 1");
            let (span, old_flow) = (&mut own.spans[node as usize], own.flows[index]);
            own.flows[index] = old_flow.wrapping_add_signed(amount);
            own.counts[node as usize] = own.counts[node as usize].wrapping_add_signed(amount);
            let boundary = match (old_flow, own.flows[index]) {
                (0, _) => {
                    span.flow_end += 1;
                    span.flow_end - 1
                }
                (_, 0) => {
                    span.flow_end -= 1;
                    span.flow_end
                }
                _ => continue,
            } as usize;
            own.arcs.swap(index, boundary);
            own.flows.swap(index, boundary);
            for index in [index, boundary] {
                other.arcs[own.arcs[index].twin as usize].twin = index as u32;
            }
        }
    }

    /// Adds one unit of flow to `edge`, if it is listed.
    pub fn add_unit_flow(&mut self, edge: &Edge) {
        let Side { spans, arcs, .. } = &self.sides[ROWS];
        if let Some(index) =
            spans[edge.row as usize].all().find(|&index| arcs[index].head == edge.column)
        {
            self.add_flow(ROWS, index, 1);
        }
    }

    /// Removes all flow from a node.
    pub fn clear_flow(&mut self, side: usize, node: usize) {
        for index in self.sides[side].spans[node].with_flow().rev() {
            self.add_flow(side, index, -(self.sides[side].flows[index] as i32));
        }
    }
}

/// Makes `spans` empty, each with room for as many arcs as its node occurs in `tails`.
fn allocate_spans(spans: &mut [Span], tails: impl Iterator<Item = u32>) {
    spans.fill(Span::default());
    tails.for_each(|node| spans[node as usize].end += 1);
    let mut start = 0;
    for span in spans {
        (*span, start) = (Span { start, flow_end: start, end: start }, start + span.end);
    }
}
