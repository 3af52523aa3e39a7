//! `coop demo`: three campuses in a temporary folder, and a tour of them with the commands that anybody would type.

mod terminal;
mod tour;

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use self::terminal::Terminal;
use super::folder::Folder;
use super::launch::Launched;
use super::settings::Settings;
use super::{down, interruption};

macro_rules! examples {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../../examples/", $path)))),*] };
}

const EXAMPLES: [(&str, &str); 5] = examples![
    "campuses.toml",
    "primes/primes.sh",
    "word-count/count.sh",
    "word-count/text.txt",
    "word-count/word-count.jsdl"
];

/// A tour that takes this long is stuck.
const LONGEST: Duration = Duration::from_secs(300);

pub(super) async fn run(json: bool) -> Result<()> {
    let interrupted = interruption()?;
    let scratch = tempfile::Builder::new().prefix("coop-demo-").tempdir().context("cannot make a temporary folder")?;
    for (name, text) in EXAMPLES {
        let path = scratch.path().join(name);
        std::fs::create_dir_all(path.with_file_name(""))?;
        std::fs::write(path, text)?;
    }
    let folder = Folder::create(Some(&scratch.path().join("coop")))?;
    let lock = folder.try_lock()?.context("the temporary folder is in use")?;
    let settings = Settings::load(&scratch.path().join("campuses.toml"))?;
    let terminal = Terminal::new(&folder, scratch.path(), json);
    terminal.say("Starting a co-operative of three campuses on this machine: north, south and west.")?;
    let mut supervisor = Launched::start(&folder, lock, Some(settings), Some(0))?;

    let tour = async { tour::run(&terminal, &supervisor.ready(&folder).await?.url).await };
    let outcome: Option<Result<Value>> = tokio::select! {
        outcome = tokio::time::timeout(LONGEST, tour) => Some(outcome.context("the demo is stuck").flatten()),
        () = interrupted => None,
    };
    if !matches!(outcome, Some(Ok(_))) {
        terminal.cancel_jobs().await;
    }
    supervisor.stop().await?;
    down::stop(&folder).await?;

    match outcome {
        None => bail!("interrupted; nothing is left running"),
        // Nobody reads any more, as after `coop demo | head`, so nobody wants the logs.
        Some(Err(error)) if error.is::<std::io::Error>() => Err(error),
        Some(Err(error)) => {
            let logs = scratch.keep().join("coop/logs");
            bail!("{error:#}\nThe demo has stopped. Its logs are in {}", logs.display())
        }
        Some(Ok(books)) => {
            terminal.say("The co-operative has stopped. \"coop up\" starts one that you can keep.")?;
            if json {
                writeln!(std::io::stdout(), "{books}")?;
            }
            Ok(())
        }
    }
}
