//! Corrections. Nothing posted is ever changed, so each is an entry of its own.

use anyhow::Result;
use gridcoop_client::Client;
use gridcoop_model::{Micros, Name};
use gridcoop_proto::v1::AdjustRequest;
use gridcoop_service_kit::keys::random_secret;
use serde_json::json;

use crate::cli::output::confirm;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The institution to charge, or to refund if the amount is negative
    #[arg(long, value_name = "NAME")]
    payer: Name,
    /// The institution on the other side, or "coop" for all members to share it
    #[arg(long, value_name = "NAME")]
    provider: Name,
    /// What the payer pays the provider, such as 12.50 or -3.84
    #[arg(long, value_name = "DOLLARS", allow_hyphen_values = true)]
    amount: Micros,
    /// Why, for both sides' statements
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: String,
    /// Count it against this project of the payer's
    #[arg(long, value_name = "NAME")]
    project: Option<Name>,
    /// The same key gives the same entry, so that a script can be run again
    #[arg(long)]
    key: Option<String>,
}

pub(super) async fn run(client: &Client, options: Options, json: bool) -> Result<()> {
    let Options { payer, provider, amount, reason, project, key } = options;
    let request = AdjustRequest {
        key: key.unwrap_or_else(random_secret),
        payer: payer.to_string(),
        provider: provider.to_string(),
        amount_micros: amount.0,
        project: super::text(project.clone()),
        reason,
    };
    let entry = client.adjust(request).await?;
    let (debtor, creditor) = if amount.0 < 0 { (&provider, &payer) } else { (&payer, &provider) };
    let size = Micros(amount.0.abs());
    let done = match project.as_ref().filter(|_| payer == provider) {
        Some(project) => format!("{} the project {project} {size}", if amount.0 < 0 { "credits" } else { "charges" }),
        None => format!("charges {debtor} {size}, and credits {creditor}"),
    };
    confirm(
        json,
        &json!({"entry": entry, "payer": payer, "provider": provider, "amount_micros": amount, "project": project}),
        format_args!("Entry {entry} {done}."),
    )
}
