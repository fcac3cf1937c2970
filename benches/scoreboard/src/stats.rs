//! Medians of interleaved rounds, and percentiles.

use std::time::{Duration, Instant};

pub const ROUNDS: usize = 15;

/// Runs each side in turn, and gives the median of each. The first round only warms up.
pub async fn interleave(
    rounds: usize,
    mut first: impl AsyncFnMut() -> f64,
    mut second: impl AsyncFnMut() -> f64,
) -> (f64, f64) {
    let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
    for _ in 0..=rounds {
        firsts.push(first().await);
        seconds.push(second().await);
    }
    (percentile(&mut firsts[1..], 50), percentile(&mut seconds[1..], 50))
}

pub fn percentile(values: &mut [f64], percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent / 100).min(values.len() - 1)]
}

/// The median and the 99th percentile of times in nanoseconds.
pub fn spread(mut times: Vec<f64>) -> String {
    format!("p50 {}, p99 {}", time(percentile(&mut times, 50)), time(percentile(&mut times, 99)))
}

pub async fn timed(work: impl IntoFuture) -> f64 {
    let start = Instant::now();
    work.await;
    nanos(start.elapsed())
}

pub fn nanos(span: Duration) -> f64 {
    span.as_secs_f64() * 1e9
}

pub fn time(nanos: f64) -> String {
    match nanos {
        ..1e3 => format!("{nanos:.0} ns"),
        ..1e6 => format!("{:.2} µs", nanos / 1e3),
        ..1e9 => format!("{:.1} ms", nanos / 1e6),
        _ => format!("{:.2} s", nanos / 1e9),
    }
}
