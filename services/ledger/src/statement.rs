//! Turns an institution's entries into the lines of its statement.

use gridcoop_model::{Name, Ruling};
use gridcoop_proto::v1::get_statement_response::Line;
use gridcoop_proto::wire_time;

use crate::entry::{Document, Subject, pool};

/// The sums of attempts that are alike.
pub(crate) struct Attempts {
    pub payer: Name,
    pub provider: Name,
    pub ruling: Ruling,
    pub late: bool,
    pub amount_micros: i64,
    pub penalty_micros: i64,
    /// Says whose they are, where they ran and how much.
    pub line: Line,
}

pub(crate) fn of_attempts(institution: &Name, attempts: Attempts) -> impl Iterator<Item = Line> + use<> {
    let Attempts { payer, provider, ruling, late, amount_micros: price, penalty_micros: penalty, line } = attempts;
    let (pays, provides) = (payer == *institution, provider == *institution);
    let (kind, amount_micros) = match (pays, provides) {
        (true, true) => ("home", 0),
        (true, false) => ("bought", -price),
        (false, _) => ("sold", price),
    };
    let (kind, note) = match ruling {
        Ruling::SiteFault => ("compensation", "the site's fault"),
        Ruling::Preempted => (kind, "preempted"),
        Ruling::Accepted => (kind, if late { "started late" } else { "" }),
    };
    let refund = (pays && penalty != 0).then(|| Line {
        kind: "penalty".into(),
        counterparty: pool().to_string(),
        // They are counted on the other line.
        attempts: 0,
        core_seconds: 0.0,
        cost_micros: -penalty,
        amount_micros: penalty,
        note: "started late".into(),
        ..line.clone()
    });
    let counterparty = if pays { provider } else { payer }.to_string();
    let cost_micros = if pays { price } else { 0 };
    let charge = Line { kind: kind.into(), counterparty, cost_micros, amount_micros, note: note.into(), ..line };
    [charge].into_iter().chain(refund)
}

/// `None` for an entry that has no line of its own.
pub(crate) fn of_entry(institution: &Name, document: Document, grant_code: Option<String>) -> Option<Line> {
    let other = document.subject.parties().into_iter().find(|party| party != institution);
    let line = Line {
        counterparty: other.as_ref().unwrap_or(institution).to_string(),
        amount_micros: document.amount_for(institution).0,
        posted_at: Some(wire_time(document.posted_at)),
        ..Line::default()
    };
    Some(match document.subject {
        Subject::Adjustment(it) if it.payer == *institution => Line {
            kind: "adjustment".into(),
            project: it.project.map(|project| project.to_string()).unwrap_or_default(),
            grant_code: grant_code.unwrap_or_default(),
            cost_micros: it.amount_micros.0,
            note: it.reason,
            ..line
        },
        Subject::Adjustment(it) => Line { kind: "adjustment".into(), note: it.reason, ..line },
        Subject::PoolShare { period, .. } if line.amount_micros != 0 => {
            Line { kind: "pool_share".into(), note: format!("for {period}"), ..line }
        }
        Subject::Payment { period, .. } => Line { kind: "payment".into(), note: format!("for {period}"), ..line },
        Subject::Usage { .. } | Subject::Closing { .. } | Subject::PoolShare { .. } => return None,
    })
}
