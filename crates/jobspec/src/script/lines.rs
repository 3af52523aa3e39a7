//! Which lines of a script are directives, and whose.

use gridcoop_model::Dialect;

use crate::{Note, Refusal};

/// In order of precedence, for a script that is written for several batch systems.
const PREFIXES: [(&str, Option<Dialect>); 4] =
    [("#SBATCH", Some(Dialect::Slurm)), ("#PBS", Some(Dialect::Pbs)), ("#$", Some(Dialect::Sge)), ("#COOP", None)];
const MAX_DIRECTIVES: usize = 10_000;

/// A line's number, and what follows its prefix.
pub(super) type Directive<'a> = (u32, &'a str);

#[derive(Default)]
pub(super) struct Header<'a> {
    pub dialect: Option<Dialect>,
    pub directives: Vec<Directive<'a>>,
    pub coop: Vec<Directive<'a>>,
    pub warnings: Vec<Note>,
    /// What follows `#!`.
    shebang: Option<&'a str>,
    /// Whether the kernel would find the `#!`.
    starts_itself: bool,
}

impl<'a> Header<'a> {
    pub(super) fn of(text: &'a str) -> Result<Self, Refusal> {
        let first = text.trim_start().lines().next().unwrap_or_default();
        let shebang = first.strip_prefix("#!");
        if first.starts_with('#') && first.trim_end().contains('\r') {
            return Err(Refusal::at(1, "lines end in a bare CR, which no shell reads; save it with Unix line endings"));
        }
        let mut header = Self { shebang, starts_itself: text.starts_with("#!"), ..Self::default() };
        let found = header.scan(text)?;
        if shebang.is_none() && (found.iter().all(Vec::is_empty) || text.contains('\0')) {
            return Err(Refusal::of_file(
                "this is not a JSDL file, a DAG or a script that starts with #!; submit a program as a command: \
                 `coop submit -- ./program`",
            ));
        }
        let mut chosen = None;
        for ((prefix, dialect), lines) in PREFIXES.into_iter().zip(found) {
            let Some(&(line, _)) = lines.first() else { continue };
            match (dialect, chosen) {
                (None, _) => header.coop = lines,
                (_, None) => (chosen, header.dialect, header.directives) = (Some(prefix), dialect, lines),
                (_, Some(chosen)) => header
                    .warnings
                    .push(Note::at(line, format!("the {prefix} lines are ignored, because there are {chosen} lines"))),
            }
        }
        Ok(header)
    }

    /// The lines that count, for each of `PREFIXES`.
    fn scan(&mut self, text: &'a str) -> Result<[Vec<Directive<'a>>; 4], Refusal> {
        let (mut found, mut first_command, mut seen) = (<[Vec<Directive>; 4]>::default(), None, 0);
        for (line, whole) in (1..).zip(text.lines()) {
            let trimmed = whole.trim();
            // PBS lets a script start with a colon, as Bourne's shell once required.
            if !(trimmed.is_empty() || trimmed.starts_with('#') || (line == 1 && trimmed == ":")) {
                first_command.get_or_insert(line);
            }
            let Some((which, rest)) = directive(trimmed) else { continue };
            seen += 1;
            if seen > MAX_DIRECTIVES {
                return Err(Refusal::at(line, format!("a script may have at most {MAX_DIRECTIVES} directives")));
            }
            let (prefix, dialect) = PREFIXES[which];
            // Grid Engine alone reads the whole file, and PBS alone reads indented lines.
            let why = match first_command.filter(|_| dialect != Some(Dialect::Sge)) {
                Some(command) => format!("it follows the first command; move it above line {command}"),
                None if !whole.starts_with('#') && matches!(dialect, Some(Dialect::Slurm | Dialect::Sge)) => {
                    "it is indented; start it in the first column".into()
                }
                None => {
                    found[which].push((line, rest));
                    continue;
                }
            };
            self.warnings.push(Note::at(line, format!("this {prefix} line is ignored, because {why}")));
        }
        Ok(found)
    }

    /// The words that go before the script's name. There are none if it starts itself.
    pub(super) fn interpreter(&self, shell: Option<&str>) -> Vec<String> {
        let own: Vec<String> = self.shebang.unwrap_or_default().split_whitespace().map(String::from).collect();
        let is_own = |shell: &str| own.iter().any(|word| word.rsplit('/').next() == shell.rsplit('/').next());
        match shell {
            // PBS's shell only starts the script, whereas Grid Engine's reads it.
            Some(shell) if own.is_empty() || (self.dialect == Some(Dialect::Sge) && !is_own(shell)) => {
                vec![shell.into()]
            }
            _ if own.is_empty() => vec!["bash".into()],
            _ if self.starts_itself => Vec::new(),
            _ => own,
        }
    }
}

fn directive(line: &str) -> Option<(usize, &str)> {
    PREFIXES.iter().enumerate().find_map(|(which, (prefix, dialect))| {
        let rest = line.strip_prefix(prefix)?;
        // `#$HOME/run` and `#PBS_O_WORKDIR` are comments.
        let is_spaced = rest.starts_with(char::is_whitespace) && *dialect != Some(Dialect::Sge);
        (is_spaced || rest.trim_start().starts_with('-')).then_some((which, rest))
    })
}
