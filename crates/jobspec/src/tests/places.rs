//! Named file systems, and servers.

use gridcoop_model::{Creation, Input, Preparation};

use super::*;

#[test]
fn a_file_system_is_on_the_node_or_in_the_jobs_folder() {
    let systems = "<Resources><FileSystem name='USR'><MountPoint>/usr</MountPoint></FileSystem>
        <FileSystem name='DATA'><MountPoint>data</MountPoint></FileSystem></Resources>
        <DataStaging><FileName>a</FileName><FilesystemName>DATA</FilesystemName><Source>a</Source></DataStaging>";
    let posix = "<WorkingDirectory>run</WorkingDirectory><Argument filesystemName='DATA'>a</Argument>\
        <Argument filesystemName='USR'>lib</Argument><Environment name='T' filesystemName='TMP'/>";
    let read = draft(&job(posix, systems).replace("<Executable>", "<Executable filesystemName='USR'>"));
    assert_eq!((&read.spec.executable[..], &read.spec.environment["T"][..]), ("/usr/bin/echo", ".."));
    assert_eq!((read.spec.arguments.join(" "), read.sources[0].path.as_str()), ("../data/a /usr/lib".into(), "data/a"));
    assert_warned(&read, &[(6, "is not mounted")]);
    assert_refused(job("<Output filesystemName='USR'>o</Output>", systems), 4, "\"/usr/o\" leaves");
}

#[test]
fn remote_files_keep_their_options_and_lose_their_passwords() {
    let rest = "<DataStaging><FileName>in.zip</FileName><HandleAsArchive>true</HandleAsArchive>
        <Source><URI>sftp://h:22/in</URI></Source><Credential xmlns='http://schemas.ogf.org/hpcp/2007/11/ac'>
        <UsernameToken><Username>ada</Username><Password>hunter2</Password></UsernameToken></Credential></DataStaging>
        <DataStaging><FileName>log</FileName><CreationFlag>append</CreationFlag><AlwaysStageOut>1</AlwaysStageOut>
        <Target><URI>ftp://bo:hunter3@f/log</URI></Target></DataStaging>";
    let Draft { spec, credentials, warnings, .. } = draft(&job("", rest));
    let path = || "in.zip".parse().unwrap();
    assert_eq!(spec.inputs, [Input::Remote { path: path(), uri: "sftp://h:22/in".into(), checksum: None }]);
    assert_eq!((&spec.preparations, warnings), (&vec![Preparation::Unpack(path())], vec![]));
    assert_eq!((spec.outputs[0].creation, spec.outputs[0].always), (Creation::Append, true));
    let secrets: Vec<_> = credentials.iter().map(|it| format!("{it:?} {}", it.password)).collect();
    assert_eq!(secrets, ["ada at sftp://h:22 hunter2", "bo at ftp://f hunter3"]);
    assert!(!format!("{spec:?}").contains("hunter"));
    assert_refused(job("", &rest.replace("ftp://bo:hunter3@f", "sftp://bo:x@h:22")), 9, "a second user or password");
}
