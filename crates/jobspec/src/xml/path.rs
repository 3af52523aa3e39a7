//! The part of XPath that picks out an element or attribute: `/`, `//`, `*`, `@`, `text()` and simple predicates.
//!
//! Names match whatever their prefixes, as they do everywhere else in a job file.

use super::Element;

const MAX_STEPS: usize = 100;

/// The elements that `path` selects, in the document's order, and the attribute of them that it ends in.
///
/// `None` if it is not such a path.
pub(crate) fn select<'a>(root: Element<'a>, path: &str) -> Option<(Vec<Element<'a>>, Option<String>)> {
    let path = path.trim();
    if path.matches(['/', '(', '[']).count() > MAX_STEPS {
        return None;
    }
    if let Some(grouped) = path.strip_prefix('(') {
        let (inner, predicates) = grouped.rsplit_once(")[")?;
        let (found, attribute) = select(root, inner)?;
        return Some((filter(found, &format!("[{predicates}"))?, attribute));
    }
    let steps = split_outside_brackets(path.strip_prefix('/').unwrap_or(path), '/');
    // `None` is the document, whose only child is the root.
    let mut context: Vec<Option<Element>> = vec![None];
    for (index, step) in steps.iter().map(|step| step.trim()).enumerate() {
        let is_last = index + 1 == steps.len();
        if is_last && (step == "text()" || step.starts_with('@')) {
            let attribute = match step.strip_prefix('@') {
                Some(name) => Some(local(name)?.to_ascii_lowercase()),
                None => None,
            };
            let has_it = |element: &Element| attribute.as_ref().is_none_or(|name| element.attribute(name).is_some());
            return Some((context.into_iter().flatten().filter(has_it).collect(), attribute));
        }
        context = match step {
            "." => context,
            "" if !is_last => with_descendants(root, &context),
            _ => children(root, &context, step)?,
        };
    }
    Some((context.into_iter().flatten().collect(), None))
}

fn with_descendants<'a>(root: Element<'a>, context: &[Option<Element<'a>>]) -> Vec<Option<Element<'a>>> {
    if context.first().is_some_and(Option::is_none) {
        return [None].into_iter().chain(root.peek_deep().map(Some)).collect();
    }
    let mut found: Vec<Element> = Vec::new();
    for element in context.iter().flatten() {
        if found.last().is_none_or(|last| last.id() < element.id()) {
            found.extend(element.peek_deep());
        }
    }
    found.into_iter().map(Some).collect()
}

fn children<'a>(root: Element<'a>, context: &[Option<Element<'a>>], step: &str) -> Option<Vec<Option<Element<'a>>>> {
    let (name, predicates) = step.split_at(step.find('[').unwrap_or(step.len()));
    let (name, mut found) = (local(name)?, Vec::new());
    for parent in context {
        let mut named = parent.map_or_else(|| vec![root], |parent| parent.peek().collect());
        named.retain(|child| name == "*" || child.name().eq_ignore_ascii_case(name));
        found.extend(filter(named, predicates)?);
    }
    found.sort_by_key(|element| element.id());
    Some(found.into_iter().map(Some).collect())
}

fn filter<'a>(mut found: Vec<Element<'a>>, predicates: &str) -> Option<Vec<Element<'a>>> {
    let mut rest = predicates.trim();
    while !rest.is_empty() {
        let (predicate, after) = rest.strip_prefix('[')?.split_once(']')?;
        rest = after.trim();
        found = match predicate.split_once('=').map(|(left, right)| (left.trim(), right.trim())) {
            None if predicate.trim() == "last()" => found.pop().into_iter().collect(),
            None => nth(&found, predicate)?,
            Some(("position()", number)) => nth(&found, number)?,
            Some((subject, quoted)) => having(found, subject, quoted)?,
        };
    }
    Some(found)
}

fn nth<'a>(found: &[Element<'a>], number: &str) -> Option<Vec<Element<'a>>> {
    Some(
        number.trim().parse::<usize>().ok()?.checked_sub(1).and_then(|at| found.get(at)).into_iter().copied().collect(),
    )
}

fn having<'a>(mut found: Vec<Element<'a>>, subject: &str, quoted: &str) -> Option<Vec<Element<'a>>> {
    let unquoted = |quote: char| quoted.strip_prefix(quote)?.strip_suffix(quote).filter(|text| !text.contains(quote));
    let text = unquoted('\'').or_else(|| unquoted('"'))?;
    let says = |element: Element| element.written_text().trim() == text.trim();
    if matches!(subject, "." | "text()") {
        found.retain(|element| says(*element));
    } else if let Some(name) = subject.strip_prefix('@') {
        let name = local(name)?;
        found.retain(|element| element.attribute(name).as_deref() == Some(text));
    } else {
        let name = local(subject)?;
        found.retain(|element| element.peek().any(|child| child.name().eq_ignore_ascii_case(name) && says(child)));
    }
    Some(found)
}

fn local(name: &str) -> Option<&str> {
    let name = name.trim().split_once(':').map_or(name.trim(), |(_, name)| name);
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    (is_name || name == "*").then_some(name)
}

pub(crate) fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let splits = |c: char| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == separator && depth == 0
    };
    text.split(splits).collect()
}
