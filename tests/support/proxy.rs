//! A TCP link that a test can silence or slow down.

use std::{net::TcpListener, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{mpsc, watch},
    time::Instant,
};

use super::RedisServer;

/// Forwards a loopback port to another until dropped, on a thread of its own.
///
/// Nothing is lost: as on a real link, what was held back arrives late.
pub struct Proxy {
    port: u16,
    link: watch::Sender<Link>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    silent: bool,
    holds_replies: bool,
    delay: Duration,
}

impl Proxy {
    pub fn start(server: &RedisServer) -> Self {
        Self::to_port(server.port())
    }

    pub fn to_port(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let (link, state) = watch::channel(Link::default());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::spawn(move || runtime.block_on(serve(listener, target, state)));
        Self { port, link }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Forwards nothing in either direction, and closes no socket.
    pub fn silence(&self) {
        self.link.send_modify(|link| link.silent = true);
    }

    pub fn heal(&self) {
        self.link.send_modify(|link| link.silent = false);
    }

    /// Forwards commands, but keeps their replies.
    pub fn hold_replies(&self) {
        self.link.send_modify(|link| link.holds_replies = true);
    }

    pub fn release(&self) {
        self.link.send_modify(|link| link.holds_replies = false);
    }

    /// Delays each direction by `delay`.
    pub fn delay(&self, delay: Duration) {
        self.link.send_modify(|link| link.delay = delay);
    }
}

async fn serve(listener: TcpListener, target: u16, mut link: watch::Receiver<Link>) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    loop {
        let client = tokio::select! {
            Ok((client, _)) = listener.accept() => client,
            _dropped = async { while link.changed().await.is_ok() {} } => return,
        };
        let Ok(server) = TcpStream::connect(("127.0.0.1", target)).await else { continue };
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        let (from_client, to_client) = client.into_split();
        let (from_server, to_server) = server.into_split();
        tokio::spawn(forward(from_client, to_server, link.clone(), false));
        tokio::spawn(forward(from_server, to_client, link.clone(), true));
    }
}

async fn forward(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut link: watch::Receiver<Link>,
    replies: bool,
) {
    let (sender, mut in_flight) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut buffer = vec![0; 16 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let _ = sender.send((Instant::now(), buffer[..length].to_vec()));
        }
    });
    let is_open = |link: &Link| !(link.silent || replies && link.holds_replies);
    loop {
        let chunk = in_flight.recv().await;
        let Ok(delay) = link.wait_for(is_open).await.map(|link| link.delay) else { return };
        let Some((read_at, bytes)) = chunk else { return };
        if !delay.is_zero() {
            tokio::time::sleep_until(read_at + delay).await;
        }
        if to.write_all(&bytes).await.is_err() {
            return;
        }
    }
}
