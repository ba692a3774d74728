//! Labels at given prices, for the rows whose cheapest center a scan proves.

use fearless_simd::{Level, dispatch};
use ndarray::Array2;

use super::centers::Centers;
use super::chunk::CHUNK_LEN;
use super::frame::{Frame, Offsets};
use super::scan::Scanner;
use crate::{Result, Runtime, Source};

/// Writes the label of each row, or -1 where `f32` cannot tell its two cheapest centers apart. It
/// fails with [`Error::Overflow`](crate::Error::Overflow) if `f32` cannot hold the distances.
pub(in crate::kmeans) fn scan_labels(
    points: &dyn Source,
    coordinates: &Array2<f64>,
    prices: &[f64],
    labels: &mut [i64],
    runtime: Runtime,
) -> Result<()> {
    let frame = &Frame::new(points)?;
    let centers = &Centers::new(coordinates, frame, runtime)?;
    let offsets =
        &Offsets::new(centers, prices.iter().map(|price| price * frame.unit()).collect(), frame)?;
    let runtime =
        runtime.limit_threads(labels.len().saturating_mul(centers.len() + coordinates.ncols()));
    let chunks = labels.chunks_mut(CHUNK_LEN).zip((0..).step_by(CHUNK_LEN));
    let label_chunk = |scanner: &mut Scanner, (labels, start): (&mut [i64], usize)| {
        let rows = Vec::from_iter(start..start + labels.len());
        dispatch!(Level::new(), simd => scanner.scan_rows(simd, &rows, centers, offsets, #[inline(always)] |ranks, scanned| {
            for (lane, label) in labels[ranks].iter_mut().enumerate() {
                let cluster = scanned.clusters[0][lane];
                let tolerance = offsets.get_tolerance(scanned.squared_norms[lane], cluster.into());
                *label = if scanned.gaps[1][lane] > tolerance { cluster.into() } else { -1 };
            }
        }))
    };
    runtime
        .parallel_fold(chunks, || Scanner::new(points, frame, centers.len()), label_chunk)
        .map(drop)
}
