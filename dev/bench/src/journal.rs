//! Writes results down as they come, so that a run that is cut short keeps what it had.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::options::Suite;
use crate::suites::Report;

pub struct Journal {
    folder: PathBuf,
    runs: File,
    reports: Vec<(Suite, Report)>,
}

impl Journal {
    pub fn open(folder: &Path) -> Result<Self> {
        let runs = std::fs::create_dir_all(folder)
            .and_then(|()| {
                File::options().create(true).append(true).open(folder.join("runs.jsonl"))
            })
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(Self { folder: folder.into(), runs, reports: Vec::new() })
    }

    /// Adds a line to `runs.jsonl`.
    pub fn note(&mut self, run: &str, figures: &impl Serialize) -> Result<()> {
        let line = json!({ "time": kstreams::now_millis(), "run": run, "figures": figures });
        Ok(writeln!(self.runs, "{line}")?)
    }

    /// Writes `<suite>.md` and `<suite>.json`. A later report of the suite replaces this one.
    pub fn keep(&mut self, suite: Suite, report: Report) -> Result<()> {
        let path = self.folder.join(format!("{suite:?}").to_lowercase());
        std::fs::write(path.with_extension("md"), &report.text)?;
        std::fs::write(path.with_extension("json"), serde_json::to_vec_pretty(&report.figures)?)?;
        self.reports.retain(|(earlier, _)| *earlier != suite);
        self.reports.push((suite, report));
        Ok(())
    }

    /// Every report's figures in one object. Lists of the same name are joined.
    pub fn figures(&self) -> Value {
        let mut all = Map::new();
        for (name, value) in self.reports.iter().flat_map(|(_, report)| &report.figures) {
            match (all.get_mut(name), value) {
                (Some(Value::Array(list)), Value::Array(more)) => list.extend_from_slice(more),
                _ => drop(all.insert(name.clone(), value.clone())),
            }
        }
        all.into()
    }
}
