//! Sampling from a fixed discrete distribution in constant time, by Walker's alias method.

/// One of the equally likely parts of a table.
#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    /// The probability of the first outcome, times 2^32.
    threshold: u32,
    outcomes: [u32; 2],
}

/// Appends one slot for each `(outcome, weight)` to `slots`, and returns the total weight.
pub(super) fn extend_table(slots: &mut Vec<Slot>, items: &mut [(u32, f64)]) -> f64 {
    let total: f64 = items.iter().map(|(_, weight)| weight).sum();
    let mean = total / items.len() as f64;
    let mut small_count = 0;
    for index in 0..items.len() {
        if items[index].1 < mean {
            items.swap(index, small_count);
            small_count += 1;
        }
    }
    // Each item is topped up by the first large one, which is next in turn once it has become small.
    let mut large = small_count;
    for index in 0..items.len() {
        let (outcome, weight) = items[index];
        large = large.max(index + 1);
        let threshold = (weight / mean * (1_u64 << 32) as f64) as u32;
        let alias = items.get_mut(large).filter(|_| weight < mean).map_or(outcome, |item| {
            item.1 -= mean - weight;
            large += usize::from(item.1 < mean);
            item.0
        });
        slots.push(Slot { threshold, outcomes: [outcome, alias] });
    }
    total
}

/// Returns the outcome for 64 random `bits`.
#[inline(always)]
pub(super) fn draw_outcome(slots: &[Slot], bits: u64) -> usize {
    let slot = &slots[(((bits >> 32) * slots.len() as u64) >> 32) as usize];
    slot.outcomes[usize::from(bits as u32 >= slot.threshold)] as usize
}
