use gridcoop_model::{Cores, JobId, Order, Policy};

use super::world::{World, bes, id, job, name, seconds};
use crate::{Waiting, WaitingId};

#[test]
fn queues_are_served_in_rank_order() {
    let jobs = [job(1, 1).queued_in("low"), job(2, 1), job(3, 1).queued_in("high")];
    assert_eq!(World::new(Policy::Balanced, [bes("hill", 2)], jobs).picks(), "3:hill 2:hill");
}

#[test]
fn the_oldest_job_goes_first_whatever_its_shape_and_a_blocked_one_is_skipped() {
    let jobs = [job(6, 1), job(5, 1), job(4, 2), job(3, 6), job(2, 1), job(1, 2)];
    assert_eq!(World::new(Policy::Balanced, [bes("hill", 6)], jobs).picks(), "1:hill 2:hill 4:hill 5:hill");
}

#[test]
fn members_that_came_back_go_before_those_never_dispatched() {
    let back = |index| Waiting { id: WaitingId { job: JobId(1), member: Some(index) }, ..job(1, 1) };
    let world = World::new(Policy::Balanced, [bes("hill", 3)], [job(1, 1).times(5), back(7), back(0)]);
    let members: Vec<_> = world.plan().placements.iter().map(|made| made.id.member).collect();
    assert_eq!(members, [Some(0), Some(7), None]);
}

#[test]
fn ten_million_members_fill_the_room_and_no_more() {
    let jobs = [job(1, 2).times(10_000_000), job(2, 1).times(10_000_000)];
    assert_eq!(World::new(Policy::Balanced, [bes("hill", 5)], jobs).picks(), "1:hill 1:hill 2:hill");
}

#[test]
fn an_entry_can_be_replaced_and_removed() {
    let mut world = World::new(Policy::Balanced, [bes("hill", 9)], [job(1, 1), job(2, 1)]);
    world.backlog.put(job(2, 2).queued_in("high").times(2));
    assert_eq!(world.picks(), "2:hill 2:hill 1:hill");
    world.backlog.remove(id(1));
    world.backlog.remove(id(1));
    assert_eq!(["high", "regular"].map(|queue| world.backlog.has_waiting(&name(queue))), [true, false]);
    world.backlog.put(job(2, 2).queued_in("high").times(0));
    assert!(!world.backlog.has_waiting(&name("high")));
}

#[test]
fn the_limit_asks_for_another_round_and_gives_nothing_away() {
    let jobs = [job(1, 1).queued_in("high").times(5), job(2, 1).times(9)];
    let mut world = World::new(Policy::Balanced, [bes("hill", 6)], jobs);
    world.limit = 2;
    assert_eq!((world.picks(), world.plan().wake_at), ("1:hill 1:hill 2:hill".into(), Some(world.now)));
    world.limit = 5;
    assert_eq!(world.plan().wake_at, Some(world.now + seconds(600)));
}

#[test]
fn room_that_a_higher_job_passes_over_is_kept_from_lower_queues() {
    let jobs = [job(1, 1).queued_in("high").megabits(1000), job(2, 1).times(9)];
    let mut world = World::new(Policy::Balanced, [bes("fast", 1), bes("slow", 3)], jobs).linked("slow", 1);
    world.run("fast", 1, 5, 5);
    assert_eq!(world.picks(), "2:slow 2:slow");
}

#[test]
fn fair_order_serves_the_user_who_holds_the_fewest_cores() {
    let jobs = [job(1, 1).times(99), job(2, 2).by("bo").times(99), job(3, 1).by("cy"), job(4, 1).by("cy")];
    let mut world = World::new(Policy::Balanced, [bes("hill", 8)], jobs).queues(|queue| queue.order = Order::Fair);
    assert_eq!(world.picks().replace(":hill", ""), "1 2 3 1 4 1 1");
    world.run("hill", 3, 9, 9);
    assert_eq!(world.picks().replace(":hill", ""), "2 3 4 1");
}

#[test]
fn a_users_caps_count_one_queue_and_hold_back_nobody_else() {
    let capped = |cap: fn(&mut _)| {
        let jobs = [job(1, 2).times(2), job(2, 2), job(3, 2).by("bo"), job(4, 2).queued_in("low")];
        let mut world = World::new(Policy::Balanced, [bes("hill", 64)], jobs).easy().queues(cap);
        world.run("hill", 1, 9, 9);
        (world.picks(), world.why(2).summary().replace("It waits because this queue allows one user ", ""))
    };
    assert_eq!(capped(|it| it.max_user_jobs = Some(2)), ("1:hill 3:hill 4:hill".into(), "2 jobs at a time.".into()));
    let cores = capped(|it| it.max_user_cores = Some(Cores(6)));
    assert_eq!(cores, ("1:hill 1:hill 3:hill 4:hill".into(), "6 cores at a time.".into()));
}
