//! Reads the reply of a command that prints the new job's number on a line of its own.

use crate::Refusal;
use crate::commands::Reply;

/// How one such command speaks. Each list holds parts of the complaints that mean that kind of refusal.
pub(crate) struct Submitter {
    pub program: &'static str,
    pub is_job: fn(&str) -> bool,
    pub unanswered: &'static [&'static str],
    pub not_now: &'static [&'static str],
    pub never: &'static [&'static str],
}

impl Submitter {
    pub(crate) fn job(&self, reply: &Reply) -> Result<String, Refusal> {
        let words = reply.words();
        if reply.code == Some(0) {
            // A site's wrapper may print a banner around the number.
            let mut jobs = reply.stdout.lines().map(str::trim).filter(|line| (self.is_job)(line));
            return match (jobs.next(), jobs.next()) {
                (Some(job), None) => Ok(job.into()),
                _ => Err(Refusal::Unanswered(format!("{} gave no job number: {words}", self.program))),
            };
        }
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| reply.stderr.contains(phrase));
        Err(if reply.code.is_none() || says(self.unanswered) {
            Refusal::Unanswered(words)
        } else if says(self.not_now) {
            Refusal::NotNow(words)
        } else if says(self.never) {
            Refusal::Never(words)
        } else {
            Refusal::Failed(words)
        })
    }
}
