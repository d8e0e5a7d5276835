//! The files that commands read, and the formats that they write.

use std::path::Path;

use clap::ValueEnum;
use tidegate_shared::file::{self, Format};

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum FileFormat {
    Yaml,
    Json,
}

impl From<FileFormat> for Format {
    fn from(format: FileFormat) -> Self {
        match format {
            FileFormat::Yaml => Self::Yaml,
            FileFormat::Json => Self::Json,
        }
    }
}

/// A file's name for messages, and its bytes. `-` is standard input.
pub(super) fn load(path: &Path) -> Result<(String, Vec<u8>), String> {
    match path.to_str() {
        Some("-") => named("standard input".to_owned(), file::take(std::io::stdin())),
        _ => load_file(path),
    }
}

/// A client's value. `-` reads it from standard input, which other users cannot see.
pub(super) fn value(given: &str) -> Result<String, String> {
    if given != "-" {
        return Ok(given.to_owned());
    }
    let (name, bytes) = load(Path::new(given))?;
    let text = String::from_utf8(bytes).map_err(|_| format!("{name} is not UTF-8 text"))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

pub(super) fn load_file(path: &Path) -> Result<(String, Vec<u8>), String> {
    named(path.display().to_string(), std::fs::File::open(path).and_then(file::take))
}

fn named(name: String, bytes: std::io::Result<Vec<u8>>) -> Result<(String, Vec<u8>), String> {
    let bytes = bytes.map_err(|why| format!("cannot read {name}: {why}"))?;
    Ok((name, bytes))
}
