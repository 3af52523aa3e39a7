use super::*;

#[test]
fn the_report_gives_each_institution_a_verdict_and_keeps_names_as_text() {
    let scenario = bes("hill", "north", 1) + &bes("lake", "south", 1) + TRACE;
    let scenario = read(&scenario, swf(0, 3600, 1, 1, 1).repeat(10) + "<b>\n").unwrap();
    let mut results = scenario.simulate(Extras { jobs: false, sweep: true, headroom: true }, &|| ());
    results.traces[0].file = "<script>.swf".into();
    let page = results.report("<img src=x>.toml");
    let (north, south) = page.split_once("<h2>south").unwrap();
    assert_has(north, "its waits shorten, and it pays for that");
    assert_has(north, "wait 4.5 h on average alone, and 2.0 h in the coop model");
    assert_has(north, "<polyline");
    assert_has(south, "Joining gains it value");
    assert_has(south, "skipped 1 row with the wrong number of fields");
    assert_has(&page, "&lt;img src=x&gt;.toml");
    for absent in ["<script", "<img", "href", "url(", "NaN"] {
        assert!(!page.contains(absent), "{absent}");
    }
}

#[test]
fn a_report_with_nothing_to_compare_gives_no_verdict() {
    let results = simulate(&format!("models = ['coop']\n{}{}", bes("hill", "north", 1), job("low", 0, 1, 1)), "");
    assert_has(&results.report("s.toml"), "For a verdict, simulate the models baseline and coop");
}

/// A job an hour through one day, at north and at south.
fn two_histories(north: &str, south: &str) -> Results {
    let rows = ["2024-01-01", "2025-01-01"]
        .into_iter()
        .flat_map(|day| (0..24).map(move |hour| format!("{day}{hour}|{day}T{hour:02}:00:00|00:30:00|1\n")));
    let traces = format!("{TRACE}{north}\n{}{south}\n", TRACE.replace("north", "south"));
    let scenario = bes("hill", "north", 1) + &bes("lake", "south", 1) + &traces;
    simulate(&scenario, &format!("JobID|Submit|Elapsed|NCPUS\n{}", rows.collect::<String>()))
}

#[test]
fn histories_that_cover_different_times_get_a_warning_in_place_of_a_verdict() {
    let apart = two_histories("length = '1d'", "from = '365d'");
    assert!(apart.traces.iter().all(|trace| trace.notices().any(|notice| notice.contains("overstate the gain"))));
    assert_has(&apart.report("s.toml"), "No verdict: the histories cover different times");
    let aligned = two_histories("length = '1d'", "from = 2025-01-01");
    assert_eq!((aligned.traces[1].span, aligned.traces[1].is_alone), ([3600.0, 79_200.0], false));
    assert_has(&aligned.report("s.toml"), "Joining changes little");
}

#[test]
fn waits_of_different_jobs_are_not_compared_and_a_partners_gpus_send_no_job_away() {
    let beses = bes("hill", "north", 1) + &bes("lake", "south", 2) + "gpus = 1\n";
    let wide = simulate(&format!("{beses}{}{}", job("regular", 0, 1, 9), job("regular", 0, 2, 999).repeat(2)), "");
    assert_has(&wide.report("s.toml"), "Joining lets it run jobs that it cannot run alone");
    let trace = "JobID|Submit|Elapsed|AllocTRES\n1|2025-01-01T00:00:00|00:30:00|cpu=1,gres/gpu=1\n";
    assert_eq!(simulate(&format!("{beses}{TRACE}"), trace).starts(Model::Baseline), "hill@0");
}

#[test]
fn a_job_of_an_export_arrives_when_it_became_eligible() {
    let trace = "JobID|Submit|Eligible|Elapsed|NCPUS\n1|2025-01-01T00:00:00|Unknown|01:00:00|1\n\
                 2|2025-01-01T00:00:00|2025-01-01T01:00:00|01:00:00|1\n";
    let results = simulate(&(bes("hill", "north", 2) + TRACE), trace);
    assert_eq!(results.starts(Model::Baseline), "hill@0 hill@3600");
}
