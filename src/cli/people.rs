//! Users and institutions.

use anyhow::{Result, bail, ensure};
use gridcoop_client::Client;
use gridcoop_model::Name;
use gridcoop_proto::v1;
use serde_json::{Value, json};

use super::account::{password_from_stdin, prompt};
use super::output::{confirm, say, say_json};
use super::table::Table;
use crate::Refused;

#[derive(clap::Subcommand)]
pub(crate) enum UserCommand {
    /// Make an account
    Add {
        /// The name to sign in with, unique across the co-operative
        name: Name,
        /// The institution that pays for the user's jobs
        #[arg(long, value_name = "NAME")]
        institution: Name,
        /// Give rights over every institution, user and job
        #[arg(long)]
        staff: bool,
        /// The only address that the user's jobs may mail
        #[arg(long, value_name = "ADDRESS")]
        email: Option<String>,
        /// Read the password from the first line of standard input, instead of asking for it
        #[arg(long)]
        password_stdin: bool,
    },
    /// List all accounts
    List,
}

#[derive(clap::Subcommand)]
pub(crate) enum InstitutionCommand {
    /// Add an institution, unless it exists (staff)
    Add {
        /// A short name, such as north
        name: Name,
    },
    /// List the institutions
    List,
}

pub(super) async fn user(client: &Client, command: UserCommand, json: bool) -> Result<()> {
    match command {
        UserCommand::Add { name, institution, staff, email, password_stdin } => {
            let known = client.institutions().await?;
            if !known.iter().any(|known| known == institution.as_str()) {
                bail!(Refused(format!(
                    "there is no institution {institution} (there are: {}); add it with \"coop institution add {institution}\"",
                    known.join(", ")
                )));
            }
            let password = if password_stdin { password_from_stdin()? } else { new_password(&name)? };
            let user = v1::User { name: name.to_string(), institution: institution.to_string(), staff, email };
            client.add_user(user.clone(), &password).await?;
            confirm(json, &user_json(&user), format_args!("Added {name}, of {institution}."))
        }
        UserCommand::List if json => say_json(&client.users().await?.iter().map(user_json).collect::<Value>()),
        UserCommand::List => {
            let mut table = Table::new(&["USER", "INSTITUTION", "ROLE"]);
            for user in client.users().await? {
                table.row([user.name, user.institution, if user.staff { "staff" } else { "user" }.into()]);
            }
            say(table.render())
        }
    }
}

pub(super) async fn institution(client: &Client, command: InstitutionCommand, json: bool) -> Result<()> {
    match command {
        InstitutionCommand::Add { name } => {
            client.add_institution(&name).await?;
            confirm(json, &json!({"name": name}), format_args!("{name} is an institution of the co-operative."))
        }
        InstitutionCommand::List if json => {
            say_json(&client.institutions().await?.iter().map(|name| json!({"name": name})).collect::<Value>())
        }
        InstitutionCommand::List => client.institutions().await?.iter().try_for_each(say),
    }
}

fn new_password(user: &Name) -> Result<String> {
    let password = prompt(&format!("New password for {user}: "))?;
    ensure!(password == prompt("The same again: ")?, "the two passwords differ; nothing was changed");
    Ok(password)
}

fn user_json(user: &v1::User) -> Value {
    let mut json = json!({"name": user.name, "institution": user.institution, "staff": user.staff});
    if let Some(email) = &user.email {
        json["email"] = json!(email);
    }
    json
}
