//! The states and times that Slurm's commands print alike.

use std::time::Duration;

use gridcoop_model::Timestamp;

use crate::End;

/// `None` for any state that is not known to be final. Accounting may add words, as in `CANCELLED by 123`.
pub(super) fn end(state: &str) -> Option<End> {
    Some(match state.split(' ').next()? {
        "COMPLETED" | "FAILED" => End::Exited,
        "TIMEOUT" => End::TimeLimit,
        "OUT_OF_MEMORY" => End::MemoryLimit,
        "CANCELLED" => End::Cancelled,
        "NODE_FAIL" | "BOOT_FAIL" | "PREEMPTED" | "DEADLINE" => End::Fault(format!("Slurm ended it with {state}")),
        _ => return None,
    })
}

/// `None` for `N/A`, `Unknown` and the like.
pub(super) fn instant(text: &str) -> Option<Timestamp> {
    text.parse().ok().map(Timestamp::from_seconds)
}

/// Slurm prints `[days-]hours:minutes:seconds` or `minutes:seconds`.
pub(super) fn length(text: &str) -> Option<Duration> {
    let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
    let parts: Vec<u32> =
        days.into_iter().chain(clock.split(':')).map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let units: &[u64] = match (days, parts.len()) {
        (Some(_), 4) => &[86_400, 3600, 60, 1],
        (None, 3) => &[3600, 60, 1],
        (None, 2) => &[60, 1],
        _ => return None,
    };
    Some(Duration::from_secs(parts.iter().zip(units).map(|(part, unit)| u64::from(*part) * unit).sum()))
}

/// The time used, if a suspension made it shorter than from start to end.
pub(super) fn ran(start: Option<Timestamp>, end: Option<Timestamp>, used: &str) -> Option<Duration> {
    let whole = end?.since(start?);
    length(used).filter(|used| *used < whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_in_any_other_shape_is_not_guessed_at() {
        let seconds = |text| length(text).map(|length| length.as_secs());
        assert_eq!(["10:00", "1:00:01", "2-00:00:00"].map(seconds), [600, 3601, 172_800].map(Some));
        assert_eq!(["10", "2-12", "2-12:30", "INVALID", ""].map(seconds), [None; 5]);
    }
}
