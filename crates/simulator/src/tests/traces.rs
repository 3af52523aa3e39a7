use std::io::Write;

use super::*;
use crate::trace::Reason::{self, *};

/// Each job's submission, run time, limit and cores; and the other rows' lines.
type Contents = (Vec<[u64; 4]>, Vec<(Reason, Vec<u32>)>);

fn contents(settings: &str, trace: impl AsRef<[u8]>) -> Contents {
    let scenario = read(&(bes("hill", "north", 2048) + TRACE + settings), trace).unwrap();
    let job = |job: &crate::workload::Job| {
        let (asked, submit) = (&job.shape.resources, job.submit.seconds() as u64);
        [submit, job.runtime.as_secs(), asked.time_limit().as_secs(), asked.footprint().cores.0.into()]
    };
    let skipped = scenario.traces[0].skipped.0.iter().map(|(reason, rows)| (*reason, rows.lines.clone()));
    (scenario.jobs.iter().map(job).collect(), skipped.collect())
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

const SWF: &str = "; MaxProcs: 64
1 10 5 100 4 -1 -1 8 600 -1 1 1 1 -1 1 -1 -1 -1
2 20 5 200 -1 -1 -1 8 -1 -1 1 1 1 -1 1 -1 -1 -1

3 30 5 0 4 -1 -1 8 600 -1 5 1 1 -1 1 -1 -1 -1
4 40 5 100 -1 -1 -1 -1 600 -1 1 1 1 -1 1 -1 -1 -1
5 50 5 NaN 4 -1 -1 8 600 -1 1 1 1 -1 1 -1 -1 -1
6 -1 5 100 4 -1 -1 8 600 -1 1 1 1 -1 1 -1 -1 -1
7 70 5 1e30 4 -1 -1 8 600 -1 1 1 1 -1 1 -1 -1 -1
8 80 5 100 4096 -1 -1 8 600 -1 1 1 1 -1 1 -1 -1 -1
9 90 5 100 4
";

#[test]
fn an_swf_files_bad_rows_are_counted_and_located_however_it_was_saved() {
    let skipped = [(BadFields, 11), (BadNumber, 7), (NoRunTime, 5), (NoCores, 6), (TooLarge, 10)];
    let mut skipped: Vec<_> = skipped.into_iter().map(|(reason, line)| (reason, vec![line])).collect();
    skipped.insert(2, (BadTime, vec![8, 9]));
    let wide = [0xfeff].into_iter().chain(SWF.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let texts = [
        SWF.into(),
        SWF.replace('\n', "\r\n"),
        SWF.replace('\n', "\r"),
        format!("\u{feff}{}", SWF.replace(' ', " \t")),
    ];
    for saved in texts.map(String::into_bytes).into_iter().chain([gzip(SWF), wide]) {
        assert_eq!(contents("", saved), (vec![[10, 100, 600, 4], [20, 200, 200, 8]], skipped.clone()));
    }
}

#[test]
fn a_period_of_a_trace_is_moved_to_the_start() {
    let trace = [10, 60, 119, 120].map(|submit| swf(submit, 5, 1, 1, 1)).concat();
    let expected = (vec![[0, 5, 5, 1], [59, 5, 5, 1]], vec![(OutsidePeriod, vec![1, 4])]);
    assert_eq!(contents("from = 60\nlength = '1m'", trace), expected);
}

const SACCT: &str = "JobID|JobName|Submit|Start|End|Elapsed|NCPUS|Timelimit
7|a|2025-03-01T10:00:00|2025-03-01T10:00:05|2025-03-02T11:00:05|1-01:00:00|4|2-00:00:00
7.batch|batch|2025-03-01T10:00:05|2025-03-01T10:00:05|2025-03-02T11:00:05|1-01:00:00|4|
8_1|b|c|2025-03-01T10:01:00|2025-03-01T10:02:00|2025-03-01T10:03:30|01:30|1.50K|UNLIMITED
8_[2-9%2]|b|2025-03-01T10:01:00|Unknown|Unknown|00:00:00|1|10:00
9|d|2025-03-01T10:02:00|None|2025-03-01T10:04:00|00:00:00|1|Partition_Limit
10|e|2025-03-01T10:03:00|2025-03-01T10:03:00|Unknown|00:09:00|1|10:00
11|f|Ystday 10:03|10:03:00|10:04:00|00:01:00|1|10:00
7|a|2025-03-01T10:00:00|2025-03-01T10:00:05|2025-03-02T11:00:05|1-01:00:00|4|2-00:00:00
12|g|2025-03-01T10:05:00
";

#[test]
fn an_sacct_export_gives_the_jobs_that_ran_however_it_was_printed() {
    let jobs = vec![[0, 90_000, 172_800, 4], [60, 90, 90, 1536]];
    let skipped = [(BadFields, 10), (BadTime, 8), (NoRunTime, 6), (Step, 3), (Repeated, 9)];
    let mut skipped: Vec<_> = skipped.into_iter().map(|(reason, line)| (reason, vec![line])).collect();
    skipped.insert(3, (Unfinished, vec![5, 7]));
    for printed in [
        SACCT.into(),
        SACCT.replace('\n', "|\r\n"),
        SACCT.to_lowercase(),
        SACCT.replace('|', " | "),
        SACCT.replace("b|c", "\"b;c\"").replace('|', ";"),
        SACCT.replace("T1", " 1"),
        SACCT.replace("2025-03-01T10:01:00", "1740823260"),
        SACCT.replace("2025-03-01T10:01:00", "2025-03-01T11:01:00+0100"),
        SACCT.replace("Elapsed", "CPUTime"),
        SACCT.to_owned() + SACCT.lines().next().unwrap(),
    ] {
        assert_eq!(contents("", &printed), (jobs.clone(), skipped.clone()), "{printed}");
    }
    let (header, rows) = SACCT.split_once('\n').unwrap();
    assert_eq!(contents(&format!("columns = '{header}'"), rows).0, jobs);
    assert_eq!(contents("", format!("$ sacct -P -o Submit,JobID,End\n{SACCT}")).0, jobs);
}

#[test]
fn gpus_count_only_if_a_bes_has_some() {
    let trace = "JobID|Submit|ElapsedRaw|AllocTRES\n1|1740823260|3600|cpu=2,gres/gpu:a100=1,gres/gpu=1\n";
    let value = |gpus| {
        let results = simulate(&format!("{}gpus = {gpus}\n{TRACE}", bes("hill", "north", 2)), trace);
        results.of(Model::Coop).institutions.values().map(|it| it.value.0).sum::<i64>()
    };
    assert_eq!([value(0), value(1)], [48_000, 240_000]);
}

#[test]
fn a_file_that_cannot_be_replayed_is_refused_with_the_cause() {
    let refusal = |settings, trace: &[u8]| read(&(bes("hill", "north", 8) + TRACE + settings), trace).unwrap_err();
    for (trace, cause) in [
        (&b""[..], "t: it has no job to replay"),
        (b"Dear colleague,\n", "skipped 1 row with the wrong number of fields"),
        (&gzip(SWF)[..40], "damaged gzip file"),
        (b"PK\x03\x04\x14\0\0\0", "it is not text"),
        (SACCT.split_once('\n').unwrap().1.as_bytes(), "export with no header"),
        (b"JobID   JobName\n------- -------\n", "unless it is given --parsable2"),
        (b"JobID|JobName|AllocCPUS|State\n", "no Submit or Elapsed column; export it again with: sacct "),
    ] {
        assert_has(&refusal("", trace), cause);
    }
    assert_has(&refusal("high_queues = ['debug']", SWF.as_bytes()), "names \"debug\", where no job ran");
}
