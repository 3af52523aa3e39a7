//! Shares out the pool, and clears what is then owed in few payments.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gridcoop_model::{Micros, Name};

use crate::entry::{Subject, pool};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub institution: Name,
    pub balance: Micros,
    pub pool_share: Micros,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Payment {
    pub from: Name,
    pub to: Name,
    pub amount: Micros,
}

pub(crate) struct Settlement {
    pub positions: Vec<Position>,
    pub payments: Vec<Payment>,
}

/// `balances` sum to zero. All institutions bear the pool equally, and the first by name the odd micro-dollars.
pub(crate) fn settle(mut balances: BTreeMap<Name, Micros>, mut institutions: BTreeSet<Name>) -> Settlement {
    let shared = balances.remove(&pool()).unwrap_or_default().0;
    institutions.extend(balances.keys().cloned());
    let count = institutions.len() as i64;
    let position = |(place, institution): (i64, Name)| Position {
        balance: balances.get(&institution).copied().unwrap_or_default(),
        pool_share: Micros(shared / count + if place < (shared % count).abs() { shared.signum() } else { 0 }),
        institution,
    };
    let positions: Vec<_> = (0..).zip(institutions).map(position).collect();
    Settlement { payments: payments(&positions), positions }
}

/// The fewest payments is NP-hard. Here each clears at least one institution, and two whenever two match.
fn payments(positions: &[Position]) -> Vec<Payment> {
    let mut owed: Vec<i64> = positions.iter().map(|it| it.balance.0 + it.pool_share.0).collect();
    let mut payments = Vec::new();
    loop {
        let side = |sign: i64| (0..owed.len()).filter(|it| owed[*it].signum() == sign).collect::<Vec<_>>();
        let (debtors, creditors) = (side(-1), side(1));
        let pairs = debtors.iter().flat_map(|from| creditors.iter().map(move |to| (*from, *to)));
        let amount = |from: usize, to: usize| owed[to].min(-owed[from]);
        let best = pairs.min_by_key(|&(from, to)| (owed[from] + owed[to] != 0, Reverse(amount(from, to))));
        let Some((from, to)) = best else { return payments };
        let amount = amount(from, to);
        owed[from] += amount;
        owed[to] -= amount;
        let [from, to] = [from, to].map(|place| positions[place].institution.clone());
        payments.push(Payment { from, to, amount: Micros(amount) });
    }
}

impl Settlement {
    /// The entries that bring every balance to zero. Even a share of nothing gets one, to mark the period as settled.
    pub(crate) fn entries(&self, period: &Name, by: &Name) -> Vec<Subject> {
        let shares = self.positions.iter().map(|it| Subject::PoolShare {
            period: period.clone(),
            institution: it.institution.clone(),
            amount_micros: it.pool_share,
            by: by.clone(),
        });
        let payments = self.payments.iter().map(|it| Subject::Payment {
            period: period.clone(),
            from: it.from.clone(),
            to: it.to.clone(),
            amount_micros: it.amount,
            by: by.clone(),
        });
        shares.chain(payments).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balances(amounts: &[(&str, i64)]) -> BTreeMap<Name, Micros> {
        amounts.iter().map(|(name, amount)| (name.parse().unwrap(), Micros(*amount))).collect()
    }

    #[test]
    fn an_idle_member_bears_its_part_of_the_penalties() {
        let settlement =
            settle(balances(&[("coop", -100), ("a", 100)]), ["b", "c"].map(|it| it.parse().unwrap()).into());
        assert_eq!(settlement.positions.iter().map(|it| it.pool_share.0).collect::<Vec<_>>(), [-34, -33, -33]);
    }

    #[test]
    fn debts_that_match_are_paid_directly() {
        let settlement = settle(balances(&[("a", -7), ("b", -5), ("c", 5), ("d", 4), ("e", 3)]), BTreeSet::new());
        let payments = settlement.payments.iter().map(|it| format!("{} {} {}", it.from, it.to, it.amount.0));
        assert_eq!(payments.collect::<Vec<_>>(), ["b c 5", "a d 4", "a e 3"]);
    }

    #[test]
    fn any_balances_are_cleared_exactly_in_fewer_payments_than_members() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (members, size) = (random.usize(1..12), 10_i64.pow(random.u32(0..12)));
            let mut left: BTreeMap<Name, Micros> =
                (0..members).map(|it| (format!("m{it}").parse().unwrap(), Micros(random.i64(-size..=size)))).collect();
            left.insert(pool(), Micros(-left.values().map(|it| it.0).sum::<i64>()));
            let settlement = settle(left.clone(), BTreeSet::new());
            assert!(settlement.payments.len() < members, "seed {seed}");
            assert!(settlement.payments.iter().all(|it| it.amount.0 > 0), "seed {seed}");
            let shares = || settlement.positions.iter().map(|it| it.pool_share.0);
            assert!(shares().max().unwrap() - shares().min().unwrap() <= 1, "seed {seed}");
            for posting in settlement.entries(&pool(), &pool()).iter().flat_map(Subject::postings) {
                left.get_mut(&posting.account).unwrap().0 += posting.amount_micros.0;
            }
            assert!(left.values().all(|it| it.0 == 0), "seed {seed}: {left:?}");
        }
    }
}
