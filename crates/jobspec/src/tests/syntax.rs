use super::*;
use crate::MAX_FILE_BYTES;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

#[test]
fn however_a_file_is_saved_it_gives_the_same_draft() {
    let declared = |label| RENDER.replace("UTF-8", label);
    let files = [
        format!("\u{feff}{RENDER}").into_bytes(),
        RENDER.replace('\n', "\r\n").into(),
        RENDER.replace('\n', "\r").into(),
        utf16(&declared("UTF-16"), u16::to_le_bytes),
        utf16(RENDER, u16::to_be_bytes),
        latin1(&declared("ISO-8859-1")),
        declared("utf-16").into(),
        RENDER.replace("two words", "two<!-- 2 --> <![CDATA[wor]]>&#100;s").replace("18000.0", " 18<!---->000 ").into(),
        RENDER.replace("posix:", "p:").replace("xmlns:posix", "xmlns:p").into(),
        RENDER.replace("posix:Argument", "argument").into(),
    ];
    for (index, file) in files.iter().enumerate() {
        assert_eq!(read(file), Ok(draft(RENDER)), "file {index}");
    }
}

#[test]
fn layout_and_order_do_not_change_the_job() {
    let section = &RENDER[RENDER.find("<Resources>").unwrap()..RENDER.find("</JobDescription>").unwrap()];
    let reordered =
        RENDER.replace(section, "").replace("<JobIdentification>", &format!("{section}<JobIdentification>"));
    let padded = RENDER.replace('>', ">\n   ").replace("</", "\n\t</");
    for file in [reordered, padded, format!("\n\n  {RENDER}\n\n")] {
        let Draft { spec, sources, warnings, .. } = draft(&file);
        assert_eq!((spec, &sources[0].local, warnings), (draft(RENDER).spec, &draft(RENDER).sources[0].local, vec![]));
    }
}

#[test]
fn text_that_cannot_be_decoded_is_refused() {
    assert_refused(latin1(RENDER), 7, "not UTF-8 text");
    assert_refused(&utf16(RENDER, u16::to_le_bytes)[2..], 1, "save the file as UTF-8");
    assert_refused(RENDER.replace("UTF-8", "Klingon"), 1, "\"Klingon\" is unknown");
}

#[test]
fn malformed_xml_is_refused_at_its_line() {
    for (posix, words) in [
        ("<Argument>a</Output>", "malformed: expected 'Argument' tag, not 'Output'"),
        ("<Argument>a && b</Argument>", "&amp;"),
        ("<Environment name=A/>", "malformed: invalid attribute: expected quote"),
        ("<p:Argument/>", "unknown namespace prefix 'p'"),
    ] {
        assert_refused(job(posix, ""), 4, words);
        assert_refused(format!("\n\n{}", job(posix, "")), 6, words);
    }
    assert_refused(RENDER.replace("</JobDefinition>", ""), 39, "ends before");
}

#[test]
fn other_files_are_told_what_they_are_not() {
    assert_eq!(read(b" \n").unwrap_err().to_string(), "the file is empty");
    assert_refused("\n<html/>", 2, "html cannot be");
    assert_refused("<JobDefinition xmlns='urn:x'/>", 1, "namespace \"urn:x\"");
}

#[test]
fn a_dtd_is_refused() {
    assert_refused(RENDER.replacen("?>\n", "?>\n<!DOCTYPE a [<!ENTITY b 'c'>]>\n", 1), 2, "DTD");
}

#[test]
fn nesting_stops_at_a_hundred() {
    let nested = |depth: usize| job("", &("<a>".repeat(depth - 2) + &"</a>".repeat(depth - 2)));
    assert_warned(&draft(&nested(100)), &[(6, "a is ignored")]);
    assert_refused(nested(101), 6, "deeper than the limit of 100");
    assert_refused(nested(200_000), 6, "deeper than the limit of 100");
}

#[test]
fn attributes_and_namespaces_are_limited() {
    let many = |name: &str, count| (0..count).map(|index| format!(" {name}{index}='urn:x'")).collect::<String>();
    assert_refused(job("", &format!("<a{}/>", many("b", 101))), 6, "100 attributes");
    assert_refused(job("", &format!("<a xmlns='{}'/>", "b".repeat(1025))), 6, "1024 bytes");
    assert_refused(job("", &format!("<a{0}><a{0}/></a>", many("xmlns:b", 50))), 6, "100 namespace declarations");
    assert_eq!(draft(&job("", &format!("<a{}/>\n", many("xmlns:b", 50)).repeat(3))).warnings.len(), 3);
}

#[test]
fn a_file_past_the_size_limit_is_refused() {
    assert!(read(&vec![b'<'; MAX_FILE_BYTES + 1]).unwrap_err().message.contains("16 MiB"));
}

#[test]
fn a_flood_of_warnings_is_counted() {
    let warnings = draft(&job("", &"<a/>\n".repeat(5000))).warnings;
    assert_eq!(warnings.len(), 101);
    assert_eq!((warnings[100].line, warnings[100].message.as_str()), (106, "4900 more warnings are not shown"));
}

#[test]
fn messages_are_short_and_free_of_control_codes() {
    let long = read(job(&format!("<Output>/{}</Output>", "é".repeat(100_000)), "").as_bytes()).unwrap_err().message;
    assert!(long.len() < 600 && long.contains("leaves the job's folder"));
    assert_warned(&draft(&job("", "<a xmlns='urn:\u{9b}2J'/>")), &[(6, "urn:\\u{9b}2J")]);
}
