//! Each row's cheapest columns as a bit mask. With many ties most augmenting paths have length zero,
//! and a search on these masks finds them without reading the matrix.

use super::matrix::Matrix;
use super::search::Search;
use crate::Result;
use crate::runtime::try_resize;
use crate::simd::{Layout, iter_set_bits};

#[derive(Default)]
pub(super) struct TightGraph {
    /// `word_count` words for each row.
    masks: Vec<u64>,
    word_count: usize,
    /// The columns that the current search has reached, and those that lead to no deficit node.
    visited: Vec<u64>,
    exhausted: Vec<u64>,
    /// The reached nodes in order, each with the index of its predecessor.
    queue: Vec<(usize, usize)>,
}

impl TightGraph {
    /// Builds the graph, which is valid until `prices` change.
    #[inline(always)]
    pub fn build(
        &mut self,
        layout: impl Layout,
        matrix: Matrix,
        row_count: usize,
        prices: &[f64],
    ) -> Result<()> {
        self.word_count = layout.words();
        try_resize(&mut self.masks, row_count * self.word_count, 0)?;
        for (row, mask) in self.masks.chunks_exact_mut(self.word_count).enumerate() {
            layout.priced(matrix.row(row), matrix.scale, prices).find_minima(mask);
        }
        self.exhausted.clear();
        self.exhausted.resize(self.word_count, 0);
        Ok(())
    }

    /// Searches breadth-first from `source` to a deficit node, and returns whether it has written a
    /// path to `search`. `get_row` gives the row of any other node.
    pub fn find_path(
        &mut self,
        search: &mut Search,
        source: usize,
        get_row: impl Fn(usize) -> usize,
    ) -> bool {
        let Self { masks, word_count, visited, exhausted, queue } = self;
        let get_mask = |node| {
            masks
                .get(get_row(node).saturating_mul(*word_count)..)
                .and_then(|words| words.get(..*word_count))
                .unwrap_or_default()
        };
        visited.clone_from(exhausted);
        queue.clear();
        queue.push((source, 0));
        let (mut index, mut expanded_count) = (0, 0);
        // Each node looks for a deficit node as soon as it is queued, which keeps the queue short.
        let target = loop {
            if let Some(&(node, _)) = queue.get(index) {
                if let Some(target) = search.choose_deficit_node(get_mask(node)) {
                    break target;
                }
                index += 1;
            } else if let Some(&(node, _)) = queue.get(expanded_count / *word_count) {
                let (parent, word) = (expanded_count / *word_count, expanded_count % *word_count);
                let heads = get_mask(node).get(word).map_or(0, |heads| heads & !visited[word]);
                visited[word] |= heads;
                queue.extend(iter_set_bits(heads, word).map(|head| (head, parent)));
                expanded_count += 1;
            } else {
                exhausted.clone_from(visited);
                return false;
            }
        };
        search.path.clear();
        search.path.extend([target, queue[index].0]);
        while index > 0 {
            index = queue[index].1;
            search.path.push(queue[index].0);
        }
        search.path_count += 1;
        true
    }
}
