//! `coop simulate`, and its likeness to a live co-operative.

use serde_json::{Value, json};

use crate::harness::{Coop, User, assert_has, hold_until, local_bes, repository};

const BESES: [(&str, &str, u32); 2] = [("hill", "north", 4), ("lake", "south", 3)];
/// Institution, queue, cores, hours requested and seconds run. Job n is submitted at second n, before any ends.
const JOBS: [(&str, &str, u32, u32, u32); 8] = [
    ("south", "regular", 2, 2, 100),
    ("north", "regular", 3, 3, 200),
    ("north", "regular", 4, 1, 110),
    ("north", "regular", 1, 9, 400),
    ("south", "regular", 1, 1, 50),
    ("south", "low", 2, 9, 30),
    ("north", "regular", 2, 9, 70),
    ("north", "high", 2, 9, 60),
];

#[test]
fn a_workload_is_placed_alike_live_and_simulated() {
    let coop = Coop::up(
        &BESES
            .map(|(name, institution, cores)| local_bes(name, institution, cores))
            .concat()
            .replace("max_cores", "users = ['north', 'south']\nmax_cores"),
    );
    let beses =
        BESES.map(|(name, at, cores)| format!("[[bes]]\nname = '{name}'\ninstitution = '{at}'\ncores = {cores}\n"));
    let jobs = JOBS.iter().enumerate().map(|(submit, (at, queue, cores, hours, runtime))| {
        format!(
            "[[job]]\ninstitution = '{at}'\nqueue = '{queue}'\nsubmit = {submit}\ncores = {cores}\n\
             requested = '{hours}h'\nruntime = {runtime}\n"
        )
    });
    coop.write("scenario.toml", beses.into_iter().chain(jobs).collect::<String>());
    let simulated = coop.json(&["simulate", "scenario.toml", "--jobs"])["models"]["coop"]["jobs"].take();
    let time = |job: usize, event: &str| simulated[job][event].as_f64().unwrap() as usize;
    assert!((0..JOBS.len()).filter(|job| time(*job, "start") >= JOBS.len()).count() >= 4, "{simulated:#}");

    // The live jobs end when the test says, in the simulated order, so the machine's load changes nothing.
    let (north, south) = (coop.add_user("north", "north"), coop.add_user("south", "south"));
    let mut ids: Vec<String> = Vec::new();
    for now in 0..=(0..JOBS.len()).map(|job| time(job, "finish")).max().unwrap() {
        let ending: Vec<_> = (0..ids.len()).filter(|job| time(*job, "finish") == now).collect();
        if let Some((at, queue, cores, hours, _)) = JOBS.get(now) {
            let (cores, limit, hold) =
                (cores.to_string(), format!("{hours}h"), hold_until(&coop, &format!("end{now}")));
            let user = if *at == "north" { &north } else { &south };
            ids.push(user.submit(&["--queue", queue, "--cores", &cores, "--time", &limit, "--", "sh", "-c", &hold]));
        } else if let [job] = ending[..] {
            coop.write(&format!("end{job}"), "");
            coop.await_state(&ids[job], "succeeded");
        } else {
            assert!(ending.is_empty(), "jobs that end at one instant could end in either order");
            continue;
        }
        for job in (0..ids.len()).filter(|job| time(*job, "start") == now) {
            assert_eq!(coop.await_state(&ids[job], "running")["bes"], simulated[job]["bes"], "job {job}");
        }
        for job in (0..ids.len()).filter(|job| time(*job, "start") > now) {
            assert_eq!(coop.status(&ids[job])["state"], "waiting", "job {job} at second {now}");
        }
    }
}

#[test]
fn the_example_is_simulated_offline_into_tables_json_and_a_report() {
    let folder = tempfile::tempdir().unwrap();
    let (user, scenario) = (User::signed_out(folder.path()), repository("examples/simulation/scenario.toml"));
    let scenario = scenario.to_str().unwrap();
    let run = user.run(&["simulate", scenario, "--sweep", "--headroom", "--jobs", "--report", "page.html"]);
    assert_has(&run.stderr, "north.txt: skipped 1 row with a job that had not ended: line ");
    let tables = run.ok();
    ["NET VALUE", "With 40 % high jobs", "HEADROOM", "FINISH"].iter().for_each(|part| assert_has(&tables, part));
    assert_has(&user.read("page.html"), "Joining");

    let results = user.json(&["simulate", scenario]);
    assert_eq!(results["traces"][0]["skipped"]["unfinished"]["count"], 1);
    let (alone, joined) = (&results["models"]["baseline"], &results["models"]["coop"]);
    assert!(joined["mean_wait"].as_f64().unwrap() < alone["mean_wait"].as_f64().unwrap());
    assert!(["makespan", "high_on_time", "utilisation"].iter().all(|field| joined[field].is_number()));
    let (north, south) = (&joined["institutions"]["north"], &joined["institutions"]["south"]);
    assert!(["mean_wait", "value_micros", "net_value_micros"].iter().all(|field| north[field].is_number()));
    assert_eq!(json!(-north["outsourcing_cost_micros"].as_i64().unwrap()), south["outsourcing_cost_micros"]);
    assert_eq!(joined["jobs"], Value::Null);

    assert_has(&user.run(&["simulate", "absent.toml"]).fails(2), "absent.toml: there is no such file");
    assert_has(&user.run(&["simulate", scenario, "--report", "absent/page.html"]).fails(2), "a folder that exists");
    std::fs::File::create(user.cwd.join("huge.toml")).unwrap().set_len(1 << 40).unwrap();
    assert_has(&user.run(&["simulate", "huge.toml"]).fails(2), "larger than 16 MiB");
}
