//! The tables on the terminal, the scoreboard file and its chart.

use std::{fmt::Write, fs};

use serde::Serialize;

use crate::stats::time;

pub struct Report {
    chosen: Vec<String>,
    scores: Vec<Score>,
    figures: Vec<String>,
}

#[derive(Serialize)]
struct Score {
    case: &'static str,
    ours_ns: f64,
    peer_ns: f64,
    ratio: f64,
    #[serde(skip)]
    target: f64,
}

impl Report {
    pub fn new(chosen: Vec<String>) -> Self {
        Self { chosen, scores: Vec::new(), figures: Vec::new() }
    }

    /// Whether the command line asks for any of these parts or cases.
    pub fn wants(&self, names: &[&str]) -> bool {
        self.chosen.is_empty() || self.chosen.iter().any(|chosen| names.contains(&chosen.as_str()))
    }

    pub fn score(&mut self, case: &'static str, target: f64, (ours_ns, peer_ns): (f64, f64)) {
        eprintln!("measured {case}");
        self.scores.push(Score { case, ours_ns, peer_ns, ratio: peer_ns / ours_ns, target });
    }

    pub fn figure(&mut self, what: impl AsRef<str>, measured: impl AsRef<str>) {
        eprintln!("measured {}", what.as_ref());
        self.figures.push(format!("| {} | {} |", what.as_ref(), measured.as_ref()));
    }

    pub fn finish(self) {
        assert!(
            self.scores.len() + self.figures.len() > 0,
            "no part or case is named {:?}",
            self.chosen
        );
        if !self.scores.is_empty() {
            println!("\n| Case | Ours | Peer | Ratio | Target |\n|---|--:|--:|--:|--:|");
            for Score { case, ours_ns, peer_ns, ratio, target } in &self.scores {
                let (ours, peer) = (time(*ours_ns), time(*peer_ns));
                let missed = if ratio < target { ", missed" } else { "" };
                println!("| `{case}` | {ours} | {peer} | {ratio:.2}x | {target}x{missed} |");
            }
            let json = serde_json::to_string_pretty(&self.scores).unwrap();
            fs::write("target/scoreboard.json", json).unwrap();
            fs::write("target/scoreboard.svg", self.chart()).unwrap();
        }
        if !self.figures.is_empty() {
            println!("\n| What | Measured |\n|---|---|\n{}", self.figures.join("\n"));
        }
    }

    /// Each case as two bars, on a scale of its own.
    fn chart(&self) -> String {
        const OURS: &str = "#0b7a75";
        const PEER: &str = "#b8bec6";
        let height = 44 + 40 * self.scores.len();
        let mut svg = format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" font-family="sans-serif" font-size="12">
<rect width="720" height="{height}" fill="white"/>
<text x="16" y="22" font-weight="bold">Time for one call; shorter is better</text>
<rect x="470" y="12" width="12" height="12" fill="{OURS}"/><text x="488" y="22">tower-revocation</text>
<rect x="610" y="12" width="12" height="12" fill="{PEER}"/><text x="628" y="22">peer</text>
"#
        );
        for (row, Score { case, ours_ns, peer_ns, ratio, .. }) in self.scores.iter().enumerate() {
            let top = 40 + 40 * row;
            let middle = top + 19;
            writeln!(svg, r#"<text x="16" y="{middle}">{case}</text>"#).unwrap();
            writeln!(svg, r#"<text x="704" y="{middle}" text-anchor="end" font-weight="bold">{ratio:.1}x</text>"#).unwrap();
            for (y, nanos, colour) in [(top, *ours_ns, OURS), (top + 15, *peer_ns, PEER)] {
                let width = 420.0 * nanos / ours_ns.max(*peer_ns);
                let (end, baseline, label) = (156.0 + width, y + 11, time(nanos));
                writeln!(svg, r#"<rect x="150" y="{y}" width="{width:.1}" height="13" fill="{colour}"/><text x="{end:.1}" y="{baseline}">{label}</text>"#).unwrap();
            }
        }
        svg + "</svg>\n"
    }
}
