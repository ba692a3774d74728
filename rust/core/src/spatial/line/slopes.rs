//! A convex piecewise-linear function of the flow across a gap, as the sorted list of its slopes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Result;

/// A range of flows over which the function is linear.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Segment {
    pub slope: i128,
    /// Orders equal slopes.
    pub rank: u32,
    /// The point that sends this much more flow if the segment is used.
    pub point: u32,
    pub len: i64,
}

/// The slopes at negative flows and at positive flows are in two heaps, because the cost of a gap
/// lowers the first and raises the second by the same amount.
#[derive(Default)]
pub(super) struct Slopes {
    /// Each slope is stored plus `shift`.
    negative: BinaryHeap<Segment>,
    /// Each slope is stored minus `shift`.
    positive: BinaryHeap<Reverse<Segment>>,
    shift: i128,
    /// The total length of `negative`.
    negative_len: i64,
    /// The least flow at which the function is finite.
    min_flow: i64,
}

impl Slopes {
    /// Adds `width` times the magnitude of the flow.
    pub fn add_gap(&mut self, width: i128) {
        self.shift += width;
    }

    /// Adds a point that sends at least `min_flow`, and up to `segment.len` more at its slope.
    pub fn add_point(&mut self, min_flow: i64, segment: Segment) -> Result<()> {
        self.min_flow += min_flow;
        let max_negative = self.negative.peek().map(|top| (top.slope - self.shift, top.rank));
        match max_negative.is_some_and(|max| (segment.slope, segment.rank) < max) {
            true => self.push_negative(segment)?,
            false => self.push_positive(segment)?,
        }
        while let excess @ 1.. = self.negative_len + self.min_flow
            && let Some(top) = self.negative.pop()
        {
            let (slope, len) = (top.slope - self.shift, top.len.min(excess));
            self.negative_len -= top.len;
            self.push_negative(Segment { slope, len: top.len - len, ..top })?;
            self.push_positive(Segment { slope, len, ..top })?;
        }
        while let deficit @ 1.. = -(self.negative_len + self.min_flow)
            && let Some(Reverse(top)) = self.positive.pop()
        {
            let (slope, len) = (top.slope + self.shift, top.len.min(deficit));
            self.push_positive(Segment { slope, len: top.len - len, ..top })?;
            self.push_negative(Segment { slope, len, ..top })?;
        }
        Ok(())
    }

    /// The segments that a flow of zero uses, unless the function is infinite there.
    pub fn into_used_segments(self) -> Option<Vec<Segment>> {
        (self.negative_len + self.min_flow == 0).then(|| self.negative.into_vec())
    }

    fn push_negative(&mut self, segment: Segment) -> Result<()> {
        if segment.len > 0 {
            self.negative.try_reserve(1)?;
            self.negative.push(Segment { slope: segment.slope + self.shift, ..segment });
            self.negative_len += segment.len;
        }
        Ok(())
    }

    fn push_positive(&mut self, segment: Segment) -> Result<()> {
        if segment.len > 0 {
            self.positive.try_reserve(1)?;
            self.positive.push(Reverse(Segment { slope: segment.slope - self.shift, ..segment }));
        }
        Ok(())
    }
}
