//! The full text form that `qstat -f` and `pbsnodes -a` share: a heading, indented `key = value` lines, a blank line.

use crate::Error;

#[derive(Debug)]
pub(super) struct Record {
    pub name: String,
    attributes: Vec<(String, String)>,
}

impl Record {
    /// A value may hold raw line ends and so look like more attributes, which is why the first one counts.
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| name == key).map(|(_, value)| value.trim())
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The items of a value with commas.
    pub(super) fn list(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    /// The attributes whose keys begin with `prefix`, without it.
    pub(super) fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.attributes.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.trim())))
    }
}

/// Gives what `keep` makes of each record whose first line begins with `heading`. Other lines, such as a site's
/// banner, are passed over.
pub(super) fn read<T>(text: &str, heading: &str, mut keep: impl FnMut(Record) -> Option<T>) -> Result<Vec<T>, Error> {
    let (mut kept, mut record, mut is_open) = (Vec::new(), None::<Record>, false);
    for line in text.lines() {
        if line.is_empty() {
            is_open = false;
        } else if let Some(rest) = line.strip_prefix('\t') {
            // Lines are wrapped anywhere, even inside a number.
            if let Some((_, value)) = record.as_mut().and_then(|record| record.attributes.last_mut()) {
                value.push_str(rest);
            }
        } else if line.starts_with(' ') {
            if let (Some(record), Some((key, value))) = (&mut record, line.split_once(" = ")) {
                record.attributes.push((key.trim().into(), value.into()));
                is_open = true;
            }
        } else if let Some(name) = line.strip_prefix(heading) {
            kept.extend(
                record.replace(Record { name: name.trim().into(), attributes: Vec::new() }).and_then(&mut keep),
            );
            // With no heading, a banner's line cannot be told from a name.
            is_open = !heading.is_empty();
        }
    }
    if is_open || !(text.is_empty() || text.ends_with('\n')) {
        return Err(Error("PBS's reply was cut short".into()));
    }
    kept.extend(record.and_then(keep));
    Ok(kept)
}
