//! Seeded graphs, and seeded damage.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::*;

#[test]
fn a_graph_is_read_the_same_however_it_is_typed_and_a_cycle_is_one_that_was_written() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let count = rng.usize(2..12);
        let mut edges: Vec<_> = (1..count).map(|child| (rng.usize(..child), child)).collect();
        let mut lines: Vec<_> =
            edges.iter().map(|(parent, child)| format!("Parent n{parent}\tchild n{child}")).collect();
        for it in 0..count {
            lines.extend([
                format!("job n{it} e.sub"),
                format!("VARS n{it} x = \"{it}\""),
                format!("PRIORITY n{it} {}", rng.i8(..)),
                "# note".into(),
            ]);
        }
        rng.shuffle(&mut lines);
        let text =
            format!("{}{}", ["", "\u{feff}"][rng.usize(..2)], lines.join(["\n", " \r\n\r\n  ", "\r"][rng.usize(..3)]));
        let draft = dag(&text).unwrap();
        assert_eq!(
            pairs(&draft),
            edges.iter().map(|(parent, child)| format!("n{parent}>n{child}")).collect(),
            "{seed}"
        );
        (0..count)
            .for_each(|it| assert_eq!(node(&draft, &format!("n{it}")).arguments, [format!("n{it}"), it.to_string()]));

        edges.push((rng.usize(..count), 0));
        let message = dag(&format!("{text}\nPARENT n{} CHILD n0", edges[count - 1].0)).unwrap_err().message;
        let cycle = message.split([':', ';']).nth(1).unwrap().split(" -> ");
        let cycle: Vec<usize> = cycle.map(|name| name.trim()[1..].parse().unwrap()).collect();
        assert!(cycle.len() > 1 && cycle.first() == cycle.last(), "{message}");
        assert!(cycle.windows(2).all(|pair| edges.contains(&(pair[0], pair[1]))), "{message}");
    }
}

const FILES: [(&str, &str); 3] = [
    (
        "a.dag",
        "JOB A s DIR .\nSPLICE S b\nSUBDAG EXTERNAL T b\nFINAL Z {\nshell = a $(JOB)\n}\nVARS A x=\"a\\\"\" +y=\"1\"\nPARENT A CHILD S T\n\
        SCRIPT DEFER 1 2 POST ALL_NODES p $RETURN\nRETRY A 2 UNLESS-EXIT 1\nCATEGORY A c\nMAXJOBS c 1\nPRIORITY T 3",
    ),
    (
        "b",
        "JOB X s\nJOB Y s NOOP\nJOB W s DONE\nPARENT X CHILD Y\nSCRIPT PRE Y p\nPRE_SKIP Y 1\nABORT-DAG-ON Y 2 RETURN 1",
    ),
    (
        "s",
        "executable = $CHOICE(0,r,q)\narguments = \"'$(i) b' $(z:1)\"\nenvironment = a=$(Step);b=2\ninput = i$(Process)\noutput = ../o\nrequest_memory = 2G\n\
        transfer_input_files = d/a, ftp://h/b\ntransfer_output_files = e/f\ntransfer_output_remaps = \"f=g\"\nqueue 2 i in (a, b)\nqueue i,j from (\n1 2\n)",
    ),
];

/// Whether the damaged files were still a job.
fn survives(seed: u64) -> bool {
    const PIECES: [&str; 20] = [
        "$(",
        ")",
        "(",
        "\"",
        "'",
        "\\",
        "\n",
        " ",
        "é",
        "\0",
        "..",
        "/",
        "=",
        "{",
        "}",
        "$$(",
        ",",
        "-",
        "+",
        "\u{f0000}",
    ];
    let mut rng = Rng::with_seed(seed);
    let mut texts = FILES.map(|file| file.1.to_owned());
    for _ in 0..rng.usize(1..4) {
        let text = &mut texts[rng.usize(..3)];
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(start + rng.usize(..6));
        let words: Vec<_> = FILES[rng.usize(..3)].1.split_inclusive(if rng.bool() { ' ' } else { '\n' }).collect();
        let piece = [PIECES[rng.usize(..PIECES.len())], words[rng.usize(..words.len())], ""][rng.usize(..3)];
        text.replace_range(start..end, piece);
    }
    match read(&[0, 1, 2].map(|it| (FILES[it].0, &*texts[it]))) {
        Ok(draft) => {
            assert_eq!(draft.spec.validate(), Ok(()), "{seed}");
            assert!(draft.spec.workflow.is_none_or(|it| it.jobs.len() == draft.node_sources.len()), "{seed}");
            true
        }
        Err(refusal) => {
            assert!(refusal.line.is_some(), "{seed}: {refusal}");
            false
        }
    }
}

#[test]
fn damaged_files_give_a_valid_job_or_a_refusal_with_a_line() {
    read(&FILES).unwrap();
    assert!((1..500).contains(&(0..500).filter(|seed| survives(*seed)).count()));
}

#[test]
#[ignore = "fuzzes for a minute"]
fn a_minute_of_damage_causes_no_crash() {
    let start = Instant::now();
    let tried = (500..).take_while(|_| start.elapsed() < Duration::from_secs(60)).map(survives);
    let (valid, refused): (Vec<_>, Vec<_>) = tried.partition(|survived| *survived);
    eprintln!("{} valid, {} refused", valid.len(), refused.len());
}
