//! Projects: who may change and charge them, and what they have left.

use super::*;

async fn check(plane: &Plane, project: &str, user: &str, institution: &str) -> Result<Option<i64>, Status> {
    let request =
        v1::CheckProjectRequest { project: project.into(), user: user.into(), institution: institution.into() };
    Ok(LedgerClient::new(plane.as_gridqueue("ledger")).check_project(request).await?.into_inner().amount_micros)
}

#[tokio::test]
async fn staff_set_a_projects_terms_and_its_pi_chooses_who_may_charge_it() {
    let plane = Plane::up().await;
    let coop = &plane.coop;
    let [pi, member, far] =
        [("pi", "north"), ("member", "north"), ("far", "south")].map(|(name, of)| coop.add_user(name, of));
    let add = "project add cells --institution north --pi pi --grant R01-7 --budget 500.00";
    assert_has(&run(&pi, add).fails(1), "only the co-operative's staff");
    assert_has(&run(coop, &format!("{add} --member far")).fails(1), "north has no user far");
    assert_has(&run(coop, &add.replace("500.00", "1,500")).fails(2), "is not an amount");
    assert_has(&run(coop, &add.replace("500.00", "-5")).fails(2), "cannot be negative");
    run(coop, add).ok();
    assert_has(&run(coop, add).fails(1), "already a project cells");

    assert_eq!(check(&plane, "cells", "pi", "north").await.unwrap(), Some(500_000_000));
    refused(check(&plane, "cells", "member", "north").await, Code::PermissionDenied);
    refused(check(&plane, "cells", "pi", "south").await, Code::PermissionDenied);
    refused(check(&plane, "other", "pi", "north").await, Code::NotFound);
    assert_eq!(data(&member, "project list"), json!([]));

    run(&pi, "project member add cells member").ok();
    assert_eq!(check(&plane, "cells", "member", "north").await.unwrap(), Some(500_000_000));
    let expected = json!({
        "name": "cells", "institution": "north", "pi": "pi", "members": ["member"], "grant": "R01-7",
        "budget_micros": 500_000_000, "spent_micros": 0, "left_micros": 500_000_000,
    });
    assert_eq!(data(&member, "project list"), json!([expected]));
    assert_has(&run(&far, "project show cells").fails(1), "you have no project cells");
    assert_has(&run(&pi, "project set cells --budget 9000").fails(1), "only staff");
    assert_has(&run(&member, "project member remove cells member").fails(1), "its PI (pi)");
    assert_has(&run(&pi, "project member remove cells membr").fails(1), "membr is no member");
    run(&pi, "project member remove cells member").ok();
    refused(check(&plane, "cells", "member", "north").await, Code::PermissionDenied);
}

#[tokio::test]
async fn an_allowance_follows_the_budget_and_adjustments_and_spending_follows_the_books() {
    let plane = Plane::up().await;
    let (coop, lake, pi) = (&plane.coop, plane.site("lake").await, plane.coop.add_user("pi", "north"));
    let watch = LedgerClient::new(plane.as_gridqueue("ledger")).watch_allowances(v1::WatchAllowancesRequest {}).await;
    let (mut stream, mut version) = (watch.unwrap().into_inner(), 0);
    assert_eq!(next(&mut stream).await.unwrap().unwrap().allowances, []);
    let mut after = async |command: &str| {
        run(coop, command).ok();
        loop {
            let allowances = next(&mut stream).await.unwrap().unwrap().allowances;
            if let Some(newer) = allowances.iter().find(|allowance| allowance.version > version) {
                version = newer.version;
                return newer.amount_micros;
            }
        }
    };
    assert_eq!(after("project add cells --institution north --pi pi").await, None);
    assert_eq!(after("project set cells --budget 10").await, Some(10_000_000));
    let refund = "ledger adjust --payer north --provider south --amount -1.25 --project cells --reason outage";
    assert_eq!(after(refund).await, Some(11_250_000));

    let charged = Assignment { project: Some("cells".parse().unwrap()), ..assignment("member", "lake") };
    let both = [charged, assignment("member", "lake")].map(|it| evidence(&plane, &lake, &it, 10, Ruling::Accepted));
    post(&plane, &both).await;
    let project = data(&pi, "project show cells");
    assert_eq!([&project["spent_micros"], &project["left_micros"]], [2_590_000, 7_410_000]);
    assert_eq!(pick(&data(&pi, "ledger usage"), "user project"), json!([["member", "cells"]]));
    assert_eq!(after("project set cells --no-budget").await, None);
}
