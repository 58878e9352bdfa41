//! Printing for people and for programs.

use std::io::{self, Write};

use comfy_table::{Table, presets};
use serde_json::Value;
use stadion_api::manifest;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, object: &Value) -> io::Result<()> {
        match self {
            Self::Json => line(format_args!("{object:#}")),
            Self::Yaml => line(manifest::to_yaml(object).trim_end()),
        }
    }
}

/// Unlike `println!`, it does not panic when the pipe has closed.
pub fn line(text: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// Escapes control characters, other than those `allowed`, so that users' text cannot drive the terminal.
pub fn printable(text: &str, allowed: &str) -> String {
    let escape =
        |c: char| if c.is_control() && !allowed.contains(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

pub fn table(titles: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(titles);
    table.add_rows(rows.map(|row| row.iter().map(|cell| printable(cell, "")).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    line(table.trim_fmt())
}
