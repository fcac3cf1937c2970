//! Throughput over real sockets: the server has one thread, and `wrk` or `h2load` the other core.

use std::{fs, net::SocketAddr, process::Command};

use http::HeaderValue;

use crate::{
    calls::tamper,
    peers::Jwts,
    report::Report,
    servers,
    stats::{percentile, time},
    world::{Roles, World, issue},
};

#[derive(Clone, Copy)]
enum Protocol {
    Http1,
    Grpc,
}

#[derive(Clone, Copy)]
struct Load<'a> {
    protocol: Protocol,
    address: SocketAddr,
    token: Option<&'a HeaderValue>,
    refused: bool,
}

struct Run {
    rate: f64,
    p50: f64,
    p99: f64,
}

pub async fn run(report: &mut Report) {
    if !report.wants(&["http"]) {
        return;
    }
    let world = World::usual().await;
    let authority = world.instance().await;
    let small = issue(&authority, 1, &Roles::two()).await.remove(0);
    let large = issue(&authority, 1, &Roles::of_size(4096)).await.remove(0);
    let forged = tamper(&small);

    for (name, protocol, [open, protected]) in [
        ("axum", Protocol::Http1, servers::axum(&authority).await),
        ("hyper", Protocol::Http1, servers::hyper(&authority).await),
        ("tonic", Protocol::Grpc, servers::tonic(&authority).await),
    ] {
        let load = |address, token| Load { protocol, address, token, refused: false };
        report.figure(
            format!("{name}, protected"),
            compare(5, load(open, None), load(protected, Some(&small))).await,
        );
        // Here the open route gets the header too, so that its 5 KB are not counted against the check.
        let measured = compare(3, load(open, Some(&large)), load(protected, Some(&large))).await;
        report.figure(format!("{name}, claims of 4096 bytes"), measured);
        let flood = Load { refused: true, ..load(protected, Some(&forged)) };
        report.figure(format!("{name}, forged tokens"), compare(3, load(open, None), flood).await);
        if name == "axum" {
            let (jwts, roles) = (Jwts::hs256(), Roles::two());
            let (address, token) =
                (servers::axum_with_jwts(jwts).await, jwts.issue(1, &roles).await);
            report.figure(
                "axum, a `jsonwebtoken` middleware",
                compare(3, load(open, None), load(address, token.first())).await,
            );
        }
    }
}

async fn compare(rounds: usize, open: Load<'_>, other: Load<'_>) -> String {
    let (mut ratios, mut runs) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        let (open, other) = (open.run().await, other.run().await);
        ratios.push(other.rate / open.rate);
        runs.push(other);
    }
    runs.sort_by(|a, b| a.rate.total_cmp(&b.rate));
    let (Run { rate, p50, p99 }, ratio) = (&runs[rounds / 2], percentile(&mut ratios, 50));
    format!(
        "{ratio:.2} of an open route; {rate:.0} a second; p50 {}, p99 {}",
        time(*p50),
        time(*p99)
    )
}

impl Load<'_> {
    async fn run(self) -> Run {
        match self.protocol {
            Protocol::Http1 => self.wrk().await,
            Protocol::Grpc => self.h2load().await,
        }
    }

    async fn wrk(self) -> Run {
        let url = format!("http://{}/", self.address);
        let output = self.output("wrk", &["-t1", "-c64", "-d1s", "--latency", &url]).await;
        assert_eq!(output.contains("Non-2xx"), self.refused, "{output}");
        let latency = |label| {
            let text = word_after(&output, label);
            let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap());
            number.parse::<f64>().unwrap()
                * [("us", 1e3), ("ms", 1e6), ("s", 1e9)]
                    .iter()
                    .find(|known| known.0 == unit)
                    .unwrap()
                    .1
        };
        Run {
            rate: word_after(&output, "Requests/sec:").parse().unwrap(),
            p50: latency(" 50%"),
            p99: latency(" 99%"),
        }
    }

    async fn h2load(self) -> Run {
        let dir = tempfile::tempdir().unwrap();
        let [message, log] =
            ["message", "log"].map(|name| dir.path().join(name).display().to_string());
        fs::write(&message, [0; 5]).unwrap();
        let url = format!("http://{}{}", self.address, servers::METHOD);
        let grpc = ["-H", "content-type: application/grpc", "-H", "te: trailers", "-d", &message];
        let output = self
            .output(
                "h2load",
                &[&grpc[..], &["-c4", "-m16", "-n50000", "--log-file", &log, &url]].concat(),
            )
            .await;
        assert!(output.contains("50000 succeeded"), "{output}");
        // Every gRPC answer has status 200, but a refusal has no message.
        assert_eq!(output.contains("(0) data"), self.refused, "{output}");

        let micros = |line: &str| line.split('\t').nth(2).unwrap().parse::<f64>().unwrap() * 1e3;
        let mut times: Vec<f64> = fs::read_to_string(log).unwrap().lines().map(micros).collect();
        let rate =
            output.split(" req/s").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        Run { rate, p50: percentile(&mut times, 50), p99: percentile(&mut times, 99) }
    }

    async fn output(self, program: &str, arguments: &[&str]) -> String {
        let mut command = Command::new(program);
        if let Some(token) = self.token {
            command.args(["-H", &format!("authorization: {}", token.to_str().unwrap())]);
        }
        command.args(arguments);
        let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }
}

fn word_after<'a>(text: &'a str, label: &str) -> &'a str {
    text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next()).expect(label)
}
