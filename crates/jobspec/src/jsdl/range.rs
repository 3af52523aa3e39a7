//! JSDL's RangeValue: the amounts that a job would accept, and the one that it asks for.

use std::ops::RangeInclusive;

use crate::Refusal;
use crate::xml::Element;

/// Where a range with no upper bound ends.
const UNBOUNDED: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Count,
    Bytes,
    Seconds,
}

/// A union of intervals of whole numbers.
pub(super) struct Range<'a> {
    pub(super) element: Element<'a>,
    /// The amount to ask for.
    pub(super) wanted: u64,
    intervals: Vec<RangeInclusive<u64>>,
}

impl<'a> Range<'a> {
    /// `parent`'s child `name`, unless it asks for nothing: it is absent, empty, or allows any amount.
    pub(super) fn find(parent: Option<Element<'a>>, name: &str, unit: Unit) -> Result<Option<Self>, Refusal> {
        let Some(element) = parent.map(|parent| parent.child(name)).transpose()?.flatten() else { return Ok(None) };
        let mut choices = Vec::new();
        if element.peek().next().is_some() {
            for exact in element.children("Exact") {
                choices.push(exactly(exact, unit)?);
            }
            choices.extend(intervals(element)?.into_iter().map(|interval| (choose(&interval, unit), interval)));
            if choices.is_empty() {
                return Err(element.refuse("needs an Exact, a LowerBoundedRange, an UpperBoundedRange or a Range"));
            }
        } else if element.text()?.is_empty() {
            return Ok(None);
        } else {
            choices.push(exactly(element, unit)?);
        }
        choices.retain(|(_, interval)| !interval.is_empty());
        // The least hardware that will do starts soonest and costs least. Time is paid for only as it is used.
        let amounts = choices.iter().map(|(amount, _)| *amount);
        let wanted = if unit == Unit::Seconds { amounts.max() } else { amounts.min() };
        match wanted.ok_or_else(|| element.refuse("allows no whole number; check its values and bounds"))? {
            UNBOUNDED => Ok(None),
            wanted => {
                Ok(Some(Self { element, wanted, intervals: choices.into_iter().map(|choice| choice.1).collect() }))
            }
        }
    }

    pub(super) fn allows(&self, amount: u64) -> bool {
        self.intervals.iter().any(|interval| interval.contains(&amount))
    }
}

/// An interval with one bound asks for that bound: Genesis II writes "8 cores" as an upper bound of 8.
fn choose(interval: &RangeInclusive<u64>, unit: Unit) -> u64 {
    match (*interval.start(), *interval.end()) {
        (0, high) => high,
        (_, high) if unit == Unit::Seconds && high != UNBOUNDED => high,
        (low, _) => low,
    }
}

fn exactly(element: Element, unit: Unit) -> Result<(u64, RangeInclusive<u64>), Refusal> {
    let value = number(element, &element.text()?)?;
    if value >= UNBOUNDED as f64 {
        return Err(element.refuse("is larger than any machine has"));
    }
    let value = if unit == Unit::Count { value } else { value.ceil() };
    let epsilon = element.attribute("epsilon").map_or(Ok(0.0), |text| number(element, &text))?;
    Ok((value.round() as u64, (value - epsilon).ceil() as u64..=(value + epsilon).floor() as u64))
}

fn intervals(element: Element) -> Result<Vec<RangeInclusive<u64>>, Refusal> {
    let low = element.child("LowerBoundedRange")?.map(lowest).transpose()?;
    let high = element.child("UpperBoundedRange")?.map(highest).transpose()?;
    let mut intervals = match (low, high) {
        // The schema's union of these would allow everything, which nobody who writes both means.
        (Some(low), Some(high)) if low <= high => vec![low..=high],
        _ => low.map(|low| low..=UNBOUNDED).into_iter().chain(high.map(|high| 0..=high)).collect(),
    };
    for range in element.children("Range") {
        intervals.push(lowest(range.required("LowerBound")?)?..=highest(range.required("UpperBound")?)?);
    }
    Ok(intervals)
}

fn lowest(bound: Element) -> Result<u64, Refusal> {
    let value = number(bound, &bound.text()?)?;
    if value >= UNBOUNDED as f64 {
        return Err(bound.refuse("is larger than any machine has"));
    }
    Ok(if is_exclusive(bound)? { value.floor() + 1.0 } else { value.ceil() } as u64)
}

fn highest(bound: Element) -> Result<u64, Refusal> {
    let value = number(bound, &bound.text()?)?;
    Ok(if is_exclusive(bound)? { value.ceil() - 1.0 } else { value.floor() } as u64)
}

fn is_exclusive(bound: Element) -> Result<bool, Refusal> {
    bound.attribute("exclusiveBound").map_or(Ok(false), |text| bound.boolean(&text))
}

fn number(element: Element, text: &str) -> Result<f64, Refusal> {
    text.parse().ok().filter(|value| *value >= 0.0).ok_or_else(|| {
        element.refuse(format!(
            "has {text:?} where a number belongs; write zero or more, with no unit or separators (sizes are bytes, times are seconds)"
        ))
    })
}
