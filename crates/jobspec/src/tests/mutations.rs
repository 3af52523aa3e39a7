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
];

/// Damage that mostly breaks the XML.
fn mutate_bytes(rng: &mut Rng) -> Vec<u8> {
    let mut file = RENDER.as_bytes().to_vec();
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
fn mutate_values(rng: &mut Rng) -> Vec<u8> {
    let mut file = RENDER.to_owned();
    for _ in 0..rng.usize(1..4) {
        let ends: Vec<usize> = file.match_indices("</").map(|(at, _)| at).collect();
        let end = rng.choice(ends).unwrap();
        let start = file[..end].rfind('>').unwrap() + 1;
        file.replace_range(start..end, rng.choice(VALUES).unwrap());
    }
    let swaps =
        [("IndividualCPU", "TotalCPU"), ("IndividualPhysicalMemory", "TotalCPUCount"), ("Exact", "UpperBoundedRange")];
    swaps.iter().filter(|_| rng.bool()).fold(file, |file, (from, to)| file.replace(from, to)).into()
}

#[test]
fn a_mutated_file_gives_a_valid_job_or_a_line_that_it_has() {
    let mut rng = Rng::with_seed(56);
    let (mut jobs, mut refusals) = (0, 0);
    for round in 0..2000 {
        let file = if round % 2 == 0 { mutate_bytes(&mut rng) } else { mutate_values(&mut rng) };
        let lines = 1..=file.split(|byte| b"\r\n".contains(byte)).count() as u32;
        match read(&file) {
            Ok(draft) => {
                assert_eq!(draft.spec.validate(), Ok(()), "round {round}");
                jobs += 1;
            }
            Err(refusal) => {
                assert!(
                    refusal.line.map_or(!file.starts_with(b"<"), |line| lines.contains(&line)),
                    "round {round}: {refusal}"
                );
                refusals += 1;
            }
        }
    }
    assert!(jobs > 200 && refusals > 200, "{jobs} jobs and {refusals} refusals");
}
