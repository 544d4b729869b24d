//! What the compiler says to a newcomer's mistakes. It runs once, against the library as it has
//! been built for these tests.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rtd_e2e::root;
use serde_json::Value;

/// The crate's latest build in `folder`.
fn library(folder: &Path, name: &str) -> Result<PathBuf> {
    let is_it = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "rlib")
            && path
                .file_name()
                .is_some_and(|it| it.to_string_lossy().starts_with(&format!("lib{name}-")))
    };
    let paths = std::fs::read_dir(folder)?.filter_map(|entry| Some(entry.ok()?.path()));
    let latest =
        paths.filter(is_it).max_by_key(|path| path.metadata().and_then(|it| it.modified()).ok());
    latest.with_context(|| format!("{name} is not built"))
}

#[test]
fn each_mistake_gets_its_advice() -> Result<()> {
    let (this, out) = (std::env::current_exe()?, tempfile::tempdir()?);
    let (folder, source) =
        (this.parent().context("no folder")?, root().join("dev/e2e/rust/mistakes.rs"));
    let output = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"))
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "--error-format=json"])
        .arg(format!("--extern=kstreams={}", library(folder, "kstreams")?.display()))
        .args([Path::new("-L"), folder, Path::new("--out-dir"), out.path(), &source])
        .current_dir(root())
        .output()?;
    let messages = serde_json::Deserializer::from_slice(&output.stderr).into_iter::<Value>();
    let messages = messages.collect::<Result<Vec<_>, _>>()?;

    let program = std::fs::read_to_string(&source)?;
    let expected = (1..)
        .zip(program.lines())
        .filter_map(|(line, text)| Some((line + 1, text.trim().strip_prefix("//~ ")?)));
    let expected = Vec::from_iter(expected);
    assert!(!expected.is_empty());
    for (line, advice) in expected {
        let is_there = |message: &&Value| {
            let mut spans = message["spans"].as_array().into_iter().flatten();
            message["level"] == "error" && spans.any(|span| span["line_start"] == line)
        };
        let first = messages.iter().find(is_there).and_then(|it| it["rendered"].as_str());
        assert!(
            first.is_some_and(|it| it.contains(advice)),
            "line {line}, {advice}: {}",
            first.unwrap_or("no error")
        );
    }
    Ok(())
}
