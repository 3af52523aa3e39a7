//! A sweep's functions: Values, LoopInteger, LoopDouble, and the 2007 draft's Loop.

use gridcoop_model::{Loop, Series};

use crate::Refusal;
use crate::jsdl::application::word;
use crate::xml::Element;

const FUNCTIONS: [&str; 4] = ["Values", "LoopInteger", "LoopDouble", "Loop"];

pub(super) fn read(assignment: Element) -> Result<Series, Refusal> {
    let functions: Vec<Element> = FUNCTIONS.iter().flat_map(|name| assignment.children(name)).collect();
    match functions[..] {
        [list] if list.is("Values") => list.children("Value").map(word).collect::<Result<_, _>>().map(Series::Values),
        [function] => numbers(function).map(Series::Loop),
        _ => Err(assignment.refuse("needs exactly one of Values, LoopInteger and LoopDouble")),
    }
}

fn numbers(function: Element) -> Result<Loop, Refusal> {
    let is_whole = !function.is("LoopDouble");
    let number = |element: Element, text: &str| match decimal(text) {
        Some(number) if !is_whole || number.1 >= 0 => Ok(number),
        _ => {
            Err(element.refuse(format!("has {text:?} where a {}number belongs", if is_whole { "whole " } else { "" })))
        }
    };
    let mut written = Vec::new();
    for name in ["start", "end", "step"] {
        let text = function.any_attribute(name).or((is_whole && name == "step").then(|| "1".into()));
        written.push(number(function, &text.ok_or_else(|| function.refuse(format!("has no {name}; add one")))?)?);
    }
    for exception in function.children("Exception") {
        let text = exception.text()?;
        written.push(number(exception, &exception.any_attribute("value").unwrap_or(text))?);
    }
    let finest = written.iter().filter(|(digits, _)| *digits != 0).map(|(_, exponent)| *exponent).min();
    let exponent = (!is_whole).then(|| finest.unwrap_or(0));
    let in_units = |(digits, own): &(i128, i32)| match digits {
        0 => Some(0),
        _ => digits.checked_mul(10i128.checked_pow(own.abs_diff(exponent.unwrap_or(0)))?),
    };
    let units: Option<Vec<i128>> = written.iter().map(in_units).collect();
    let units = units.ok_or_else(|| function.refuse("has numbers that span more than 36 digits"))?;
    Loop::new(units[0], units[1], units[2], &units[3..], exponent).map_err(|cause| function.blame(cause))
}

/// Digits, and the power of ten that they count.
fn decimal(text: &str) -> Option<(i128, i32)> {
    if let Ok(whole) = text.parse() {
        return Some((whole, 0));
    }
    let shortest = format!("{:e}", text.parse::<f64>().ok()?);
    let (mantissa, exponent) = shortest.split_once('e')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    Some((format!("{whole}{fraction}").parse().ok()?, exponent.parse::<i32>().ok()? - fraction.len() as i32))
}
