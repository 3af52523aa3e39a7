//! Reads `srun`'s command line.

use std::collections::BTreeMap;
use std::ffi::OsString;

/// Each short option that takes a value, with its long name.
const SHORT: &str = "A:account B:extra-node-info b:begin C:constraint c:cpus-per-task D:chdir d:dependency e:error \
    G:gpus i:input J:job-name L:licenses M:clusters m:distribution N:nodes n:ntasks o:output p:partition q:qos \
    r:relative S:core-spec T:threads t:time W:wait w:nodelist x:exclude";
/// The other long options whose value may be the next word.
const LONG: &str = "comment cores-per-socket cpu-bind cpu_bind cpu-freq cpus-per-gpu export gpu-bind gpus-per-node \
    gpus-per-socket gpus-per-task gres gres-flags hint jobid mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi network \
    ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode reservation signal sockets-per-node \
    tasks-per-node threads-per-core time-min tmp";

/// The options by their long names, and the command.
pub(super) fn read(words: &[OsString]) -> Result<(BTreeMap<String, String>, &[OsString]), String> {
    let short = || SHORT.split(' ').filter_map(|pair| pair.split_once(':'));
    let (mut options, mut rest) = (BTreeMap::new(), words.iter());
    while let Some(word) = rest.as_slice().first().and_then(|word| word.to_str()).filter(|word| word.starts_with('-')) {
        rest.next();
        let mut next =
            || rest.next().map(|it| it.to_string_lossy().into_owned()).ok_or(format!("{word} needs a value"));
        if word == "--" {
            break;
        } else if let Some(long) = word.strip_prefix("--") {
            let takes_value = short().map(|(_, name)| name).chain(LONG.split(' ')).any(|name| name == long);
            match long.split_once('=') {
                Some((name, value)) => options.insert(name.into(), value.into()),
                None => options.insert(long.into(), if takes_value { next()? } else { String::new() }),
            };
            continue;
        }
        for (at, letter) in word.char_indices().skip(1) {
            if let Some((_, name)) = short().find(|(short, _)| short.starts_with(letter)) {
                let value = &word[at + 1..];
                options.insert(name.into(), if value.is_empty() { next()? } else { value.into() });
                break;
            }
            let flag = [('l', "label"), ('V', "version")].into_iter().find(|(short, _)| *short == letter);
            options.extend(flag.map(|(_, name)| (name.into(), String::new())));
        }
    }
    Ok((options, rest.as_slice()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_end_where_the_command_begins() {
        let words: Vec<OsString> =
            "-ln2 -c 3 --mem 1G --exclusive --mpi=none a -n 9".split(' ').map(Into::into).collect();
        let (options, command) = read(&words).unwrap();
        let options: Vec<_> = options.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(options.join(" "), "cpus-per-task=3 exclusive= label= mem=1G mpi=none ntasks=2");
        assert_eq!(command, ["a", "-n", "9"]);
        assert_eq!(read(&["-n".into()]), Err("-n needs a value".into()));
    }
}
