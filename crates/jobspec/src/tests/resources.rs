use std::time::Duration;

use gridcoop_model::{Bytes, Cores, Resources};

use super::*;

fn file(posix: &str, resources: &str) -> String {
    job(posix, &format!("<Resources>{resources}</Resources>"))
}

fn asked(resources: &str) -> Resources {
    draft(&file("", resources)).spec.resources
}

fn tag(name: &str, content: impl std::fmt::Display) -> String {
    format!("<{name}>{content}</{name}>")
}

fn exact(name: &str, amount: u64) -> String {
    tag(name, tag("Exact", amount))
}

#[test]
fn amounts_for_each_node_become_totals_with_their_lines() {
    let Draft { spec, origins, .. } = draft(RENDER);
    let expected = Resources {
        cores: Some(Cores(8)),
        nodes: Some(2),
        memory: Some(Bytes(2 * Bytes::GIB)),
        time: Some(Duration::from_secs(18_000)),
        gpus: Some(2),
        features: ["infiniband".parse().unwrap()].into(),
        ..Resources::default()
    };
    assert_eq!(spec.resources, expected);
    assert_eq!(
        origins.iter().map(|(key, origin)| (*key, origin.line, origin.element.as_str())).collect::<Vec<_>>(),
        [
            ("cores", 21, "IndividualCPUCount"),
            ("features", 26, "property"),
            ("gpus", 24, "GPUCountPerNode"),
            ("memory", 22, "IndividualPhysicalMemory"),
            ("nodes", 23, "TotalResourceCount"),
            ("time", 25, "WallclockTime"),
        ]
    );
}

#[test]
fn a_range_gives_the_least_hardware_and_the_most_time() {
    for (range, cores, seconds) in [
        ("6", Some(6), Some(6)),
        ("<Exact> 1.6E1 </Exact>", Some(16), Some(16)),
        ("<Exact>8</Exact><Exact>2</Exact>", Some(2), Some(8)),
        ("<Exact epsilon='0.2'>3.9</Exact>", Some(4), Some(4)),
        ("<LowerBoundedRange>2.5</LowerBoundedRange>", Some(3), Some(3)),
        ("<LowerBoundedRange exclusiveBound='true'>4</LowerBoundedRange>", Some(5), Some(5)),
        ("<UpperBoundedRange exclusiveBound='1'>8.0</UpperBoundedRange>", Some(7), Some(7)),
        ("<UpperBoundedRange>8</UpperBoundedRange><LowerBoundedRange>2</LowerBoundedRange>", Some(2), Some(8)),
        ("<Range><LowerBound>2</LowerBound><UpperBound>8</UpperBound></Range>", Some(2), Some(8)),
        ("<Range><LowerBound>2</LowerBound><UpperBound>INF</UpperBound></Range>", Some(2), Some(2)),
        ("<LowerBoundedRange>0</LowerBoundedRange>", None, None),
        ("", None, None),
    ] {
        let resources = asked(&(tag("TotalCPUCount", range) + &tag("g:WallclockTime", range)));
        assert_eq!((resources.cores, resources.time), (cores.map(Cores), seconds.map(Duration::from_secs)), "{range}");
    }
}

#[test]
fn individual_and_total_counts_are_reconciled() {
    let (at_least, at_most) = (|n| tag("LowerBoundedRange", n), |n| tag("UpperBoundedRange", n));
    let is = |n| tag("Exact", n);
    for (each, total, nodes, expected) in [
        (is(4), String::new(), String::new(), (4, None)),
        (is(4), is(16), String::new(), (16, Some(4))),
        (is(4), is(16), at_least(1), (16, Some(4))),
        (at_most(4), at_most(8), String::new(), (8, Some(2))),
        (at_least(2), is(16), String::new(), (16, None)),
        (is(4), at_least(2), is(3), (12, Some(3))),
        (String::new(), is(7), is(2), (7, Some(2))),
        (String::new(), is(2), at_most(4), (2, Some(2))),
    ] {
        let text = tag("IndividualCPUCount", each) + &tag("TotalCPUCount", total) + &tag("TotalResourceCount", nodes);
        let resources = asked(&text);
        assert_eq!((resources.cores.unwrap().0, resources.nodes), expected, "{text}");
    }
}

#[test]
fn posix_limits_set_time_and_memory() {
    let limits = tag("WallTimeLimit", " 600.0 ") + &tag("MemoryLimit", Bytes::GIB);
    let floor = tag("g:WallclockTime", tag("LowerBoundedRange", 60));
    let resources = draft(&file(&limits, &floor)).spec.resources;
    assert_eq!((resources.time, resources.memory), (Some(Duration::from_secs(600)), Some(Bytes(Bytes::GIB))));
    let larger = draft(&file(&limits, &exact("TotalPhysicalMemory", 2 * Bytes::GIB)));
    assert_eq!(larger.spec.resources.memory, Some(Bytes(2 * Bytes::GIB)));
    assert_warned(&larger, &[(4, "MemoryLimit is ignored")]);
    assert_refused(file(&limits, &exact("g:WallclockTime", 60)), 4, "WallclockTime (line 6) does not allow");
}

#[test]
fn processor_time_stands_in_only_for_a_missing_time_limit() {
    for (posix, seconds, words) in [("", 7200, "is taken as"), ("<WallTimeLimit>60</WallTimeLimit>", 60, "is ignored")]
    {
        let draft = draft(&file(posix, &exact("IndividualCPUTime", 7200)));
        assert_eq!(draft.spec.resources.time, Some(Duration::from_secs(seconds)));
        assert_warned(&draft, &[(6, words)]);
    }
}

#[test]
fn memory_that_looks_like_megabytes_is_questioned() {
    assert_warned(&draft(&file("", &exact("TotalPhysicalMemory", 4096))), &[(6, "only 4096 bytes")]);
}

#[test]
fn required_properties_become_features() {
    let properties = "<g:property name='GPU' value='K80'/><g:or><g:property name='knl'/></g:or>
        <g:property name='supports:short' value='true'/>";
    let draft = draft(&file("", properties));
    assert_eq!(draft.spec.resources.features.iter().map(|name| name.as_str()).collect::<Vec<_>>(), ["gpu-k80", "knl"]);
    assert_warned(&draft, &[(7, "requires nothing")]);
}

#[test]
fn a_requirement_that_cannot_be_honoured_is_refused() {
    let system = |name| tag("OperatingSystem", tag("OperatingSystemType", tag("OperatingSystemName", name)));
    assert_eq!(asked(&(system("Linux") + &tag("ExclusiveExecution", false))), Resources::default());
    for (resources, words) in [
        (system("WINNT"), "only on Linux"),
        (tag("CPUArchitecture", tag("CPUArchitectureName", "sparc")), "CPUArchitectureName: jobs cannot be matched"),
        (tag("ExclusiveExecution", true), "ExclusiveExecution is not supported"),
        (tag("CandidateHosts", tag("HostName", "a")), "--bes"),
        (exact("TotalDiskSpace", 1), "TotalDiskSpace: jobs cannot be matched"),
        ("<g:property name='a b'/>".into(), "is not a name"),
        (exact("TotalCPUCount", 0), "TotalCPUCount: a job needs at least one core"),
        (exact("TotalResourceCount", 0), "TotalResourceCount: a job needs"),
        (exact("TotalCPUCount", 1 << 32), "more than any cluster has"),
        (exact("TotalPhysicalMemory", 1 << 63), "more than any cluster has"),
        (exact("TotalCPUCount", 2) + &exact("TotalResourceCount", 3), "cannot be spread over 3 nodes"),
        (exact("TotalCPUCount", 9) + &exact("IndividualCPUCount", 4) + &exact("TotalResourceCount", 2), "comes to 8"),
        (exact("g:WallclockTime", 400 * 86_400), "366 days"),
        (tag("TotalCPUCount", tag("Exact", 1.5)), "allows no whole number"),
        (tag("TotalCPUCount", tag("Range", tag("LowerBound", 8) + &tag("UpperBound", 2))), "allows no whole number"),
        (tag("TotalCPUCount", tag("Exactly", 2)), "needs an Exact"),
    ] {
        assert_refused(file("", &resources), 6, words);
    }
    for text in ["4G", "1,024", "-1", "NaN", ""] {
        assert_refused(file("", &tag("TotalPhysicalMemory", tag("Exact", text))), 6, "where a number belongs");
    }
}
