//! Random sweeps, against plain nested loops.

use fastrand::Rng;

use super::*;

const DEPTH: usize = 3;

/// Sibling sweeps of the argument at `depth`, and the arguments of their members.
fn random_sweeps(rng: &mut Rng, depth: usize, around: &[String]) -> (String, Vec<Vec<String>>) {
    let (mut text, mut rows) = (String::new(), Vec::new());
    for _ in 0..rng.usize(usize::from(depth == 0)..=if depth == DEPTH { 0 } else { 2 }) {
        let (function, list) = random_function(rng);
        let (nested, inner) = random_sweeps(rng, depth + 1, around);
        text += &sweep(&format!("//Argument[{}]", depth + 1), &function, &nested);
        for value in list {
            rows.extend(inner.iter().cloned().map(|mut row| {
                row[depth].clone_from(&value);
                row
            }));
        }
    }
    (text, if rows.is_empty() { vec![around.into()] } else { rows })
}

fn random_function(rng: &mut Rng) -> (String, Vec<String>) {
    if rng.bool() {
        let list = rng.choose_multiple(["", "é", "a b", "..", "{task}", "7"], 2);
        return (values(&list), list.into_iter().map(Into::into).collect());
    }
    let (start, step, steps) = (rng.i32(-9..9), *rng.choice(&[-3, -1, 1, 2]).unwrap(), rng.i32(1..6));
    let all: Vec<i32> = (0..steps).map(|at| start + at * step).collect();
    let skipped: Vec<i32> = rng.choose_multiple(all.iter().copied(), all.len() / 2);
    let exceptions: String = skipped.iter().map(|number| format!("<Exception>{number}</Exception>")).collect();
    let end = all[all.len() - 1] + step / 2;
    let kept = all.iter().filter(|number| !skipped.contains(number)).map(i32::to_string).collect();
    (format!("<LoopInteger start='{start}' end='{end}' step='{step}'>{exceptions}</LoopInteger>"), kept)
}

#[test]
fn a_random_sweep_has_the_members_of_nested_loops_also_once_it_is_written() {
    let mut rng = Rng::with_seed(149);
    for _ in 0..60 {
        let (sweeps, expected) = random_sweeps(&mut rng, 0, &vec!["old".into(); DEPTH]);
        let spec = draft(&swept(&job(&"<Argument>old</Argument>".repeat(DEPTH), ""), &sweeps)).spec;
        for spec in [&spec, &draft(&crate::write_jsdl(&spec, &[]).unwrap().0).spec] {
            assert_eq!(members(spec).into_iter().map(|it| it.arguments).collect::<Vec<_>>(), expected, "{sweeps}");
        }
    }
}
