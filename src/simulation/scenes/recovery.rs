use super::*;
use crate::KeyRing;

#[test]
fn a_hold_keeps_checks_and_refreshes_waiting_for_a_slow_witness() {
    let (mut world, [witness]) = World::with([Setup::LEASED]);
    let (alice, bob) = (world.login(witness, ALICE), world.login(witness, BOB));
    let snapshot = world.snapshot();
    world.revoke(witness, Target::Session(alice.access));
    let [tool] = world.join([Setup::LEASELESS]);
    world.spoil_link(witness, Link::Silent, 4000);
    world.restore(&snapshot);

    assert_eq!(world.refresh(tool, alice), UNAVAILABLE);
    assert_eq!(world.verify(tool, alice.access), UNAVAILABLE);
    world.settle();
    assert_eq!((world.refresh(tool, alice), world.refresh(tool, bob)), (REVOKED, Ok(())));
}

#[test]
fn no_lease_is_given_during_a_hold() {
    let (mut world, [witness]) = World::with([Setup::LEASED]);
    let snapshot = world.snapshot();
    world.spoil_link(witness, Link::Silent, 60_000);
    world.restore(&snapshot);
    let fresh = world.start(Setup::LEASED);

    let held = world.run_until(|world| world.ready().contains(&fresh));
    assert!((5000..5200).contains(&held), "{held}");
    world.on_server(|server, _| server.changed = true);
    world.run(300);
    assert!(!world.is_leased(fresh));
}

#[test]
fn a_harmless_term_holds_for_about_a_lease_and_logs_nobody_out() {
    let (mut world, [a, b]) = World::with([Setup::LEASED, Setup::forgetful()]);
    let alice = world.login(a, ALICE);
    (0..10).for_each(|_| world.revoke(a, Target::Subject(BOB)));
    world.on_server(|server, _| server.changed = true);

    assert!(world.settle() < 1500);
    assert_eq!((world.verify(b, alice.access), world.refresh(b, alice)), (Ok(()), Ok(())));
}

#[test]
fn repeated_restarts_from_one_snapshot_revive_nothing_and_log_nobody_out() {
    let (mut world, [a]) = World::with([Setup::LEASED]);
    let (alice, bob, snapshot) = (world.login(a, ALICE), world.login(a, BOB), world.snapshot());
    world.revoke(a, Target::Subject(ALICE));
    let again = world.login(a, ALICE);
    for uptime in [2000, 10, 20, 30, 300, 2000] {
        world.restore(&snapshot);
        world.run(uptime);
    }
    // Now only an instance that has never seen the first event can repair it.
    let [b] = world.join([Setup::LEASED]);
    world.kill(a);
    world.restore(&snapshot);
    world.settle();

    let verdicts = [alice, again, bob].map(|pair| world.verify(b, pair.access));
    assert_eq!(verdicts, [REVOKED, Ok(()), Ok(())]);
}

#[test]
fn a_loss_that_outruns_the_tail_logs_everyone_out_once() {
    let (mut world, [a]) = World::with([Setup::forgetful()]);
    let (alice, snapshot) = (world.login(a, ALICE), world.snapshot());
    world.revoke(a, Target::Subject(ALICE));
    (0..10).for_each(|_| world.revoke(a, Target::Subject(BOB)));
    world.restore(&snapshot);
    world.settle();
    let [tool] = world.join([Setup::LEASELESS]);
    assert_eq!(world.verify(tool, alice.access), REVOKED);

    let again = world.login(a, ALICE);
    world.on_server(|server, _| server.changed = true);
    world.settle();
    assert_eq!(world.verify(tool, again.access), Ok(()));
}

#[test]
fn a_backup_that_is_restored_after_a_flush_counts_as_a_wipe() {
    let (mut world, [a]) = World::with([Setup::LEASED]);
    let (alice, backup) = (world.login(a, ALICE), world.snapshot());
    world.revoke(a, Target::Subject(ALICE));
    world.on_server(Server::flush);
    world.settle();
    world.restore(&backup);

    let [fresh] = world.join([Setup::LEASED]);
    assert_eq!(world.verify(fresh, alice.access), Err(Reason::OlderThanStore));
}

#[test]
fn a_revoked_key_outlasts_a_flush_that_follows_its_repair() {
    let mut world = World::new(0);
    let [old, new] = ["old", "new"].map(|id| KeyRing::generate(id).unwrap());
    world.keys = format!("{old},{new}").parse().unwrap();
    let [a] = world.join([Setup::LEASED]);
    world.finish(world.spawn(a, async |client| client.authority.revoke_key("old").await)).unwrap();

    world.script(a, |_| Some(Fate::slow_reply(100)));
    for _ in 0..3 {
        world.on_server(Server::flush);
        let is_repaired = |server: &mut Server, _: &mut _| {
            server.store.peek().is_some_and(|header| !header.revoked_keys.is_empty())
        };
        world.run_until(|world| world.on_server(is_repaired));
    }
}

#[test]
fn what_a_deposed_primary_confirmed_is_carried_to_the_new_one() {
    let (mut world, [a, b]) = World::with([Setup::LEASED; 2]);
    let [alice, bob, carol] = [ALICE, BOB, 20].map(|subject| world.login(a, subject));
    promote_replica_for(&mut world, b);
    let on_new_primary = world.login(b, ALICE);
    world.revoke(a, Target::Subject(ALICE));
    world.revoke(b, Target::Subject(BOB));

    world.stage().routes[a].server = 1;
    world.run(2000);
    for node in [a, b] {
        let verdicts =
            [alice, on_new_primary, bob, carol].map(|pair| world.verify(node, pair.access));
        assert_eq!(verdicts, [REVOKED, REVOKED, REVOKED, Ok(())]);
        let again = world.login(node, ALICE);
        assert_eq!(world.verify(node, again.access), Ok(()));
    }
}

#[test]
fn a_cutoff_reaches_logins_from_a_later_term_of_the_deposed_primary() {
    let (mut world, [a, b]) = World::with([Setup::LEASED; 2]);
    promote_replica_for(&mut world, b);
    let carol = 20;
    world.revoke(b, Target::Subject(carol));
    world.on_server(|deposed, _| deposed.changed = true);
    world.settle();
    let [alice, bob, carol] = [ALICE, BOB, carol].map(|subject| world.login(a, subject));
    world.revoke(b, Target::Subject(ALICE));

    world.stage().routes[a].server = 1;
    world.run(6000);
    for node in [a, b] {
        let verdicts = [alice, bob, carol].map(|pair| world.verify(node, pair.access));
        assert_eq!(verdicts, [REVOKED, Ok(()), Ok(())]);
        let again = world.login(node, ALICE);
        assert_eq!(world.verify(node, again.access), Ok(()));
    }
}

/// The other nodes stay with the old primary.
fn promote_replica_for(world: &mut World, node: NodeId) {
    let replica = world.snapshot();
    {
        let stage = &mut *world.stage();
        stage.servers[1].restore(&mut stage.history, &replica);
        stage.routes[node].server = 1;
    }
    world.run(6000);
}
