//! Telling our own options from a script's, among the words after its name.

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use super::JobOptions;

#[derive(Parser)]
#[command(name = "coop", override_usage = super::usage("submit"))]
struct Line {
    #[arg(hide = true)]
    _subcommand: String,
    /// Print data as JSON
    #[arg(long, overrides_with = "json")]
    json: bool,
    #[command(flatten)]
    options: JobOptions,
}

impl JobOptions {
    /// Clap takes every word from the first argument on as an argument, so those that are options are read again.
    ///
    /// Also gives whether `--json` is on.
    pub(in crate::cli) fn untangled(self, json: bool) -> (Self, bool) {
        if !self.arguments.iter().any(|word| word.starts_with('-')) {
            return (self, json);
        }
        let mut line: Vec<OsString> = std::env::args_os().collect();
        line.truncate(line.len() - self.arguments.len());
        let (ours, theirs, unknown) = split(self.arguments);
        line.extend(ours.into_iter().chain(["--".into()]).chain(theirs).map(OsString::from));
        let Line { json, options, .. } = Line::parse_from(line);
        (Self { unknown, ..options }, json)
    }
}

/// Our options with their values, the program's arguments, and the first of those that looks like an option.
fn split(words: Vec<String>) -> (Vec<String>, Vec<String>, Option<String>) {
    let mut known = Line::command();
    known.build();
    let (mut words, mut ours, mut theirs, mut unknown) = (words.into_iter(), Vec::new(), Vec::new(), None);
    while let Some(word) = words.next().filter(|word| word != "--") {
        let name = word.strip_prefix("--").and_then(|rest| rest.split('=').next());
        if let Some(option) = known.get_arguments().find(|option| name.is_some() && option.get_long() == name) {
            let value = (option.get_action().takes_values() && !word.contains('=')).then(|| words.next());
            ours.extend([word].into_iter().chain(value.flatten()));
        } else {
            if word.len() > 1 && word.starts_with('-') && word.parse::<f64>().is_err() {
                unknown.get_or_insert_with(|| word.clone());
            }
            theirs.push(word);
        }
    }
    theirs.extend(words);
    (ours, theirs, unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_options_are_taken_from_a_scripts_arguments() {
        let words = "a -5 --cores 2 -x --hold b --name=n --seed 7 -- --nodes 3".split(' ').map(String::from);
        let (ours, theirs, unknown) = split(words.collect());
        assert_eq!(ours.join(" "), "--cores 2 --hold --name=n");
        assert_eq!((theirs.join(" "), unknown), ("a -5 -x b --seed 7 --nodes 3".into(), Some("-x".into())));
    }
}
