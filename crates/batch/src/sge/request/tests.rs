use std::time::Duration;

use gridcoop_model::Cores;

use super::super::cell::example;
use super::*;
use crate::Terms;

fn request(cores: u32, nodes: u32, memory: u64, gpus: u32) -> Request {
    let (memory, gpus) = ((memory > 0).then_some(Bytes(memory)), Some(gpus));
    Request {
        attempt: "00000000-0000-0000-0000-000000000001".parse().unwrap(),
        resources: Resources { cores: Some(Cores(cores)), nodes: Some(nodes), memory, gpus, ..Default::default() },
        time: Duration::from_millis(60_001),
        features: Vec::new(),
        terms: Terms::default(),
        run_as: None,
        command: Vec::new(),
        log: "log".into(),
    }
}

fn asked(complexes: &str, request: &Request, options: &SgeOptions) -> String {
    let cell = example(complexes, "h_vmem=64G,m_mem_free=64G,gpu=4", options).unwrap();
    wants(request, &cell, options).map_or_else(|_| "never".into(), |it| [it.fixed, it.measured].concat().join(" "))
}

#[test]
fn the_environment_is_chosen_by_its_rule() {
    let asked = |cores, nodes| asked("", &request(cores, nodes, 0, 0), &SgeOptions::default());
    assert_eq!(asked(1, 1), "-l h_rt=61");
    assert_eq!(asked(4, 1), "-pe shared 4 -l h_rt=61");
    assert_eq!(asked(8, 2), "-pe four 8 -l h_rt=61");
    assert_eq!(asked(9, 2), "-pe mpi 9 -l h_rt=61");
}

#[test]
fn memory_is_divided_as_the_site_multiplies_it_and_rounded_up() {
    let (real, vmem) = ("m_mem_free m MEMORY <= YES YES 0 0", "h_vmem v MEMORY <= YES YES");
    for (complexes, end) in [
        ("", "61 -l mem_free=4097M"),
        (real, "61,m_mem_free=1025M"),
        ("m_mem_free m MEMORY <= YES HOST 0 0", "61,m_mem_free=4097M"),
        (&format!("{vmem} 0 0"), "61,h_vmem=1281M"),
        ("h_vmem v MEMORY <= YES JOB 0 0", "61,h_vmem=5121M"),
        (&format!("{real}\n{vmem} 1G 0"), "61,m_mem_free=1025M,h_vmem=1281M"),
    ] {
        let asked = asked(complexes, &request(4, 1, 4 * Bytes::GIB + 1, 0), &SgeOptions::default());
        assert!(asked.ends_with(end), "{complexes}: {asked}");
    }
}

#[test]
fn a_job_that_states_no_memory_takes_the_sites_default_unless_that_is_nothing() {
    let asked = |default| {
        asked(&format!("h_vmem v MEMORY <= YES YES {default} 0"), &request(1, 1, 0, 0), &SgeOptions::default())
    };
    assert_eq!(["4G", "0"].map(asked), ["-l h_rt=61", "-l h_rt=61,h_vmem=2048M"]);
}

#[test]
fn a_job_reserves_its_gpus_exactly_or_is_refused() {
    for (kind, per, cores, nodes, end) in [
        ("INT", "YES", 2, 1, "gpu=1"),
        ("INT", "YES", 3, 1, "gpu=0.666666"),
        ("RSMAP", "YES", 3, 1, "never"),
        ("INT", "JOB", 4, 1, "gpu=2"),
        ("INT", "JOB", 8, 2, "never"),
        ("RSMAP", "HOST", 8, 2, "gpu=1"),
        ("RSMAP", "HOST", 6, 2, "never"),
        ("BOOL", "NO", 1, 1, "never"),
    ] {
        let asked =
            asked(&format!("gpu g {kind} <= YES {per} 0 0"), &request(cores, nodes, 0, 2), &SgeOptions::default());
        assert!(asked.ends_with(end), "{kind} {per} {cores}: {asked}");
    }
}

#[test]
fn the_sites_terms_and_overrides_are_followed() {
    let [partition, qos, account] = ["all.q", "low", "lab"].map(|word| Some(word.to_owned()));
    let request = Request { terms: Terms { partition, qos, account, arguments: Vec::new() }, ..request(2, 1, 1, 0) };
    let options = SgeOptions { threads_pe: Some("omp".into()), memory: Some(Vec::new()), ..Default::default() };
    assert_eq!(asked("", &request, &options), "-q all.q -A lab -P lab -pe omp 2 -l low,h_rt=61");
    let misspelt = SgeOptions { gpu: Some("gup".into()), ..options };
    assert!(example("", "", &misspelt).unwrap_err().0.contains("\"gup\""));
}
