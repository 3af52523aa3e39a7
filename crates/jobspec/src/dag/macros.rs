//! Expands `$(macros)`, and keeps track of which of a node's own values the result depends on.
//!
//! A simple value becomes a placeholder wherever a member can fill it in, so that many nodes share one job.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use gridcoop_model::{Late, limits, placeholder};

use super::description::Assignment;
use super::reader::Reader;
use super::text::{self, At};
use crate::Refusal;

const DEPTH: usize = 100;

/// A macro that differs from one node to the next. The first is always the node's name.
#[derive(Clone)]
pub(super) struct Value<'a> {
    pub name: &'a str,
    pub text: Cow<'a, str>,
    /// It overrides the description's own value.
    pub appended: bool,
}

/// How much of a text can be left for each member to fill in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Leave {
    Nothing,
    Names,
    Paths,
}

impl Value<'_> {
    /// Where it may be a placeholder. Quotes, spaces and the like change how the text around them is read.
    pub(super) fn needs(&self) -> Option<Leave> {
        let is_simple = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.+-".contains(&byte))
        };
        (self.text.len() <= 100 && self.text.split('/').all(is_simple))
            .then(|| if self.text.contains('/') { Leave::Paths } else { Leave::Names })
    }
}

/// Positions among a node's values.
#[derive(Default)]
pub(super) struct Usage {
    /// By the number of their placeholder.
    pub left: Vec<usize>,
    pub read: BTreeSet<usize>,
}

#[derive(Clone, Copy)]
enum Definition<'a> {
    Written(&'a Assignment),
    Own(usize),
}

pub(super) struct Scope<'a> {
    pub reader: &'a Reader<'a>,
    pub at: &'a At,
    values: &'a [Value<'a>],
    /// The last counts. It may refer to the one before.
    definitions: BTreeMap<String, Vec<Definition<'a>>>,
    asked: RefCell<BTreeSet<String>>,
    pub usage: RefCell<Usage>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(
        assignments: &'a [Assignment],
        values: &'a [Value<'a>],
        at: &'a At,
        reader: &'a Reader<'a>,
    ) -> Result<Self, Refusal> {
        reader.spend(32 * (assignments.len() + values.len()), at)?;
        let own = |appended| {
            values
                .iter()
                .enumerate()
                .filter(move |(_, value)| value.appended == appended)
                .map(|(position, value)| (text::key(value.name), Definition::Own(position)))
        };
        let written = assignments.iter().map(|it| (it.key.clone(), Definition::Written(it)));
        let mut definitions = BTreeMap::<_, Vec<_>>::new();
        own(false).chain(written).chain(own(true)).for_each(|(key, it)| definitions.entry(key).or_default().push(it));
        Ok(Self { reader, at, values, definitions, asked: RefCell::default(), usage: RefCell::default() })
    }

    /// A command's value and place, if it is given at all.
    pub(super) fn given(&self, command: &str, leave: Leave) -> Result<Option<(String, &'a At)>, Refusal> {
        let joined = command.replace('_', "");
        let Some((key, all)) = self.definitions.get_key_value(command).or(self.definitions.get_key_value(&joined))
        else {
            return Ok(None);
        };
        let at = if let Some(Definition::Written(written)) = all.last() { &written.at } else { self.at };
        let value = self.lookup(key, leave, at, &mut Vec::new())?.unwrap_or_default();
        Ok(Some((value.trim().into(), at)))
    }

    /// An empty value is as good as none.
    pub(super) fn get(&self, command: &str, leave: Leave) -> Result<Option<(String, &'a At)>, Refusal> {
        Ok(self.given(command, leave)?.filter(|(value, _)| !value.is_empty()))
    }

    pub(super) fn flag(&self, command: &str) -> Result<Option<bool>, Refusal> {
        let Some((value, at)) = self.get(command, Leave::Nothing)? else { return Ok(None) };
        match &*value.to_ascii_lowercase() {
            "true" | "yes" | "t" | "y" | "1" => Ok(Some(true)),
            "false" | "no" | "f" | "n" | "0" => Ok(Some(false)),
            _ => Err(at.refuse(format!("{command} must be true or false, not {value:?}"))),
        }
    }

    /// What the description sets and nothing has looked at.
    pub(super) fn unasked(&self) -> Vec<&'a Assignment> {
        let unasked = self.definitions.iter().filter(|(key, _)| !self.asked.borrow().contains(*key));
        unasked
            .filter_map(|(_, all)| if let Definition::Written(it) = all.last()? { Some(*it) } else { None })
            .collect()
    }

    pub(super) fn placeholder(&self, position: usize) -> String {
        let left = &mut self.usage.borrow_mut().left;
        placeholder(left.iter().position(|it| *it == position).unwrap_or_else(|| {
            left.push(position);
            left.len() - 1
        }))
    }

    pub(super) fn expand(&self, text: &str, at: &At) -> Result<String, Refusal> {
        self.substitute(text, Leave::Nothing, at, &mut Vec::new())
    }

    fn lookup(&self, key: &str, leave: Leave, at: &At, within: &mut Vec<String>) -> Result<Option<String>, Refusal> {
        self.asked.borrow_mut().insert(key.into());
        let earlier = within.iter().filter(|outer| *outer == key).count();
        let text = match self.definitions.get(key).and_then(|all| all.iter().rev().nth(earlier)) {
            Some(Definition::Written(written)) => &*written.value,
            Some(Definition::Own(position)) if self.values[*position].needs().is_some_and(|needs| needs <= leave) => {
                return Ok(Some(self.placeholder(*position)));
            }
            Some(Definition::Own(position)) => {
                self.usage.borrow_mut().read.insert(*position);
                &*self.values[*position].text
            }
            None => match key {
                "cluster" | "clusterid" | "dagmanjobid" => return Ok(Some(Late::Job.placeholder())),
                "retry" => return Ok(Some(Late::Retry.placeholder())),
                "dag_status" => return Ok(Some(Late::DagStatus.placeholder())),
                "failed_count" => return Ok(Some(Late::FailedCount.placeholder())),
                "dollar" => "$",
                "procid" => "$(process)",
                "row" => "$(itemindex)",
                "node_name" | "dag_node_name" => "$(job)",
                "iswindows" => "false",
                "islinux" => "true",
                _ => return Ok(None),
            },
        };
        within.push(key.into());
        let expanded = self.substitute(text, leave, at, within);
        within.pop();
        expanded.map(Some)
    }

    fn substitute(&self, mut text: &str, leave: Leave, at: &At, within: &mut Vec<String>) -> Result<String, Refusal> {
        self.reader.spend(text.len() + 16 * within.len() * within.len(), at)?;
        if within.len() > DEPTH {
            return Err(at.refuse(format!("macros may be nested at most {DEPTH} deep")));
        }
        let mut result = String::new();
        while let Some((before, rest)) = text.split_once('$') {
            result += before;
            let length = if rest.starts_with("$(") {
                1
            } else {
                rest.find(|c: char| !c.is_ascii_alphabetic() && c != '_').unwrap_or(0)
            };
            let (function, call) = rest.split_at(length);
            if !call.starts_with('(') {
                result.push('$');
                text = rest;
                continue;
            }
            let mut depth = 0;
            let end = call.bytes().position(|byte| {
                depth += i32::from(byte == b'(') - i32::from(byte == b')');
                depth == 0
            });
            let end = end.ok_or_else(|| at.refuse("a macro is never closed with ); write $(DOLLAR) for a plain $"))?;
            within.push(String::new());
            result += &self.call(function, &call[1..end], leave, at, within)?;
            within.pop();
            text = &call[end + 1..];
            if result.len() > limits::COMMAND_BYTES {
                return Err(at.refuse("macros make this value longer than 1 MiB"));
            }
        }
        Ok(result + text)
    }

    fn call(
        &self,
        function: &str,
        inside: &str,
        leave: Leave,
        at: &At,
        within: &mut Vec<String>,
    ) -> Result<String, Refusal> {
        let unknown =
            |why: &str| at.refuse(format!("${function}({inside}) {why}; write the value out, or pass it with VARS"));
        match function {
            "" => {
                let (name, default) = inside.split_once(':').map_or((inside, None), |(name, it)| (name, Some(it)));
                let name = self.substitute(name, Leave::Nothing, at, within)?;
                if !text::is_name(&name) {
                    return Ok(format!("$({inside})"));
                }
                match (self.lookup(&text::key(&name), leave, at, within)?, default) {
                    (Some(value), _) => Ok(value),
                    (None, Some(default)) => self.substitute(default, leave, at, within),
                    (None, None) => {
                        self.reader.warn(at.note(format!("$({name}) is not defined, so it is empty")));
                        Ok(String::new())
                    }
                }
            }
            "$" => {
                let attribute = format!("+{}", inside.trim_matches(['[', ']', ' ']).to_ascii_lowercase());
                let value = self.lookup(&attribute, leave, at, within)?;
                Ok(value.ok_or_else(|| unknown("needs HTCondor's matchmaker"))?.trim_matches('"').into())
            }
            "CHOICE" => {
                let mut parts = inside.split(',').map(str::trim);
                let index = parts.next().unwrap_or_default();
                let index = self.lookup(&text::key(index), Leave::Nothing, at, within)?.unwrap_or(index.into());
                let index = index.parse().ok().or(index.parse::<bool>().ok().map(usize::from));
                let chosen = index.and_then(|index| parts.nth(index)).filter(|_| inside.matches(',').count() > 1);
                self.substitute(chosen.ok_or_else(|| unknown("has no such choice written in it"))?, leave, at, within)
            }
            _ => Err(unknown("is not supported")),
        }
    }
}
