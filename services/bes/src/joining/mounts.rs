//! Notices a state folder on a file system that cannot be trusted with a journal.

use std::path::Path;

const SHARED: [&str; 16] = [
    "nfs",
    "nfs4",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "ceph-fuse",
    "glusterfs",
    "panfs",
    "wekafs",
    "pvfs2",
    "afs",
    "cifs",
    "smb3",
    "sshfs",
    "9p",
];
const IN_MEMORY: [&str; 2] = ["tmpfs", "ramfs"];

pub(super) fn warning(state_dir: &Path) -> Option<String> {
    judge(&state_dir.canonicalize().ok()?, &String::from_utf8_lossy(&std::fs::read("/proc/self/mounts").ok()?))
}

fn judge(folder: &Path, mounts: &str) -> Option<String> {
    let mounts = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        Some((fields.next()?.replace("\\040", " "), fields.next()?))
    });
    // Of mounts at one place the last is on top, and `max_by_key` gives the last.
    let (_, kind) = mounts.filter(|(place, _)| folder.starts_with(place)).max_by_key(|(place, _)| place.len())?;
    let risk = match kind.trim_start_matches("fuse.") {
        kind if SHARED.contains(&kind) => "where locks and writes may not survive an outage",
        kind if IN_MEMORY.contains(&kind) => "which a restart empties",
        _ => return None,
    };
    Some(format!(
        "the state folder {} is on {kind}, {risk}; move it to a local disk that is never purged, and set state_dir",
        folder.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_and_latest_mount_decides() {
        let mounts = "/dev/a / ext4 rw\nauto /home autofs rw\nfiler:/h /home nfs4 rw\n/dev/b /home/own xfs rw\n\
                      mds:/s /big\\040disk lustre rw\n";
        let judged = |folder| judge(Path::new(folder), mounts);
        assert!(judged("/home/ada").unwrap().contains("is on nfs4"));
        assert!(judged("/big disk/ada").unwrap().contains("is on lustre"));
        assert_eq!([judged("/home/own/ada"), judged("/homely")], [None, None]);
    }
}
