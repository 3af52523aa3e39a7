//! The client's commands, as a researcher types them.

mod accounts;
mod checking;
mod files;
mod folders;
mod jobs;
mod logs;
mod refusals;
mod restarts;

use std::fs::File;
use std::ops::Deref;
use std::process::Child;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::harness::{Coop, User, assert_has, eventually, eventually_some, hold_until, local_bes};

const USERS: usize = 64;

/// A new user of `south`, in a co-operative that the tests share while they overlap. Its only BES is `north`'s `hill`.
struct Researcher {
    coop: Arc<Coop>,
    name: String,
    user: User,
}

impl Deref for Researcher {
    type Target = User;

    fn deref(&self) -> &User {
        &self.user
    }
}

fn researcher() -> Researcher {
    static SHARED: Mutex<Weak<Coop>> = Mutex::new(Weak::new());
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    let coop = shared.upgrade().unwrap_or_else(|| {
        let users: Vec<String> = (0..USERS).map(|number| format!("user{number}")).collect();
        let coop = Coop::up(&format!("{}users = {users:?}\n", local_bes("hill", "north", 64)));
        coop.stdout(&["institution", "add", "south"]);
        Arc::new(coop)
    });
    *shared = Arc::downgrade(&coop);
    drop(shared);
    let name = format!("user{}", NEXT.fetch_add(1, Ordering::Relaxed));
    Researcher { user: coop.add_user(&name, "south"), name, coop }
}

/// A job file whose parts start on lines 3 and 4.
fn jsdl(program: &str, rest: &str) -> String {
    format!(
        "<JobDefinition xmlns='http://schemas.ggf.org/jsdl/2005/11/jsdl'><JobDescription><Application>\n\
         <POSIXApplication xmlns='http://schemas.ggf.org/jsdl/2005/11/jsdl-posix'>\n\
         {program}</POSIXApplication></Application>\n\
         {rest}\n\
         </JobDescription></JobDefinition>\n"
    )
}

fn shell(script: &str) -> String {
    format!("<Executable>/bin/sh</Executable><Argument>-c</Argument><Argument>{script}</Argument>")
}

fn staging(name: &str, end: &str, uri: &str) -> String {
    format!("<DataStaging><FileName>{name}</FileName><{end}><URI>{uri}</URI></{end}></DataStaging>")
}

/// A command that runs while the test goes on, writing to `NAME.out` and `NAME.err`.
struct Background<'a> {
    user: &'a User,
    name: &'a str,
    child: Child,
}

impl<'a> Background<'a> {
    fn start(user: &'a User, name: &'a str, arguments: &[&str]) -> Self {
        let [out, err] = ["out", "err"].map(|end| File::create(user.cwd.join(format!("{name}.{end}"))).unwrap());
        Self { user, name, child: user.command(arguments).stdout(out).stderr(err).spawn().unwrap() }
    }

    fn stdout(&self) -> String {
        self.user.read(&format!("{}.out", self.name))
    }

    fn stderr(&self) -> String {
        self.user.read(&format!("{}.err", self.name))
    }

    #[track_caller]
    fn await_stdout(&self, text: &str) {
        eventually(&format!("{} has printed {text:?}", self.name), || self.stdout() == text);
    }

    #[track_caller]
    fn exits_with(&mut self, code: i32) {
        let status = eventually_some("the command ends", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(code), "{}", self.stderr());
    }
}

impl Drop for Background<'_> {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}
