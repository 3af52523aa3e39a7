mod corpus;
mod polling;
mod submitting;
mod surveying;

use crate::commands::Reply;

const TAG: &str = "coop-00000000-0000-0000-0000-000000000001";

fn reply(code: i32, stdout: &str, stderr: &str) -> Reply {
    Reply { code: Some(code), stdout: stdout.into(), stderr: stderr.into() }
}
