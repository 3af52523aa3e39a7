use super::*;

#[test]
fn a_descriptions_section_replaces_commons_and_commons_staging_is_appended() {
    let staging = |name| format!("<DataStaging><FileName>{name}</FileName><Source>x</Source></DataStaging>");
    let application = |name| format!("<Application><ApplicationName>{name}</ApplicationName></Application>");
    let (shared, own, common_file, own_file) = (application("A"), application("B"), staging("c"), staging("o"));
    let first = draft(&format!(
        "<JobDefinition><Common>{shared}{common_file}</Common>
        <JobDescription>{own_file}</JobDescription><JobDescription>{own}</JobDescription></JobDefinition>"
    ));
    let summary = |draft: &Draft| {
        draft.sources.iter().fold(draft.spec.application.clone().unwrap(), |text, it| text + it.path.as_str())
    };
    assert_eq!([&first].into_iter().chain(&first.alternatives).map(summary).collect::<Vec<_>>(), ["aoc", "bc"]);
    assert_warned(&first, &[]);
}

#[test]
fn each_choice_of_properties_is_an_alternative_and_is_swept() {
    let or = |a, b| format!("<g:or><g:property name='{a}'/><g:property name='{b}'/></g:or>");
    let file = |ors: String| job("<Argument/>", &format!("<Resources>{ors}</Resources>"));
    let first = draft(&swept(&file(or("a", "b") + &or("x", "y")), &sweep("//Argument", &values(&["1", "2"]), "")));
    let features = |draft: &Draft| members(&draft.spec)[1].resources.features.iter().map(|it| it.as_str()).collect();
    let all: Vec<String> = [&first].into_iter().chain(&first.alternatives).map(features).collect();
    assert_eq!(all, ["ax", "bx", "ay", "by"]);
    assert_refused(file(or("a", "b").repeat(70)), 2, "64 alternatives");
}

#[test]
fn a_name_with_no_executable_is_looked_up() {
    let name = "<Application><ApplicationName>Blast</ApplicationName><ApplicationVersion>2.1</ApplicationVersion>";
    let file = job("<Argument>-h</Argument>", "").replace("<Application>", name);
    assert_eq!(draft(&file).spec.application, None);
    let spec = draft(&file.replace("/bin/echo", "").replace("POSIXApp", "HPCProfileApp")).spec;
    assert_eq!((spec.application.as_deref(), spec.arguments), (Some("blast/2.1"), vec!["-h".into()]));
}
