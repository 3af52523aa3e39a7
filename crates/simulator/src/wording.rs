//! Figures as people read them, alike in the terminal and in the report.

use gridcoop_model::Micros;

pub fn time(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{} s", (seconds * 10.0).round() / 10.0),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        ..259_200.0 => format!("{:.1} h", seconds / 3600.0),
        _ => format!("{:.1} days", seconds / 86_400.0),
    }
}

pub fn percent(share: f64) -> String {
    format!("{} %", (share * 1000.0).round() / 10.0)
}

pub fn dollars(amount: Micros) -> String {
    let (sign, size) = (if amount.0 < 0 { "-" } else { "" }, amount.0.unsigned_abs());
    match size {
        ..10_000 => amount.to_string(),
        10_000..100_000_000 => format!("{sign}${:.2}", size as f64 / 1e6),
        _ => format!("{sign}${}", grouped((size + 500_000) / 1_000_000)),
    }
}

/// The search stops at twice the load.
pub fn headroom(share: f64) -> String {
    format!("{}{}", percent(share), if share < 1.0 { "" } else { " or more" })
}

pub(crate) fn counted(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", grouped(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
