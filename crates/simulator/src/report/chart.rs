//! Charts as inline SVG. A model has one colour throughout, which the style sheet gives it.

use maud::{Markup, html};

use crate::Model;

const WIDTH: f64 = 400.0;
const ROW: f64 = 26.0;

/// Words a value.
pub(super) type Unit = fn(f64) -> String;

/// Maps values to a stretch of the picture. It always includes zero, so that lengths compare truly.
struct Scale {
    least: f64,
    most: f64,
    from: f64,
    to: f64,
}

impl Scale {
    fn new(values: impl Iterator<Item = f64>, from: f64, to: f64) -> Self {
        let (least, most) = values.fold((0.0, 0.0), |(least, most), value| (value.min(least), value.max(most)));
        Self { least, most, from, to }
    }

    fn at(&self, value: f64) -> f64 {
        let part = if self.most > self.least { (value - self.least) / (self.most - self.least) } else { 0.0 };
        (self.from + part * (self.to - self.from)).round()
    }
}

pub(super) fn bars(title: &str, values: &[(Model, f64)], unit: Unit) -> Markup {
    let scale = Scale::new(values.iter().map(|(_, value)| *value), 84.0, WIDTH - 92.0);
    let (zero, height) = (scale.at(0.0), ROW * values.len() as f64);
    html! {
        figure {
            figcaption { (title) }
            svg role="img" aria-label=(title) viewBox={ "0 0 " (WIDTH) " " (height) } {
                @for (row, (model, value)) in values.iter().enumerate() {
                    @let (top, end) = (ROW * row as f64, scale.at(*value));
                    text x="0" y=(top + 17.0) { (model) }
                    rect class=(model) x=(zero.min(end)) y=(top + 4.0) width=((end - zero).abs()) height="18" {}
                    text x=(zero.max(end) + 6.0) y=(top + 17.0) { (unit(*value)) }
                }
                line.axis x1=(zero) x2=(zero) y1="0" y2=(height) {}
            }
        }
    }
}

/// One line for each model, with a point at each of the `steps`.
pub(super) fn lines(title: &str, steps: &[String], series: &[(Model, Vec<f64>)], unit: Unit) -> Markup {
    let up = Scale::new(series.iter().flat_map(|(_, values)| values).copied(), 150.0, 10.0);
    let across = Scale::new([steps.len() as f64 - 1.0].into_iter(), 100.0, WIDTH - 24.0);
    // The label of an extreme that lies close to zero would cover zero's.
    let extremes = [up.least, up.most].into_iter().filter(|value| (up.at(*value) - up.at(0.0)).abs() > 14.0);
    html! {
        figure {
            figcaption { (title) }
            svg role="img" aria-label=(title) viewBox={ "0 0 " (WIDTH) " 176" } {
                @for value in extremes.chain([0.0]) {
                    line.axis x1="90" x2=(WIDTH) y1=(up.at(value)) y2=(up.at(value)) {}
                    text x="84" y=(up.at(value) + 4.0) text-anchor="end" { (unit(value)) }
                }
                @for (at, step) in steps.iter().enumerate() {
                    text x=(across.at(at as f64)) y="172" text-anchor="middle" { (step) }
                }
                @for (model, values) in series {
                    @let points = || values.iter().enumerate().map(|(at, it)| (across.at(at as f64), up.at(*it), *it));
                    polyline class=(model) points={ @for (x, y, _) in points() { (x) "," (y) " " } } {}
                    @for (x, y, value) in points() {
                        circle class=(model) cx=(x) cy=(y) r="4" { title { (model) ": " (unit(value)) } }
                    }
                }
            }
            p.legend { @for (model, _) in series { span class=(model) { "● " } (model) " " } }
        }
    }
}
