//! What `qsub` is always told, and what its replies and `qdel`'s mean.

use crate::commands::Reply;
use crate::{Error, Refusal, Request};

/// Each overrides what a site's `sge_request` file may say. An empty `-C` means that no line is a directive. A queue
/// goes either by `-S` or by the script's first line, and they agree. The environment that `-V` passes on is clean.
const ALWAYS: [&[&str]; 4] = [
    &["-terse", "-hard", "-notify", "-V", "-r", "n", "-m", "n"],
    &["-sync", "n", "-now", "n"],
    &["-b", "n", "-C", "", "-S", "/bin/sh"],
    &["-wd", "/", "-o", "/dev/null", "-e", "/dev/null", "-j", "y"],
];

/// The site's arguments come first, so that they can begin with `-clear` and cannot undo the rest.
pub(super) fn options(request: &Request) -> Vec<String> {
    let always = ALWAYS.concat().into_iter().map(String::from);
    request.terms.arguments.iter().cloned().chain(always).chain(["-N".into(), request.tag()]).collect()
}

/// With `-notify`, SIGUSR1 comes before a suspension and would kill the runner.
///
/// SIGKILL goes to the runner's process group alone, and may come before the runner has ended the job. So a watcher in a
/// session of its own outlives the runner, and kills what still bears the job's mark.
const PRELUDE: &str = r#"#!/bin/sh
trap '' USR1
(setsid sh -c 'while kill -0 "$1"; do sleep 1; done
for _ in 1 2 3; do grep -lzx "COOP_BATCH_JOB=$2" /proc/[0-9]*/environ | cut -d/ -f3 | xargs -r kill -9; done' \
  sh $$ "$JOB_NAME.$JOB_ID" </dev/null >/dev/null 2>&1 &)
export COOP_BATCH_JOB="$JOB_NAME.$JOB_ID"
"#;

pub(super) fn script(request: &Request) -> Result<String, Refusal> {
    Ok(format!("{PRELUDE}{}", request.script()?.trim_start_matches("#!/bin/sh\n")))
}

/// `qsub`'s status for "try again later".
const TRY_AGAIN: i32 = 25;
const NOT_NOW: [&str; 2] = ["jobs are allowed per", "try again"];
const UNANSWERED: [&str; 5] = ["commlib", "gdi request", "unable to contact", "unable to send", "timeout"];
const NEVER: [&str; 1] = ["no suitable queues"];

/// `wants` are shown beside a refusal that does not say what is too large.
pub(super) fn read(reply: &Reply, wants: &[String]) -> Result<String, Refusal> {
    read_trial(reply, wants)?;
    // A site's wrapper or verifier may print a banner around the number.
    let mut numbers = reply.stdout.lines().map(str::trim).filter(|line| line.parse::<u64>().is_ok());
    match (numbers.next(), numbers.next()) {
        (Some(number), None) => Ok(number.into()),
        _ => Err(Refusal::Unanswered(format!("qsub gave no job number: {}", reply.words()))),
    }
}

pub(super) fn read_trial(reply: &Reply, wants: &[String]) -> Result<(), Refusal> {
    let (words, said) = (reply.words(), format!("{}{}", reply.stderr, reply.stdout).to_lowercase());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    Err(match reply.code {
        Some(0) => return Ok(()),
        code if code.is_none() || says(&UNANSWERED) => Refusal::Unanswered(words),
        code if code == Some(TRY_AGAIN) || says(&NOT_NOW) => Refusal::NotNow(words),
        _ if says(&NEVER) => Refusal::Never(format!("{words} (it asked for {})", wants.join(" "))),
        _ => Refusal::Failed(words),
    })
}

/// `qdel` fails if any job has ended already, and still deletes the rest.
pub(super) fn read_deletion(reply: &Reply) -> Result<(), Error> {
    const HARMLESS: [&str; 5] =
        ["does not exist", "do not exist", "for deletion", "has deleted", "already in deletion"];
    let lines: Vec<&str> =
        reply.stdout.lines().chain(reply.stderr.lines()).filter(|it| !it.trim().is_empty()).collect();
    match lines.iter().find(|line| !HARMLESS.iter().any(|phrase| line.contains(phrase))) {
        _ if reply.code == Some(0) => Ok(()),
        None if reply.code.is_some() && !lines.is_empty() => Ok(()),
        Some(line) if reply.stderr.trim().is_empty() => Err(Error(line.trim().into())),
        _ => Err(Error(reply.words())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(code: i32, stdout: &str, stderr: &str) -> Reply {
        Reply { code: Some(code), stdout: stdout.into(), stderr: stderr.into() }
    }

    #[test]
    fn a_reply_is_judged_by_its_status_and_a_whole_line() {
        let read = |code, stdout, stderr| read(&reply(code, stdout, stderr), &[]);
        assert_eq!(read(0, "You have 30 hours left\n17\n", "error: no matter"), Ok("17".into()));
        assert!(matches!(read(0, "2026\n17\n", ""), Err(Refusal::Unanswered(_))));
        assert!(matches!(read(1, "", "failed receiving gdi request response"), Err(Refusal::Unanswered(_))));
        assert!(matches!(read(1, "", "job rejected: Only 9 jobs are allowed per user"), Err(Refusal::NotNow(_))));
        assert_eq!(read(1, "", "no such\nproject"), Err(Refusal::Failed("no such project".into())));
    }

    #[test]
    fn a_job_that_has_ended_is_no_error_to_delete_but_another_users_is() {
        let gone = "ada has deleted job 1\ndenied: job \"2\" does not exist\n";
        assert_eq!(read_deletion(&reply(1, gone, "")), Ok(()));
        assert_eq!(read_deletion(&reply(1, &format!("not yours\n{gone}"), "")), Err(Error("not yours".into())));
        assert!(read_deletion(&reply(1, "", "")).is_err());
    }
}
