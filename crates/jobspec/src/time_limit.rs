//! Time limits as people type them.

use std::time::Duration;

use gridcoop_model::{Invalid, Period, Resources};

/// Reads `90s`, `2h` or `1h30m`, and Slurm's `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` and `D-H:M:S`.
pub fn parse_time_limit(text: &str) -> Result<Duration, Invalid> {
    let time = slurm_time(text.trim()).or_else(|| text.parse().ok().map(|Period(time)| time)).ok_or_else(|| {
        Invalid(format!(
            "{text:?} is not a time limit; write it like 90s, 2h or 1h30m, or as for Slurm: 30 (minutes), 2:00:00 or 1-12"
        ))
    })?;
    Resources { time: Some(time), ..Resources::default() }.validate()?;
    Ok(time)
}

/// Reads only Slurm's spellings, and any length.
pub fn slurm_time(text: &str) -> Option<Duration> {
    let number = |field: &str| field.trim().parse::<u32>().ok().map(u64::from);
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(number(days)?), clock),
        None => (None, text),
    };
    let fields = clock.split(':').map(number).collect::<Option<Vec<_>>>()?;
    let (hours, minutes, seconds) = match (days, fields.as_slice()) {
        (None, &[minutes]) => (0, minutes, 0),
        (None, &[minutes, seconds]) => (0, minutes, seconds),
        (Some(_), &[hours]) => (hours, 0, 0),
        (Some(_), &[hours, minutes]) => (hours, minutes, 0),
        (_, &[hours, minutes, seconds]) => (hours, minutes, seconds),
        _ => return None,
    };
    Some(Duration::from_secs(((days.unwrap_or(0) * 24 + hours) * 60 + minutes) * 60 + seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_and_slurms_spellings_are_read() {
        for (text, seconds) in [
            ("90s", 90),
            (" 2H ", 7200),
            ("1h30m", 5400),
            ("90M", 5400),
            ("30", 1800),
            ("90:30", 5430),
            ("02:00:05", 7205),
            ("1-12", 129_600),
            ("1-0:30", 88_200),
            ("2-01:02:03", 176_523),
        ] {
            assert_eq!(parse_time_limit(text), Ok(Duration::from_secs(seconds)), "{text:?}");
        }
    }

    #[test]
    fn nonsense_and_limits_out_of_range_are_refused() {
        for text in ["", "soon", "UNLIMITED", "-5", "1.5", "1:", "1:2:3:4", "1-2-3", "99999999999999999999"] {
            assert!(parse_time_limit(text).unwrap_err().0.contains("is not a time limit"), "{text:?}");
        }
        for text in ["0", "0:00", "10ms", "367-0"] {
            assert!(parse_time_limit(text).unwrap_err().0.contains("between 1 second and 366 days"), "{text:?}");
        }
    }
}
