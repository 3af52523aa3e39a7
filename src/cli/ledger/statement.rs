//! An institution's statement: in full for a spreadsheet, and summed up for people.

mod html;
mod sections;

use anyhow::Result;
use gridcoop_client::Client;
use gridcoop_model::Name;
use gridcoop_proto::time;
use gridcoop_proto::v1::get_statement_response::Line;
use gridcoop_proto::v1::{GetStatementRequest, GetStatementResponse as Statement};
use serde_json::{Value, json};

use super::figures::{Dates, decimal, hours, inert, one_format, say_csv, utc};
use crate::cli::output::{say, say_json};
use crate::cli::table::Table;
use crate::cli::words::json_time;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Whose [default: your own]
    #[arg(long, value_name = "NAME")]
    institution: Option<Name>,
    #[command(flatten)]
    dates: Dates,
    /// Print every line, as CSV
    #[arg(long, conflicts_with = "html")]
    csv: bool,
    /// Print one page of HTML, to read or print
    #[arg(long)]
    html: bool,
}

pub(super) async fn run(client: &Client, options: Options, json: bool) -> Result<()> {
    let Options { institution, dates, csv, html } = options;
    one_format(json, csv || html)?;
    let request = GetStatementRequest { institution: super::text(institution), stretch: dates.stretch() };
    let statement = client.statement(request).await?;
    match (json, csv, html) {
        (true, ..) => say_json(&to_json(&statement)),
        (_, true, _) => as_csv(&statement),
        (.., true) => say(html::page(&statement).into_string()),
        _ => as_text(&statement),
    }
}

fn as_text(statement: &Statement) -> Result<()> {
    say(format_args!("{}\n{}", sections::title(statement), sections::dates(statement)))?;
    for section in sections::of(statement) {
        let headings: Vec<_> = section.headings.iter().map(|heading| heading.to_uppercase()).collect();
        let mut table = Table::new(&headings.iter().map(String::as_str).collect::<Vec<_>>());
        section.rows.into_iter().chain(section.total).for_each(|row| table.row(row));
        say(format_args!("\n{}\n{}", section.title, table.render()))?;
    }
    Ok(())
}

/// One plain table, whose amounts sum to the closing balance.
fn as_csv(statement: &Statement) -> Result<()> {
    let heading = "institution period kind counterparty project grant user bes queue note posted_utc \
                   attempts core_hours cost_usd amount_usd";
    let stretch = statement.stretch.clone().unwrap_or_default();
    let opening = Line { kind: "opening_balance".into(), amount_micros: statement.opening_micros, ..Line::default() };
    let cells = |line: &Line| {
        let Line { kind, counterparty, project, grant_code, user, bes, queue, note, .. } = line;
        let texts = [kind, counterparty, project, grant_code, user, bes, queue, note].map(String::as_str);
        let figures = [
            utc(line.posted_at.map(time)),
            line.attempts.to_string(),
            hours(line.core_seconds),
            decimal(line.cost_micros),
            decimal(line.amount_micros),
        ];
        [&statement.institution, stretch.period()].into_iter().chain(texts).map(inert).chain(figures).collect()
    };
    let heading: Vec<_> = heading.split(' ').map(String::from).collect();
    say_csv([heading, cells(&opening)].into_iter().chain(statement.lines.iter().map(cells))).map(drop)
}

fn to_json(statement: &Statement) -> Value {
    let unless_empty = |text: &String| json!((!text.is_empty()).then_some(text));
    let line = |line: &Line| {
        json!({
            "kind": line.kind,
            "counterparty": line.counterparty,
            "project": unless_empty(&line.project),
            "grant": unless_empty(&line.grant_code),
            "user": unless_empty(&line.user),
            "bes": unless_empty(&line.bes),
            "queue": unless_empty(&line.queue),
            "note": unless_empty(&line.note),
            "posted_at": json_time(line.posted_at.map(time)),
            "attempts": line.attempts,
            "core_seconds": line.core_seconds,
            "cost_micros": line.cost_micros,
            "amount_micros": line.amount_micros,
        })
    };
    let stretch = statement.stretch.clone().unwrap_or_default();
    json!({
        "institution": statement.institution,
        "period": stretch.period,
        "from": json_time(stretch.from.map(time)),
        "until": json_time(stretch.until.map(time)),
        "opening_micros": statement.opening_micros,
        "closing_micros": statement.closing_micros,
        "lines": statement.lines.iter().map(line).collect::<Value>(),
    })
}
