//! The books against a model that shares no arithmetic with them.

use super::*;

const INSTITUTIONS: [&str; 3] = ["north", "south", "east"];

/// What is owed and what each user has been charged, worked out from the rules in the manual.
#[derive(Default)]
struct Model {
    balances: BTreeMap<&'static str, i64>,
    charged: BTreeMap<String, i64>,
    refusals: usize,
}

/// Draws one attempt, and gives all the evidence that will be sent for it.
fn attempt(plane: &Plane, site: &Site, random: &mut fastrand::Rng, model: &mut Model) -> Vec<v1::Evidence> {
    let [payer, provider] = [(); 2].map(|()| random.choice(INSTITUTIONS).unwrap());
    let (halves, multiplier, cores) = (random.choice([4, 2, 1]).unwrap(), random.u64(1..=5), random.u64(1..500));
    let (is_late, is_promised) = (halves == 4 && random.bool(), random.bool());
    let ruling = match random.u8(..4) {
        0 => Ruling::SiteFault,
        1 if halves == 1 => Ruling::Preempted,
        _ => Ruling::Accepted,
    };
    let (limit, ran, seen) = (random.u64(1..9000), random.u64(..9000), random.u64(..9000));

    let user = format!("user{}", random.u8(..4));
    let tenth = |applies: bool| Factor::thousandths(if applies { 100 } else { 0 });
    let mut terms = Assignment {
        provider: provider.parse().unwrap(),
        cores: Cores(cores as u32),
        time_limit_seconds: limit,
        compensation: tenth(halves > 1),
        deadline: (halves == 4).then(|| Deadline {
            start_by: now(),
            late_factor: Factor::ONE,
            penalty: tenth(is_promised),
        }),
        ..assignment(&user, "lake")
    };
    terms.owner.institution = payer.parse().unwrap();
    terms.rate.multiplier = Factor::thousandths(multiplier as u32 * 1000);
    terms.rate.factor = Factor::thousandths(halves as u32 * 500);
    let signed = witnessed(plane, site, &terms, [ran, seen], ruling, is_late);
    let mut sent = vec![signed.clone(); random.usize(1..4)];
    if random.u8(..5) == 0 {
        let inflated = witnessed(plane, site, &terms, [ran + 1, seen], ruling, is_late).usage_record;
        sent.push(v1::Evidence { usage_record: inflated, ..signed });
        model.refusals += 1;
    }

    let most = seen.min(limit + 10);
    if ruling != Ruling::SiteFault && ran > 2 * most + 3600 {
        model.refusals += 1;
        return sent;
    }
    // A core-second at half the base price is 10/3 micro-dollars.
    let price = |seconds: u64, tenths: u64| {
        let thirds = seconds * cores * multiplier * if is_late { 2 } else { halves } * tenths;
        ((2 * thirds + 3) / 6) as i64
    };
    let billed = ran.min(most);
    let (amount, penalty) = match ruling {
        Ruling::SiteFault => (-price(billed, (halves > 1).into()), 0),
        Ruling::Preempted => (price(billed.saturating_sub(600), 10), 0),
        Ruling::Accepted => (price(billed, 10), price(billed, (is_late && is_promised).into())),
    };
    for (account, change) in [(payer, penalty - amount), (provider, amount), ("coop", -penalty)] {
        *model.balances.entry(account).or_default() += change;
    }
    *model.charged.entry(user).or_default() += amount;
    sent
}

#[tokio::test]
async fn the_books_equal_a_models_however_records_are_repeated_and_reordered() {
    let plane = Plane::up().await;
    let (coop, lake, mut model) = (&plane.coop, plane.site("lake").await, Model::default());
    run(coop, "institution add east").ok();
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sent: Vec<_> = (0..100).flat_map(|_| attempt(&plane, &lake, &mut random, &mut model)).collect();
        random.shuffle(&mut sent);
        futures::future::join_all(sent.chunks(random.usize(10..80)).map(|batch| post(&plane, batch))).await;

        let mut found = balances(&plane.admin).await;
        found.retain(|balance| balance != "local 0");
        let owed = model.balances.iter().map(|(account, amount)| format!("{account} {amount}"));
        assert_eq!(found, owed.collect::<Vec<_>>(), "seed {seed}");
        let charged = pick(&data(coop, "ledger usage --by user"), "user amount_micros");
        assert_eq!(charged, json!(Vec::from_iter(&model.charged)), "seed {seed}");
        assert_eq!(data(coop, "ledger refusals").as_array().unwrap().len(), model.refusals, "seed {seed}");
        run(coop, &format!("ledger close p{seed}")).ok();
    }
    for institution in INSTITUTIONS {
        let stated = data(coop, &format!("ledger statement --institution {institution}"));
        let sealed = data(coop, &format!("ledger verify --institution {institution}"));
        assert_eq!([&stated["closing_micros"], &sealed["balance_micros"]], [model.balances[institution]; 2]);
    }
    for period in [2, 0, 3, 1] {
        run(coop, &format!("ledger settle --period p{period} --record")).ok();
    }
    assert_eq!(balances(&plane.admin).await, ["coop 0", "east 0", "local 0", "north 0", "south 0"]);
    assert_eq!(data(coop, "ledger verify")["ok"], true);
}
