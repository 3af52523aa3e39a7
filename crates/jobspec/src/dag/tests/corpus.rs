//! Other projects' DAGs, which `COOP_CORPUS` points to.

use std::collections::BTreeMap;
use std::{env, fs};

use super::*;

/// By file name, without the start that HTCondor's tests have in common.
fn corpus() -> Option<BTreeMap<String, Result<Draft, Refusal>>> {
    let Some(root) = env::var_os("COOP_CORPUS") else {
        assert!(env::var_os("CI").is_none(), "CI is set, so COOP_CORPUS must name the corpus's folder");
        eprintln!("skipped: COOP_CORPUS does not name the corpus's folder");
        return None;
    };
    let folders = fs::read_dir(Path::new(&root).join("dagman")).unwrap();
    let files = folders.flat_map(|folder| fs::read_dir(folder.unwrap().path())).flatten().map(|it| it.unwrap().path());
    let outcomes = files.filter_map(|file| {
        let name = file.file_name()?.to_str()?;
        let short = name.strip_suffix(".dag")?.trim_start_matches("job_dagman_");
        let open = |path: &Path| fs::read(file.with_file_name(path)).map_err(|error| error.to_string());
        Some((short.into(), crate::read(name, &fs::read(&file).unwrap(), &open)))
    });
    Some(outcomes.collect())
}

#[test]
fn every_public_dag_has_its_nodes_and_edges_or_its_reason() {
    let Some(mut all) = corpus() else { return };
    for (name, nodes, edges) in [
        ("abort-A", 4, 3),
        ("diamond", 4, 4),
        ("final-A", 3, 1),
        ("node_dir", 4, 4),
        ("node_prio", 12, 20),
        ("pre_skip-A", 2, 1),
        ("prepost", 20, 0),
        ("retry", 1, 0),
        ("script_args", 4, 0),
        ("splice-B", 20, 16),
        ("splice-B-splice1", 5, 4),
        ("splice-B-splice2", 2, 1),
        ("splice-B-splice3", 9, 8),
        ("throttle", 20, 0),
        ("unlessexit", 1, 0),
        ("vars", 7, 6),
        ("vars-B", 6, 0),
        ("vars-B.lower", 2, 0),
    ] {
        let draft = all.remove(name).unwrap().expect(name);
        assert_eq!((names(&draft).len(), pairs(&draft).len()), (nodes, edges), "{name}");
        names(&draft).iter().for_each(|it| assert_eq!(node(&draft, it).validate(), Ok(())));
    }
    for (name, line, cause) in [
        ("cycle-A", 9, "cycle: B -> C -> B"),
        ("node_name_illegal_chars", 1, "cannot name a node"),
        ("Drug-Combination-Therapy-0", 11, ".sub cannot be read"),
        ("hierarchical-workflow-0", 11, ".sub cannot be read"),
    ] {
        assert_refused(all.remove(name).unwrap(), None, line, cause);
    }
    assert_eq!(all.keys().next(), None);
}

#[test]
fn public_dags_mean_what_they_mean_to_dagman() {
    let Some(all) = corpus() else { return };
    let draft = |file: &str| all[file].as_ref().unwrap();
    let arguments = |file, name| node(draft(file), name).arguments;
    assert_eq!(arguments("vars", "NodeB")[..4], ["NodeBY", "NodeA", "Greg\"_LeMond", "\\Laurent_Fignon"]);
    assert_eq!(arguments("vars", "NodeD")[1..4], ["NodeB,NodeC", "Lance_Armstrong", "Andreas\"_Kloden"]);
    assert_eq!(arguments("vars", "NodeE"), ["NodeE", "NodeD", "bob", "X{retry}"]);
    assert_eq!(arguments("vars", "NodeG").len(), 2);
    assert_eq!(arguments("vars-B", "NodeZ+NodeZ2")[0], "XNodeZ+NodeZ2");
    assert_eq!(arguments("final-A", "A_C")[2..], ["{dag_status}", "{failed_count}"]);
    assert_eq!(node(draft("abort-A"), "A").executable, "/bin/echo");
    assert_eq!(node(draft("diamond"), "B").stdin, node(draft("diamond"), "A").stdout);
    assert_eq!(["NodeB", "NodeC"].map(|name| node(draft("node_dir"), name).home.is_some()), [true, false]);
    assert_eq!(names(draft("node_prio"))[..3], ["B5", "B7", "B3"]);
    assert_eq!(draft("node_prio").spec.array.as_ref().unwrap().max_live(), Some(1));
    assert_eq!(node(draft("unlessexit"), "NODERET").recovery.unless_exit, Some(3));
}
