//! HTCondor's two ways to write arguments and environments. The newer is wrapped in double quotes.

pub(super) fn arguments(text: &str) -> Result<Vec<String>, &'static str> {
    if text.starts_with('"') {
        return quoted(text);
    }
    if text.replace("\\\"", "").contains('"') {
        return Err("a double quote needs a backslash before it, unless the whole value is in double quotes");
    }
    Ok(text.split_ascii_whitespace().map(|word| word.replace("\\\"", "\"")).collect())
}

pub(super) fn environment(text: &str) -> Result<Vec<(String, String)>, &'static str> {
    let entries = match text.starts_with('"') {
        true => quoted(text)?,
        false => text.split(';').map(str::trim_start).filter(|entry| !entry.is_empty()).map(String::from).collect(),
    };
    let pair = |entry: &String| entry.split_once('=').map(|(name, value)| (name.into(), value.into()));
    entries.iter().map(|entry| pair(entry).ok_or("each entry must be NAME=VALUE")).collect()
}

fn quoted(text: &str) -> Result<Vec<String>, &'static str> {
    let inside = text[1..].strip_suffix('"').filter(|inside| !inside.replace("\"\"", "").contains('"'));
    let inside = inside.ok_or("the value must end with its double quote, and one inside it is written twice")?;
    let inside = inside.replace("\"\"", "\"");
    let (mut words, mut word, mut in_quotes, mut chars) =
        (Vec::new(), None::<String>, false, inside.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '\'' if in_quotes && chars.next_if_eq(&'\'').is_some() => word.get_or_insert_default().push(c),
            '\'' => {
                in_quotes = !in_quotes;
                word.get_or_insert_default();
            }
            ' ' | '\t' if !in_quotes => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    if in_quotes { Err("a single quote is never closed") } else { Ok(words) }
}
