//! `sbatch`'s command line. Every option is listed, because any unambiguous start of a name stands for it.

use crate::Refusal;
use crate::script::lines::Directive;
use crate::script::words::{Comments, Setting, Words};

/// `LETTER:NAME`, and then `=` if it needs a value or `?` if it may have one attached.
const OPTIONS: &str = "A:account= acctg-freq= a:array= batch= bb= bbf= b:begin= D:chdir= cluster= cluster-constraint= \
    M:clusters= comment= C:constraint= container= container-id= context= contiguous S:core-spec= cores-per-socket= \
    cpu-freq= cpus-per-gpu= c:cpus-per-task= deadline= delay-boot= d:dependency= m:distribution= e:error= x:exclude= \
    exclusive? export= export-file= extra= B:extra-node-info= get-user-env? gid= gpu-bind= gpu-freq= G:gpus= \
    gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= hint= H:hold ignore-pbs i:input= J:job-name= \
    kill-on-invalid-dep= L:licenses= mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= \
    mincpus= network= nice? k:no-kill? no-requeue F:nodefile= w:nodelist= N:nodes= n:ntasks= ntasks-per-core= \
    ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= oom-kill-step? open-mode= o:output= O:overcommit \
    s:oversubscribe parsable p:partition= power= prefer= priority= profile= propagate? q:qos= Q:quiet reboot requeue \
    reservation= resv-ports? segment= signal= sockets-per-node= spread-job stepmgr switches= tasks-per-node= \
    test-only thread-spec= threads-per-core= t:time= time-min= tmp= tres-bind= tres-per-task= uid= use-min-nodes \
    v:verbose W:wait wait-all-nodes= wckey= workdir= wrap=";

#[derive(Clone, Copy)]
struct Known {
    letter: Option<char>,
    name: &'static str,
    needs_value: bool,
    takes_value: bool,
}

fn known() -> impl Iterator<Item = Known> {
    OPTIONS.split(' ').map(|entry| {
        let (letter, entry) = entry.split_once(':').unwrap_or(("", entry));
        let name = entry.trim_end_matches(['=', '?']);
        Known { letter: letter.chars().next(), name, needs_value: entry.ends_with('='), takes_value: name != entry }
    })
}

/// Each option under its full name, in order.
pub(super) fn settings(directives: &[Directive]) -> Result<Vec<Setting>, Refusal> {
    let (mut words, mut settings) = (Words::of(directives, Comments::Anywhere)?, Vec::new());
    while let Some((written, attached)) = words.option()? {
        let options = match written.name.strip_prefix("--") {
            Some(start) => vec![(long(&written, start)?, attached)],
            None => short(&written)?,
        };
        for (option, attached) in options {
            let mut setting = Setting { line: written.line, name: format!("--{}", option.name), value: String::new() };
            if attached.is_some() && !option.takes_value {
                return Err(setting.refuse("it takes no value"));
            }
            if option.needs_value || attached.is_some() {
                setting.value = words.value(&setting, attached)?;
            }
            settings.push(setting);
        }
    }
    Ok(settings)
}

fn long(written: &Setting, start: &str) -> Result<Known, Refusal> {
    let matches: Vec<Known> = known().filter(|option| option.name.starts_with(start)).collect();
    match (matches.iter().find(|option| option.name == start), matches.as_slice()) {
        (Some(option), _) | (None, [option]) => Ok(*option),
        (None, []) => Err(unknown(written)),
        (None, [one, other, ..]) => {
            Err(written.refuse(format!("it could be --{} or --{}; write it in full", one.name, other.name)))
        }
    }
}

/// `-Hn4` is `-H -n 4`.
fn short(written: &Setting) -> Result<Vec<(Known, Option<String>)>, Refusal> {
    let (mut options, mut letters) = (Vec::new(), written.name[1..].chars());
    while let Some(letter) = letters.next() {
        let option = known().find(|option| option.letter == Some(letter)).ok_or_else(|| unknown(written))?;
        let rest: String = if option.takes_value { letters.by_ref().collect() } else { String::new() };
        options.push((option, Some(rest).filter(|rest| !rest.is_empty())));
    }
    Ok(options)
}

fn unknown(written: &Setting) -> Refusal {
    written.refuse("sbatch has no such option; check its spelling, or remove it if it is one site's own")
}
