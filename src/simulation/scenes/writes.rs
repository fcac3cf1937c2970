use super::*;

#[test]
fn a_write_that_is_rolled_back_before_it_is_confirmed_is_made_again() {
    let (mut world, [a, tool]) = World::with([Setup::LEASED, Setup::LEASELESS]);
    let (alice, snapshot) = (world.login(a, ALICE), world.snapshot());
    world.spoil_link(a, Link::Silent, 500);
    let revoking = world.spawn(tool, async |client| client.revoke(Target::Subject(ALICE)).await);
    world.run(100);
    world.restore(&snapshot);

    assert_eq!(world.finish(revoking), Ok(()));
    world.settle();
    assert_eq!(world.verify(a, alice.access), REVOKED);
}

#[test]
fn a_late_duplicate_of_a_cutoff_spares_the_next_login() {
    for new_term in [false, true] {
        let (mut world, [a]) = World::with([Setup::LEASED]);
        world.script(a, once(Call::Commit, Fate { echo: Some(3000), ..Fate::LOST }));
        world.revoke(a, Target::Subject(ALICE));
        let alice = world.login(a, ALICE);
        world.on_server(|server, _| server.changed = new_term);

        world.run(3000);
        assert_eq!(world.verify(a, alice.access), Ok(()), "new term: {new_term}");
    }
}

#[test]
fn a_redemption_is_not_refused_for_its_own_first_attempt() {
    for (new_term, expected) in [(false, Ok(())), (true, UNAVAILABLE)] {
        let (mut world, [a]) = World::with([Setup::LEASED]);
        let issuing = world.spawn(a, async |client| client.issue_one_time(ALICE).await);
        let token = world.finish(issuing).unwrap();
        world.script(a, once(Call::Commit, Fate::UNANSWERED));
        let redeeming = world.spawn(a, async move |client| client.redeem(token).await);
        world.run(20);
        world.on_server(|server, _| server.changed = new_term);

        assert_eq!(world.finish(redeeming), expected);
    }
}

#[test]
fn a_redemption_that_is_retried_across_a_flush_is_not_a_second_success() {
    let (mut world, [a, b]) = World::with([Setup::LEASED; 2]);
    let issuing = world.spawn(a, async |client| client.issue_one_time(ALICE).await);
    let token = world.finish(issuing).unwrap();
    world.script(b, once(Call::Commit, Fate::LOST));
    let [slow, fast] = [b, a].map(|node| world.spawn(node, async move |c| c.redeem(token).await));
    assert_eq!(world.finish(fast), Ok(()));
    world.on_server(Server::flush);

    assert_eq!(world.finish(slow), Err(Reason::OlderThanStore));
}
