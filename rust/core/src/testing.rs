//! What the unit tests share.

use fearless_simd::Level;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Settings;
use crate::model::context::{Context, Recorder};

/// The same cases on every run.
pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Plain scalar code, and the instruction sets of this processor.
pub(crate) fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let between = [best.as_sse4_2().map(Level::Sse4_2), best.as_avx2().map(Level::Avx2)];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let between: [Option<Level>; 0] = [];
    let always = [Level::fallback(), Level::baseline(), best];
    always.into_iter().chain(between.into_iter().flatten()).collect()
}

/// A number of columns: mostly a few vectors, and sometimes more than two words of a mask.
pub(crate) fn columns() -> impl Strategy<Value = usize> {
    prop_oneof![3 => 1..=20usize, 1 => 60..=70usize, 1 => 124..=135usize]
}

/// A number whose sums are exact, so that a naive version must agree to the bit. Ties are common.
pub(crate) fn exact() -> impl Strategy<Value = f64> {
    prop_oneof![(-3..=3).prop_map(f64::from), (-400..=400).prop_map(|n| f64::from(n) / 4.0)]
}

/// An exact cost, or now and then a forbidden pair.
pub(crate) fn cost() -> impl Strategy<Value = f64> {
    prop_oneof![7 => exact(), 1 => Just(f64::INFINITY)]
}

/// The factor that turns entries into costs: minimising, maximising, or scaled down.
pub(crate) fn scale() -> impl Strategy<Value = f64> {
    prop::sample::select(&[1.0, -1.0, 0.25][..])
}

/// The entries that `scale` turns into these costs.
pub(crate) fn unscaled(costs: &[f64], scale: f64) -> Vec<f64> {
    costs.iter().map(|cost| cost / scale).collect()
}

/// The values, and then `padding` to the end of the last vector.
pub(crate) fn padded(values: &[f64], padding: f64) -> Vec<f64> {
    crate::simd::pad(values, padding)
}

pub(crate) fn plus(costs: &[f64], prices: &[f64]) -> Vec<f64> {
    costs.iter().zip(prices).map(|(cost, price)| cost + price).collect()
}

pub(crate) fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

/// Calls `task` with the context of a solve under default settings.
pub(crate) fn with_context<T>(task: impl FnOnce(Context) -> T) -> T {
    task(Context::new(&Settings::default(), &Recorder::default()))
}
