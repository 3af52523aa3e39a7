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
