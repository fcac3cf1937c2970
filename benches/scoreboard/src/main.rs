//! Measures tower-revocation beside its peers. Run it through `benches/run`.

mod calls;
mod parts;
mod peers;
mod report;
mod servers;
mod stats;
mod world;

#[path = "../../../tests/support/mod.rs"]
mod support;

use report::Report;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    if let [child, url] = &chosen[..]
        && child == parts::memory::CHILD
    {
        return parts::memory::fill_an_instance(url).await;
    }

    let mut report = Report::new(chosen);
    parts::checks::run(&mut report).await;
    parts::foreign::run(&mut report).await;
    parts::scaling::run(&mut report).await;
    parts::http::run(&mut report).await;
    parts::operations::run(&mut report).await;
    parts::fleet::run(&mut report).await;
    parts::untuned::run(&mut report).await;
    parts::memory::run(&mut report).await;
    report.finish();
}
