//! Seeded random numbers, and the choice among ties.

/// The output at `index` of the SplitMix64 generator (Steele, Lea and Flood 2014). Threads and
/// chunks can evaluate any part of one stream without sharing state.
#[inline(always)]
pub(crate) fn hash(seed: u64, index: usize) -> u64 {
    let bits =
        seed.wrapping_add((index as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// A sequential view of [`hash`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rng {
    seed: u64,
    index: usize,
}

impl Rng {
    /// One of the independent streams of `seed`.
    #[inline(always)]
    pub fn new(seed: u64, stream: usize) -> Self {
        Self { seed: hash(seed, stream), index: 0 }
    }

    #[inline(always)]
    pub fn next_u64(&mut self) -> u64 {
        self.index += 1;
        hash(self.seed, self.index)
    }

    /// A uniform integer in `0..end`.
    #[inline(always)]
    pub fn next_below(&mut self, end: usize) -> usize {
        ((u128::from(self.next_u64()) * end as u128) >> 64) as usize
    }
}

/// An order of indices: random if it has a seed, and otherwise increasing.
#[derive(Clone, Copy)]
pub(crate) struct Ranking(Option<u64>);

impl Ranking {
    #[inline(always)]
    pub fn get_rank(self, index: usize) -> u32 {
        self.0.map_or(index as u32, |seed| hash(seed, index) as u32)
    }
}

/// Chooses among tied alternatives: at random if it has a seed, and otherwise the first.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TieBreaker(Option<Rng>);

impl TieBreaker {
    #[inline(always)]
    pub fn new(seed: Option<u64>, stream: usize) -> Self {
        Self(seed.map(|seed| Rng::new(seed, stream)))
    }

    /// Applies the Fisher-Yates shuffle.
    #[inline(always)]
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        if let Some(rng) = &mut self.0 {
            (1..items.len()).for_each(|index| items.swap(index, rng.next_below(index + 1)));
        }
    }

    pub fn draw_ranking(&mut self) -> Ranking {
        Ranking(self.0.as_mut().map(Rng::next_u64))
    }

    /// The index of one of `count` alternatives.
    #[inline(always)]
    pub fn choose_index(&mut self, count: u32) -> u32 {
        match &mut self.0 {
            Some(rng) if count > 1 => rng.next_below(count as usize) as u32,
            _ => 0,
        }
    }

    /// The index of one of the `count` set bits of `words`, of which there must be at least one.
    #[inline(always)]
    pub fn choose_bit(&mut self, words: impl Iterator<Item = u64>, count: u32) -> usize {
        let mut rank = self.choose_index(count);
        for (index, word) in words.enumerate() {
            if rank < word.count_ones() {
                return index * u64::BITS as usize + select_bit(word, rank) as usize;
            }
            rank -= word.count_ones();
        }
        0
    }
}

/// The index of the set bit of `word` that has `rank` set bits below it.
#[inline(always)]
fn select_bit(word: u64, rank: u32) -> u32 {
    if rank == 0 {
        return word.trailing_zeros();
    }
    [32, 16, 8, 4, 2, 1].into_iter().fold(0, |index, step| {
        index + step * u32::from((word & ((1 << (index + step)) - 1)).count_ones() <= rank)
    })
}
