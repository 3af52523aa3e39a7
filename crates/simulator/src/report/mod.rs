//! One HTML page that needs no other file, script or network.

mod chart;
mod verdict;

use gridcoop_model::{Micros, Name};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::chart::Unit;
use crate::classes::Class;
use crate::wording::{counted, dollars, grouped, percent, time};
use crate::{Figures, Institution, Model, Outcome, Results};

/// A chart's title, what it shows of an institution, and in which unit.
type Measure = (&'static str, fn(&Institution) -> Option<f64>, Unit);

const MEASURES: [Measure; 4] = [
    ("Mean wait", |it| (it.figures.jobs_run > 0).then_some(it.figures.mean_wait), time),
    ("High jobs on time", |it| it.figures.on_time(), percent),
    ("Net value", |it| Some(it.net_value.0 as f64), |micros| dollars(Micros(micros as i64))),
    ("Utilisation of its BESes", |it| Some(it.figures.utilisation), percent),
];

impl Results {
    pub fn report(&self, scenario: &str) -> String {
        let names = self.mix.models.values().take(1).flat_map(|outcome| outcome.institutions.keys());
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "Should we join? " (scenario) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { "Should we join?" }
                    (self.introduction(scenario))
                    @for name in names { section { (self.institution(name)) } }
                    section { (self.together()) }
                    @if !self.traces.is_empty() { section { (self.histories()) } }
                    section { (self.definitions()) }
                }
            }
        };
        page.into_string()
    }

    fn introduction(&self, scenario: &str) -> Markup {
        let meaning = |model| match model {
            Model::Baseline => "Each institution alone, with one queue.",
            Model::Qos => "Each institution alone, with high, regular and low queues.",
            Model::Federation => "Jobs run anywhere, from one queue.",
            Model::Coop => "Jobs run anywhere, from high, regular and low queues: the co-operative.",
        };
        html! {
            p {
                "The jobs of " code { (scenario) } ", replayed through Gridcoop's scheduler with policy "
                code { (self.policy) } " and backfill " code { (self.backfill) } "."
                @if self.mix.high_share > 0.0 && !self.traces.is_empty() {
                    " Random jobs are made high until " (percent(self.mix.high_share)) " of each trace are, and figures are "
                    "means of " (counted(self.seeds.into(), "draw")) "."
                }
            }
            dl { @for model in self.mix.models.keys() { dt { span class=(model) { "● " } (model) } dd { (meaning(*model)) } } }
        }
    }

    fn institution(&self, name: &Name) -> Markup {
        let rows = || self.mix.models.iter().map(|(model, outcome)| (*model, &outcome.institutions[name]));
        let steps: Vec<_> = self.sweep.iter().map(|mix| percent(mix.high_share)).collect();
        html! {
            h2 { (name) }
            @if let Some(verdict) = verdict::verdict(self, name) {
                div.verdict { strong { (verdict.headline) } ul { @for reason in verdict.reasons { li { (reason) } } } }
            } @else {
                p { "For a verdict, simulate the models baseline and coop." }
            }
            div.charts {
                @for (title, measure, unit) in MEASURES {
                    @let values: Vec<_> = rows().filter_map(|(model, it)| Some((model, measure(it)?))).collect();
                    @if !values.is_empty() { (chart::bars(title, &values, unit)) }
                }
            }
            (table(&["Value", "Outsourcing cost", "Net value"], rows().map(|(model, it)| {
                (model, &it.figures, [it.value, it.outsourcing_cost, it.net_value].map(dollars).into())
            })))
            @if !self.sweep.is_empty() {
                h3 { "As the share of high jobs grows" }
                div.charts {
                    @for (title, measure, unit) in &MEASURES[..3] {
                        @let line = |model| self.sweep.iter().map(move |mix| measure(&mix.models[&model].institutions[name]));
                        @let series: Vec<_> = rows().filter_map(|(it, _)| Some((it, line(it).collect::<Option<_>>()?))).collect();
                        @if !series.is_empty() { (chart::lines(title, &steps, &series, *unit)) }
                    }
                }
            }
        }
    }

    fn together(&self) -> Markup {
        let rows = self.mix.models.iter().map(|(model, Outcome { figures, makespan, .. })| {
            (*model, figures, vec![grouped(figures.evictions.round() as u64), time(*makespan)])
        });
        html! { h2 { "All institutions together" } (table(&["Evictions", "Makespan"], rows)) }
    }

    fn histories(&self) -> Markup {
        html! {
            h2 { "What was replayed" }
            @for trace in &self.traces {
                p {
                    code { (trace.file) } ": " (counted(trace.jobs, "job")) " of " (trace.institution) "."
                    @if let Some(wait) = trace.recorded_mean_wait {
                        " At the real cluster they waited " (time(wait)) " on average. Where the baseline differs, "
                        "the site's own priorities, limits and outages are at work, which the replay leaves out."
                    }
                }
                ul { @for notice in trace.notices() { li { (notice) } } }
            }
        }
    }

    fn definitions(&self) -> Markup {
        html! {
            h2 { "How to read the figures" }
            dl {
                dt { "Wait" } dd { "From submission to the start of the run that finished." }
                dt { "On time" } dd { "A high job that starts within " (time(self.max_delay)) ". A late one has a regular job's value." }
                dt { "Value" } dd { "The price of an institution's jobs: twice the regular price for high jobs, and half for low." }
                dt { "Outsourcing cost" } dd { "The value of its jobs run elsewhere, less that of others' jobs run on its BESes." }
                dt { "Net value" } dd { "The value gained over the baseline, less the outsourcing cost." }
            }
            p {
                "Each BES is one pool of equally fast cores, and a job from a trace has no data to move. Jobs that are tied "
                "to their site by data, software or memory would gain less."
                @if self.sweep.is_empty() { " " code { "--sweep" } " adds how the answer changes with the share of high jobs." }
                @if self.headroom.is_none() { " " code { "--headroom" } " adds how much more each institution could submit." }
            }
        }
    }
}

/// A row for each model: its figures, and then further cells under the `further` headings.
fn table<'a>(further: &[&str], rows: impl Iterator<Item = (Model, &'a Figures, Vec<String>)>) -> Markup {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "–".into());
    html! {
        div.table { table {
            thead { tr {
                th { "Model" } th { "Jobs run" } th { "Run elsewhere" } th { "Mean wait" }
                @for class in Class::ALL { th { "of " (class.as_str()) " jobs" } }
                th { "High on time" } th { "Utilisation" }
                @for heading in further { th { (heading) } }
            } }
            tbody { @for (model, figures, cells) in rows { tr {
                th scope="row" { (model) }
                td { (grouped(figures.jobs_run)) }
                td { (percent(figures.run_elsewhere)) }
                td { (or_dash((figures.jobs_run > 0).then(|| time(figures.mean_wait)))) }
                @for class in figures.classes.values() { td { (or_dash((class.count > 0).then(|| time(class.mean_wait)))) } }
                td { (or_dash(figures.on_time().map(percent))) }
                td { (percent(figures.utilisation)) }
                @for cell in cells { td { (cell) } }
            } } }
        } }
    }
}
