//! Reads `sinfo`.

use std::time::Duration;

use gridcoop_model::{Bytes, Cores, Footprint};

use crate::{Error, Survey};

/// An empty width means all of the field, and what follows it is printed after.
pub(super) const FORMAT: &str = "--Format=Partition:|,Available:|,Time:|,StateLong:|,CPUsState:|,Memory:|,AllocMem:|,Gres:|,GresUsed:|,Features:|,NodeList:|";

/// A state may end in marks; of those, only these say that the node takes no jobs.
const UNUSABLE_MARKS: [char; 3] = ['*', '$', '@'];

pub(super) fn read(listing: &str, partition: Option<&str>) -> Result<Survey, Error> {
    let (mut survey, mut idle, mut any_up) = (Survey::default(), Footprint::default(), false);
    for line in listing.lines() {
        let fields: Vec<&str> = line.split('|').map(str::trim).collect();
        let [name, available, time, state, cpus, memory, used_memory, gres, used_gres, features, ..] = fields[..]
        else {
            continue;
        };
        if partition.map_or(!name.ends_with('*'), |wanted| wanted != name.trim_end_matches('*')) {
            continue;
        }
        let unreadable = || Error(format!("cannot read this line of sinfo's: {line}"));
        let cpus: Vec<u32> = cpus.split('/').map(str::parse).collect::<Result<_, _>>().map_err(|_| unreadable())?;
        let [allocated, free, _, total] = cpus[..] else { return Err(unreadable()) };
        let mib = |text: &str| text.parse().map(|mib: u64| Bytes(mib * Bytes::MIB)).map_err(|_| unreadable());
        let size = Footprint { cores: Cores(total), memory: mib(memory)?, gpus: gpus(gres) };
        survey.add_node(size);
        survey.features.extend(features.split(',').filter(|name| !matches!(*name, "" | "(null)")).map(String::from));
        survey.max_time = limit(time);
        if available != "up" {
            survey.closed = Some(format!("Slurm's partition is {available}"));
        }
        any_up |= allocated + free > 0;
        if ["idle", "mixed", "allocated", "completing"].iter().any(|up| state.starts_with(up))
            && !state.contains(UNUSABLE_MARKS)
        {
            let used = Footprint { cores: Cores(total - free), memory: mib(used_memory)?, gpus: gpus(used_gres) };
            idle = idle.plus(size.minus(used));
        }
    }
    if survey.nodes.is_empty() {
        return Err(Error(match partition {
            Some(name) => format!("Slurm has no partition {name:?} with nodes; \"sinfo\" lists those that it has"),
            None => "Slurm has no default partition with nodes; set \"partition\"".into(),
        }));
    }
    let closed = survey.closed.or_else(|| (!any_up).then(|| "every node of the partition is down".into()));
    Ok(Survey { idle: Some(idle), closed, ..survey })
}

/// From a list such as `gpu:a100:4(S:0,1),gpu:2,mps:100`.
fn gpus(gres: &str) -> u32 {
    let count = |item: &str| item.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next()?.parse::<u32>().ok();
    gres.replace("(null)", "any").split(',').filter_map(count).sum()
}

/// `[days-]hours:minutes:seconds` or `minutes:seconds`. Anything else, such as `infinite`, is no limit.
fn limit(text: &str) -> Option<Duration> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let seconds = clock.split(':').try_fold(0, |sum, part| Some(sum * 60 + part.parse::<u64>().ok()?))?;
    Some(Duration::from_secs(days.parse::<u64>().ok()? * 86_400 + seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "\
batch*|up|2-00:00:00|mixed|3/5/0/8|1000|400|gpu:a:2(S:0,1),gpu:2|gpu:a:1(IDX:0),gpu:(null):1(IDX:2)|ib,Rome|n1|
batch*|up|2-00:00:00|idle*|0/8/0/8|1000|0|(null)|gpu:0|(null)|n2|
short|down|10:00|idle|0/8/0/8|1000|0|(null)|gpu:0|(null)|n3|
";

    #[test]
    fn a_silent_node_counts_as_hardware_but_not_as_idle() {
        let survey = read(LISTING, None).unwrap();
        assert_eq!(survey.nodes.iter().map(|kind| (kind.count, kind.size.gpus)).collect::<Vec<_>>(), [(1, 4), (1, 0)]);
        assert_eq!(survey.idle, Some(Footprint { cores: Cores(5), memory: Bytes(600 * Bytes::MIB), gpus: 2 }));
        assert_eq!(Vec::from_iter(survey.features), ["Rome", "ib"]);
        assert_eq!((survey.max_time, survey.closed), (Some(Duration::from_secs(172_800)), None));
    }

    #[test]
    fn a_partition_that_is_down_is_closed_and_an_unknown_one_is_named() {
        let survey = read(LISTING, Some("short")).unwrap();
        assert_eq!((survey.max_time, survey.closed.is_some()), (Some(Duration::from_secs(600)), true));
        assert!(read(LISTING, Some("long")).unwrap_err().0.contains("\"long\""));
    }
}
