use gridcoop_model::Output;

use super::*;
use crate::Source;

fn staging(name: &str, end: &str, uri: &str, options: &str) -> String {
    format!("<DataStaging><FileName>{name}</FileName>{options}<{end}><URI>{uri}</URI></{end}></DataStaging>")
}

#[test]
fn sources_are_decoded_and_targets_kept_as_written() {
    let Draft { spec, sources, .. } = draft(RENDER);
    let source = Source {
        path: "render.sh".parse().unwrap(),
        uri: "file:my%20scripts/render.sh".into(),
        local: "my scripts/render.sh".into(),
        line: Some(31),
        optional: false,
    };
    let output = Output::new("frames/1.png".parse().unwrap(), Some("file:///data/frame%201.png".into()));
    assert_eq!((sources, spec.inputs, spec.outputs), (vec![source], vec![], vec![output]));
}

#[test]
fn a_file_may_go_both_ways_and_a_repeat_counts_once() {
    let both = staging("a", "Source", "in", "<Target><URI>out</URI></Target>");
    let draft = draft(&job("", &(both.repeat(2) + "<DataStaging><FileName>b</FileName><Target/></DataStaging>")));
    let targets: Vec<_> = draft.spec.outputs.iter().map(|output| output.target.as_deref()).collect();
    assert_eq!((draft.sources.len(), targets), (1, vec![Some("out"), None]));
}

#[test]
fn staging_that_cannot_be_done_or_would_lose_a_file_is_refused() {
    let flag = |flag| format!("<CreationFlag>{flag}</CreationFlag>");
    assert_eq!(draft(&job("", &staging("a", "Source", "a", &flag("dontOverwrite")))).sources.len(), 1);
    for (rest, words) in [
        (staging("a", "Source", "gopher://example.org/a", ""), "URI: \"gopher:\" addresses cannot be staged"),
        (staging("a", "Source", "", ""), "Source has no URI"),
        (staging("", "Source", "a", ""), "has no FileName"),
        (staging("../a", "Source", "a", ""), "leaves the job's folder"),
        (staging("/etc/passwd", "Target", "a", ""), "leaves the job's folder"),
        (staging("a", "Source", "a", &flag("replace")), "is not one of"),
        (staging("a", "Target", "a", "<HandleAsArchive>true</HandleAsArchive>"), "cannot pack"),
        (staging("a", "Source", "a", "<FilesystemName>ROOT</FilesystemName>"), "\"/a\" leaves"),
        (staging("a", "Source", "x", "") + &staging("./a", "Source", "y", ""), "would replace"),
        (staging("a", "Target", "x", "") + &staging("b", "Target", "file:./x", ""), "is also the target"),
    ] {
        assert_refused(job("", &rest), 6, words);
    }
}

#[test]
fn the_first_file_past_the_limit_is_named() {
    let rest: String = (0..10_002).map(|index| staging(&index.to_string(), "Source", "a", "") + "\n").collect();
    assert_refused(job("", &rest), 10_006, "limit of 10000");
}
