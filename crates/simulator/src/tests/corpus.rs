//! Real clusters' histories, which `COOP_CORPUS` points to.

use std::{env, fs};

use super::*;
use crate::trace::Reason;

fn corpus(name: &str) -> Option<Vec<u8>> {
    let Some(root) = env::var_os("COOP_CORPUS") else {
        assert!(env::var_os("CI").is_none(), "CI is set, so COOP_CORPUS must name the corpus's folder");
        eprintln!("skipped: COOP_CORPUS does not name the corpus's folder");
        return None;
    };
    Some(fs::read(Path::new(&root).join("traces").join(name)).unwrap())
}

/// The jobs, and the other rows by reason.
fn account(file: &str, cores: u32, columns: &str) -> Option<(u64, Vec<(Reason, u64)>)> {
    let scenario = read(&(bes("hill", "north", cores) + TRACE + columns), corpus(file)?).unwrap();
    let trace = &scenario.traces[0];
    Some((trace.jobs, trace.skipped.0.iter().map(|(reason, rows)| (*reason, rows.count)).collect()))
}

#[test]
fn kth_gives_the_reference_wait() {
    let Some(trace) = corpus("KTH-SP2-1996-2.1-cln.swf") else { return };
    let settings = "models = ['baseline']\npolicy = 'cheapest'\nbackfill = 'skip'\nhigh_share = 0\n".to_owned();
    let results =
        read(&(settings + &bes("sp2", "north", 100) + TRACE), trace).unwrap().simulate(Extras::default(), &|| ());
    let figures = &results.of(Model::Baseline).figures;
    assert_eq!((figures.jobs_run, format!("{:.1}", figures.mean_wait)), (28_467, "5763.7".into()));
}

#[test]
fn every_row_of_the_archives_traces_is_accounted_for() {
    let Some(nasa) = account("NASA-iPSC-1993-3.1-cln.swf.gz", 128, "") else { return };
    assert_eq!(nasa, (18_066, vec![(Reason::NoRunTime, 173)]));
    assert_eq!(account("LLNL-Atlas-2006-2.1-cln.swf", 9216, "").unwrap(), (36_600, vec![(Reason::NoRunTime, 7178)]));
}

#[test]
fn every_row_of_real_sacct_exports_is_accounted_for() {
    let columns = "columns = 'JobID|JobIDRaw|User|Account|State|Start|End|AveCPU|AveDiskRead|AveDiskWrite|AveRSS|\
                   AveVMSize|ElapsedRaw|ExitCode|Layout|MaxRSS|MaxVMSize|MinCPU|ReqCPUS|ReqMem|ReqNodes|Reservation|\
                   Submit|Suspended|SystemCPU|TimelimitRaw|UserCPU|NodeList|Partition|AllocTRES|Priority|JobName'";
    let Some(fox) = account("sacct-sonar-fox-2025.txt", 4096, columns) else { return };
    assert_eq!(fox, (55, vec![(Reason::NoRunTime, 4), (Reason::Unfinished, 63), (Reason::Step, 179)]));
    let columns = "columns = 'JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,\
                   End,Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName'";
    assert_eq!(account("sacct-xdmod-phillips.txt", 4096, columns).unwrap(), (4024, vec![(Reason::NoRunTime, 261)]));
}
