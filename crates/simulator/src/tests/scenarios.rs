use super::*;

#[test]
fn a_scenario_as_people_type_it_reads_like_a_clean_one() {
    let clean = format!("models = ['coop']\n{}{}input = '8Mbit'", bes("hill", "north", 1), job("high", 60, 1, 90));
    let typed = "\u{feff}models = [' Coop', 'coop']\r\n\r\n[[bes]]\r\nname = 'Hill'\r\ninstitution = 'NORTH'\r\ncores = 1\r\n\
                 [[job]]\r\ninstitution = 'North'\r\nqueue = 'High'\r\nsubmit = 60.0\r\nruntime = '1m 30s'\r\ninput = '8 mbits'";
    assert_eq!(simulate(typed, ""), simulate(&clean, ""));
}

#[test]
fn jobs_are_listed_in_the_order_of_the_file_and_served_in_order_of_submission() {
    let scenario = bes("a", "north", 1) + &job("regular", 9, 1, 10) + TRACE + &job("regular", 0, 1, 10);
    assert_eq!(
        simulate(&scenario, &(swf(5, 10, 1, 1, 1) + &swf(2, 10, 1, 1, 1))).starts(Model::Baseline),
        "a@30 a@20 a@10 a@0"
    );
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    let (hill, one) = (bes("hill", "north", 4), job("regular", 0, 1, 1));
    for (scenario, refusal) in [
        (format!("high_share = 20\n{hill}{one}"), "s.toml:1: 20 is not a share from 0 to 1; for 20 %, write 0.2"),
        (format!("seeds = 1000000\n{hill}{one}"), "s.toml:1: 1000000 is not a whole number from 1 to 100"),
        (format!("\nmodels = []\n{hill}{one}"), "s.toml:2: name at least one"),
        (format!("models = ['ccc']\n{hill}{one}"), "\"ccc\" is not a model"),
        (format!("polcy = 'setsa'\n{hill}{one}"), "s.toml:1: unknown field `polcy`"),
        (format!("{hill}{hill}{one}"), "s.toml:5: two [[bes]] tables are named hill"),
        (format!("{hill}{}", job("regular", 0, 5, 1)), "s.toml:5: no [[bes]] has the cores"),
        (format!("{hill}{}", job("urgent", 0, 1, 1)), "s.toml:7: \"urgent\" is not a queue"),
        (format!("{hill}{}", job("low", 0, 1, 0)), "s.toml:10: a job's time must be above 0"),
        (format!("{hill}{one}requested = nan"), "s.toml:11: nan is not a time"),
        (format!("{hill}{one}input = 200"), "s.toml:11: 200 is not a size"),
        (format!("{hill}{}", TRACE.replace("'t'", "'u'")), "s.toml:5: u: there is no such file"),
        (hill.clone(), "add a [[trace]] or a [[job]]"),
        (one.clone(), "add a [[bes]]"),
    ] {
        assert_has(&read(&scenario, "").unwrap_err(), refusal);
    }
}
