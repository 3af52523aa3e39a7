use fastrand::Rng;

use super::*;

const VALUES: &[&str] = &[
    "",
    " ",
    "0",
    "1",
    "3",
    "0.5",
    "-1",
    "1e19",
    "4294967295",
    "INF",
    "NaN",
    "..",
    "/",
    "a/../b",
    "é",
    "\n",
    "&#0;",
    "file:%",
    "1e-300",
    "//*",
    "(//URI)[1]",
    "//*/@name",
    "substring(//FileName, 2, 1e30)",
    "ftp://a:b@c/d",
    "&#xF0000;0&#xF0001;",
];

/// Damage that mostly breaks the XML.
fn mutate_bytes(rng: &mut Rng, seed: &str) -> Vec<u8> {
    let mut file = seed.as_bytes().to_vec();
    let at = rng.usize(..file.len());
    match rng.u8(..4) {
        0 => file[at] = rng.u8(..),
        1 => file.truncate(at),
        2 => file.insert(at, *rng.choice(b"<>&\"'/!?:\r").unwrap()),
        _ => drop(file.drain(at..file.len().min(at + rng.usize(..40)))),
    }
    file
}

/// Changes that mostly keep it well formed, and so reach the JSDL reader.
fn mutate_values(rng: &mut Rng, seed: &str) -> Vec<u8> {
    let mut file = seed.to_owned();
    for _ in 0..rng.usize(1..4) {
        let ends: Vec<usize> = file.match_indices("</").chain(file.match_indices("\" ")).map(|(at, _)| at).collect();
        let Some(end) = rng.choice(ends) else { break };
        let start = file[..end].rfind(['>', '"']).map_or(0, |at| at + 1);
        file.replace_range(start..end, rng.choice(VALUES).unwrap());
    }
    let swaps =
        [("IndividualCPU", "TotalCPU"), ("IndividualPhysicalMemory", "TotalCPUCount"), ("Exact", "UpperBoundedRange")];
    swaps.iter().filter(|_| rng.bool()).fold(file, |file, (from, to)| file.replace(from, to)).into()
}

/// How many of the mutated files were jobs, and how many were refused.
fn fuzz(mut rng: Rng, seeds: &[&str], rounds: u32) -> (u32, u32) {
    let mut jobs = 0;
    for round in 0..rounds {
        let seed = rng.choice(seeds).unwrap();
        let file = if round % 2 == 0 { mutate_bytes(&mut rng, seed) } else { mutate_values(&mut rng, seed) };
        let lines = 1..=file.split(|byte| b"\r\n".contains(byte)).count() as u32;
        match read(&file) {
            Ok(Draft { spec, sources, .. }) => {
                assert_eq!(spec.validate(), Ok(()), "round {round}");
                if let Some(array) = &spec.array {
                    assert!(spec.member(array.count()).is_ok(), "round {round}");
                }
                assert!(crate::write_jsdl(&spec, &sources).is_ok() || spec.workflow.is_some(), "round {round}");
                jobs += 1;
            }
            Err(refusal) => assert!(
                refusal.line.map_or(!file.starts_with(b"<"), |line| lines.contains(&line)),
                "round {round}: {refusal}"
            ),
        }
    }
    (jobs, rounds - jobs)
}

#[test]
fn a_mutated_file_gives_a_valid_job_or_a_line_that_it_has() {
    let (jobs, refusals) = fuzz(Rng::with_seed(56), &[RENDER, GRID], 2000);
    assert!(jobs > 200 && refusals > 200, "{jobs} jobs and {refusals} refusals");
}

#[test]
#[ignore = "takes minutes"]
fn nor_does_a_long_run_over_public_files_find_a_fault() {
    let public = corpus::files().unwrap_or_default();
    let texts = public.iter().filter_map(|(_, bytes)| str::from_utf8(bytes).ok()).filter(|text| text.len() < 8000);
    let seeds: Vec<&str> = texts.chain([GRID; 30]).collect();
    assert!(fuzz(Rng::with_seed(57), &seeds, 100_000).0 > 0);
}
