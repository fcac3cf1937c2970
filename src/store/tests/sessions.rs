use super::*;

on_every_store!(
    sessions_are_listed_in_order_and_removed,
    a_rotation_tells_a_race_from_reuse,
    logins_drop_expired_sessions,
);

pub(super) fn session(id: impl ToString, now: Millis) -> SessionRecord {
    SessionRecord {
        id: id.to_string().into(),
        generation: 0,
        refreshed_at: now,
        expires_at: now + 60 * MINUTE,
        label: AWKWARD.concat(),
        details: String::new(),
    }
}

async fn sessions_are_listed_in_order_and_removed(Tester { store, caller }: Tester) {
    let sessions = AWKWARD.map(|id| session(id, caller.now));
    for subject in AWKWARD {
        for (count, session) in (1..).zip(&sessions) {
            assert_eq!(store.create_session(subject, session).await, Ok(count));
        }
        let again = SessionRecord { generation: 9, ..sessions[0].clone() };
        assert_eq!(store.create_session(subject, &again).await, Ok(8));
        assert_eq!(store.sessions(subject).await.unwrap(), sessions);

        store.remove_sessions(subject, &[]).await.unwrap();
        store.remove_sessions(subject, &AWKWARD[..6]).await.unwrap();
        assert_eq!(store.sessions(subject).await.unwrap(), sessions[6..]);
    }
    assert_eq!(store.sessions("nobody").await.unwrap(), []);
}

async fn a_rotation_tells_a_race_from_reuse(Tester { store, caller }: Tester) {
    let start = caller.now;
    let rotate = async |operation: &str, generation, after| {
        let rotation = Rotation {
            operation: operation.into(),
            id: "s".into(),
            generation,
            now: start + after,
            grace: 10,
            expires_at: start + after + MINUTE,
            details: operation.into(),
        };
        store.rotate_session("alice", &rotation).await.unwrap()
    };
    assert_eq!(rotate("early", 0, 0).await, Rotated::Missing);
    store.create_session("alice", &session("s", start)).await.unwrap();

    assert_eq!(rotate("first", 0, 100).await, Rotated::Advanced);
    assert_eq!(rotate("a racing tab", 0, 109).await, Rotated::Advanced);
    assert_eq!(rotate("a thief", 0, 110).await, Rotated::Reused);
    assert_eq!(rotate("first", 0, 500).await, Rotated::Advanced);
    assert_eq!(rotate("after a rollback", 5, 600).await, Rotated::Advanced);
    assert_eq!(rotate("a predecessor", 4, 601).await, Rotated::Reused);

    let expected = SessionRecord {
        generation: 6,
        expires_at: start + 600 + MINUTE,
        details: "after a rollback".into(),
        ..session("s", start + 600)
    };
    assert_eq!(store.sessions("alice").await.unwrap(), [expected]);
}

async fn logins_drop_expired_sessions(Tester { store, caller }: Tester) {
    let mut count = 0;
    for hour in 0..300 {
        let session = session(hour, caller.now + hour * 60 * MINUTE);
        count = store.create_session("alice", &session).await.unwrap();
    }
    assert!((1..5).contains(&count), "{count}");
}
