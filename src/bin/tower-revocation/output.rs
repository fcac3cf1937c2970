//! What is printed: JSON for programs, or text for a terminal.

use std::{
    io::{self, Write},
    time::SystemTime,
};

use serde::Serialize;

use crate::failure::Failure;

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub json: bool,
}

impl Output {
    pub(crate) fn print(self, value: &impl Serialize, text: &str) -> Result<(), Failure> {
        let json = || serde_json::to_string(value).map_err(io::Error::from);
        let line = if self.json { &json()? } else { text.trim_end() };
        Ok(writeln!(io::stdout(), "{line}")?)
    }
}

/// Untrusted text, with all that a terminal would act on or hide spelled out.
pub(crate) fn plain(text: &str) -> String {
    let spell =
        |c: char| if "\"'\\".contains(c) { c.to_string() } else { c.escape_debug().to_string() };
    text.chars().map(spell).collect()
}

pub(crate) fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
