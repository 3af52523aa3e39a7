//! The backend's answers, with no BES around it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use gridcoop_batch::{BatchSystem, Commands, End, Phase, Refusal, Request, Sge, SgeOptions, Sighting, Terms};
use gridcoop_model::{Bytes, Cores, Period, Resources};
use gridcoop_service_kit::now;
use nix::sys::signal::Signal;

use super::cluster::Cluster;
use crate::harness::{assert_has, eventually, eventually_some};

fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

fn backend(hill: &Cluster) -> Sge {
    let options = SgeOptions { host_lost_after: Period::seconds(0), ..Default::default() };
    Sge::new(Commands::new(&hill.variables(), Vec::new()), options)
}

fn terms(queue: &str) -> Terms {
    Terms { partition: Some(queue.into()), ..Terms::default() }
}

fn request(hill: &Cluster, script: &str) -> Request {
    Request {
        attempt: format!("00000000-0000-0000-0000-{:012}", fastrand::u32(..)).parse().unwrap(),
        terms: terms("batch"),
        run_as: None,
        resources: Resources::default(),
        time: Duration::from_secs(300),
        features: Vec::new(),
        command: ["sh", "-c", script].map(String::from).into(),
        log: hill.path("log"),
    }
}

fn seen(sge: &Sge, job: &String, is_awaited: impl Fn(&Phase) -> bool) -> Sighting {
    let poll = || wait(sge.poll(std::slice::from_ref(job))).unwrap();
    eventually_some("the job is in that phase", || {
        poll().into_iter().find(|it| it.job == *job && is_awaited(&it.phase))
    })
}

fn accounted(sge: &Sge, job: &String) -> Sighting {
    eventually("the job has left", || wait(sge.poll(&[])).unwrap().iter().all(|it| it.job != *job));
    eventually_some("accounting has it", || wait(sge.look_up(&[job.clone(), "9999".into()], now())).pop())
}

#[test]
fn a_survey_gives_hosts_limits_and_what_is_idle() {
    let Some(hill) = Cluster::up(2, 4) else { return };
    let sge = backend(&hill);
    assert_eq!(wait(sge.partitions()).unwrap(), ["batch", "short"]);
    let resources = Resources { cores: Some(Cores(3)), memory: Some(Bytes(1)), ..Default::default() };
    let job = wait(sge.submit(&Request { resources, ..request(&hill, "sleep 300") })).unwrap();
    let running = seen(&sge, &job, |phase| *phase == Phase::Running);
    assert!(running.started_at.unwrap().seconds().abs_diff(now().seconds()) < 600, "{running:?}");

    for (terms, max_time) in [(terms("short"), Some(Duration::from_secs(600))), (Terms::default(), None)] {
        let survey = wait(sge.survey(&terms)).unwrap();
        assert_eq!((survey.nodes[0].count, survey.nodes[0].size.cores), (2, Cores(4)));
        assert_eq!((survey.idle.unwrap().cores, survey.max_time, survey.closed), (Cores(5), max_time, None));
    }
    hill.run("qmod -d short");
    assert!(wait(sge.survey(&terms("short"))).unwrap().closed.is_some());
    assert_has(&wait(sge.survey(&terms("long"))).unwrap_err().0, "long");
    hill.run("qconf -au root barred");
    hill.run("qconf -mattr queue xuser_lists barred short");
    assert_eq!(wait(sge.partitions()).unwrap(), ["batch"]);
}

#[test]
fn the_sites_defaults_and_the_scripts_text_cannot_change_the_job() {
    let Some(hill) = Cluster::up(1, 2) else { return };
    fs::write(hill.path("default/common/sge_request"), "-r y -m abe -cwd -b y -sync y -soft -S /bin/false\n").unwrap();
    fs::write(hill.path("project"), "name lab\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n").unwrap();
    hill.run(&format!("qconf -Aprj {}", hill.path("project").display()));
    hill.run("qconf -mattr queue shell /bin/false batch");
    let sge = backend(&hill);
    for mode in ["posix_compliant", "unix_behavior", "script_from_stdin"] {
        hill.run(&format!("qconf -mattr queue shell_start_mode {mode} batch"));
        let mut request = request(&hill, &format!("echo {mode} $TZ\n#$ -h\nqstat -j $JOB_ID"));
        (request.terms.account, request.terms.arguments) = (Some("lab".into()), vec!["-p".into(), "-7".into()]);
        let ended = accounted(&sge, &wait(sge.submit(&request)).unwrap());
        assert_eq!((ended.attempt, &ended.phase), (request.attempt, &Phase::Ended(End::Exited)));
        assert!(ended.ended_at.unwrap().seconds().abs_diff(now().seconds()) < 600, "{ended:?}");
        let log = fs::read_to_string(&request.log).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
        for part in [mode, "project: lab", "account: lab", "priority: -7", "restart: n", "hard resource_list: h_rt=300"]
        {
            assert_has(&log, part);
        }
        assert!(!log.contains("mail_options: a"), "{log}");
    }
}

#[test]
fn limits_of_count_and_of_size_are_told_apart() {
    let Some(hill) = Cluster::up(1, 2) else { return };
    hill.configure("conf", &["max_u_jobs 1"]);
    let sge = backend(&hill);
    for memory in [None, Some(Bytes(1))] {
        let (resources, time) = (Resources { memory, ..Default::default() }, Duration::from_secs(601));
        let answer = wait(sge.submit(&Request { resources, time, terms: terms("short"), ..request(&hill, "true") }));
        assert!(matches!(&answer, Err(Refusal::Never(words)) if words.contains("h_rt=601")), "{answer:?}");
    }
    hill.run("qmod -d batch");
    let job = wait(sge.submit(&request(&hill, "true"))).unwrap();
    assert!(matches!(wait(sge.submit(&request(&hill, "true"))), Err(Refusal::NotNow(_))));
    seen(&sge, &job, |phase| *phase == Phase::Queued);
    wait(sge.cancel(None, &["9999".into(), job])).unwrap();
    assert_eq!(wait(sge.poll(&[])), Ok(Vec::new()));
}

#[test]
fn a_job_in_error_one_past_its_time_and_one_on_a_dead_host_do_not_hang() {
    let Some(hill) = Cluster::up(2, 2) else { return };
    hill.configure("conf", &["max_unheard 00:00:10"]);
    let sge = backend(&hill);
    let with = |arguments: &str, script| {
        let mut request = request(&hill, script);
        request.terms.arguments = arguments.split(' ').map(String::from).collect();
        wait(sge.submit(&request)).unwrap()
    };
    let (broken, stranded) = (with("-i /no/such/file", "true"), with("-l hostname=n2", "sleep 300"));
    let late = wait(sge.submit(&Request { time: Duration::from_secs(2), ..request(&hill, "sleep 300") })).unwrap();
    assert_has(&format!("{:?}", seen(&sge, &broken, |phase| matches!(phase, Phase::Ended(_)))), "/no/such/file");
    assert_eq!(accounted(&sge, &late).phase, Phase::Ended(End::TimeLimit));
    seen(&sge, &stranded, |phase| *phase == Phase::Running);
    hill.signal("execd/n2/execd", Signal::SIGKILL);
    seen(&sge, &stranded, |phase| matches!(phase, Phase::Ended(End::Fault(cause)) if cause.contains("n2")));
    // A host that is away is no limit of size.
    with("-l hostname=n2", "true");
}

#[test]
fn a_parallel_jobs_task_is_not_taken_for_the_job() {
    let Some(hill) = Cluster::up(2, 1) else { return };
    let sge = backend(&hill);
    let script = "/usr/lib/gridengine/qrsh -inherit $(sed -n '2s/ .*//p' $PE_HOSTFILE) true; sleep 300";
    let resources = Resources { nodes: Some(2), ..Default::default() };
    let job = wait(sge.submit(&Request { resources, ..request(&hill, script) })).unwrap();
    eventually("the task has a record", || {
        fs::read_to_string(hill.path("default/common/accounting")).is_ok_and(|text| text.contains("coop-"))
    });
    assert_eq!(seen(&sge, &job, |phase| *phase == Phase::Running).nodes.unwrap(), "n1,n2");
    assert_eq!(wait(sge.look_up(std::slice::from_ref(&job), now())), []);
    wait(sge.cancel(None, std::slice::from_ref(&job))).unwrap();
    assert!(matches!(accounted(&sge, &job).phase, Phase::Ended(_)));
}

#[test]
fn a_job_is_submitted_polled_and_cancelled_as_another_account() {
    let Some(hill) = Cluster::up(1, 2) else { return };
    // Only root may enter the cell's namespaces, so sudo is run inside them.
    let wrapper = fs::read_to_string(hill.path("client/qsub")).unwrap();
    let exports = wrapper.lines().find_map(|line| line.strip_prefix("export ")).unwrap().replace('\'', "");
    let sudo = wrapper.replace("/usr/lib/gridengine/qsub", "/usr/bin/sudo");
    fs::write(hill.path("client/sudo"), sudo).unwrap();
    fs::set_permissions(hill.path("client/sudo"), Permissions::from_mode(0o700)).unwrap();
    for program in ["qsub", "qdel"] {
        fs::remove_file(hill.path("client").join(program)).unwrap();
        std::os::unix::fs::symlink(format!("/usr/lib/gridengine/{program}"), hill.path("client").join(program))
            .unwrap();
    }
    let mut variables = hill.variables();
    variables
        .extend(exports.split(' ').filter_map(|it| it.split_once('=')).map(|(key, value)| (key.into(), value.into())));
    let sge = Sge::new(Commands::new(&variables, vec!["root".into(), "daemon".into()]), SgeOptions::default());
    fs::write(hill.path("log"), "").unwrap();
    fs::set_permissions(hill.path("log"), Permissions::from_mode(0o666)).unwrap();

    let job =
        wait(sge.submit(&Request { run_as: Some("daemon".into()), ..request(&hill, "id -un; sleep 300") })).unwrap();
    seen(&sge, &job, |phase| *phase == Phase::Running);
    eventually("it has begun", || fs::read_to_string(hill.path("log")).unwrap() == "daemon\n");
    assert!(wait(sge.cancel(Some("bin"), std::slice::from_ref(&job))).is_err());
    wait(sge.cancel(Some("daemon"), std::slice::from_ref(&job))).unwrap();
    assert_eq!(accounted(&sge, &job).phase, Phase::Ended(End::Exited));
}

#[test]
fn five_thousand_jobs_are_one_call_and_a_dead_qmaster_is_an_error() {
    let Some(hill) = Cluster::up(1, 1) else { return };
    let (sge, request) = (backend(&hill), request(&hill, "true"));
    wait(sge.survey(&request.terms)).unwrap();
    // Each task of an array is listed as a job is, and one submission is far quicker than 5,000.
    hill.run(&format!("qsub -h -b y -t 1-5000 -N coop-{} true", request.attempt));
    let counting =
        fs::read_to_string(hill.path("client/qstat")).unwrap().replace("exec ", "echo >>\"$SGE_ROOT/calls\"\nexec ");
    let as_jobs = r#" -g d | awk '/<JB_job_number>/ { sub(/>[0-9]+</, ">" ++n "<") } 1'"#;
    fs::write(hill.path("client/qstat"), format!("{}{as_jobs}", counting.trim_end())).unwrap();
    assert_eq!(wait(sge.poll(&[])).unwrap().len(), 5000);
    assert_eq!(fs::read_to_string(hill.path("calls")).unwrap(), "\n");

    hill.signal("qmaster/qmaster", Signal::SIGKILL);
    assert!(wait(sge.poll(&[])).is_err() && wait(sge.survey(&request.terms)).is_err());
    assert!(wait(sge.cancel(None, &["1".into()])).is_err());
    assert!(matches!(wait(sge.submit(&request)), Err(Refusal::Unanswered(_))));
}
