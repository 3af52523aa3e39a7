use super::*;

fn file(spmd: &str, resources: &str) -> String {
    job(spmd, &format!("<Resources>{resources}</Resources>")).replace("POSIXApplication", "SPMDApplication")
}

const EIGHT: &str = "<NumberOfProcesses>8</NumberOfProcesses>";

#[test]
fn processes_set_tasks_cores_and_nodes() {
    let spread = "<ProcessesPerHost>4</ProcessesPerHost><ThreadsPerProcess>2</ThreadsPerProcess>";
    for (spmd, resources, expected) in [
        (EIGHT.into(), "", (8, 8, None)),
        (format!("{EIGHT}{spread}"), "", (8, 16, Some(2))),
        (EIGHT.into(), "<IndividualCPUCount>4</IndividualCPUCount>", (8, 8, Some(2))),
        (spread.into(), "<TotalResourceCount>3</TotalResourceCount>", (12, 24, Some(3))),
        ("<NumberOfProcesses actualTotalCPUCount='true'/>".into(), "<TotalCPUCount>6</TotalCPUCount>", (6, 6, None)),
    ] {
        let JobSpec { executable, arguments, resources, .. } = draft(&file(&spmd, resources)).spec;
        assert_eq!((resources.tasks.unwrap(), resources.cores.unwrap().0, resources.nodes), expected, "{spmd}");
        assert_eq!(format!("{executable} {}", arguments.join(" ")), format!("mpiexec -n {} /bin/echo", expected.0));
    }
}

#[test]
fn a_staged_program_is_named_from_the_working_directory() {
    let staging = "</Resources><DataStaging><FileName>go</FileName><Source>go</Source></DataStaging>";
    let file = file("<WorkingDirectory>run</WorkingDirectory>", "").replace("</Resources>", staging);
    for (written, meant) in [("go", "./go"), ("../top", "./../top"), ("lmp", "lmp")] {
        assert_eq!(draft(&file.replace("/bin/echo", written)).spec.arguments[2], meant);
    }
}

#[test]
fn processes_that_cannot_be_started_as_asked_are_refused() {
    assert_refused(file(EIGHT, "<TotalCPUCount>4</TotalCPUCount>"), 4, "needs 8 cores");
    let one_each = format!("{EIGHT}<ProcessesPerHost>1</ProcessesPerHost>");
    assert_refused(file(&one_each, "<TotalResourceCount>2</TotalResourceCount>"), 4, "over 8 node(s)");
    assert_refused(
        file("<SPMDVariation>http://www.ogf.org/jsdl/2007/02/jsdl-spmd/PVM</SPMDVariation>", ""),
        4,
        "only MPI",
    );
}
