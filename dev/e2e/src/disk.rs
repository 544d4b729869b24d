//! A small file system that can really fill up: a tmpfs in a mount namespace of its own, which
//! needs no privileges and leaves no mount behind.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::Process;

const MOUNT: &str = r#"mount -t tmpfs -o size=256m none "$0" && echo mounted >&2 && exec sleep 1d"#;

pub struct Disk {
    pub root: PathBuf,
    holder: Process,
}

impl Disk {
    pub fn mount(folder: &Path) -> Result<Self> {
        std::fs::create_dir(folder)?;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", MOUNT]).arg(folder);
        let mut holder = Process::spawn(&mut command)?;
        holder.wait_for_log("mounted").context("a full disk needs unprivileged user namespaces")?;
        Ok(Self { root: format!("/proc/{}/root{}", holder.id(), folder.display()).into(), holder })
    }

    /// Takes all the space that is free now.
    pub fn fill(&self) -> Result<()> {
        let mut ballast = File::options().create(true).append(true).open(self.ballast())?;
        loop {
            match ballast.write_all(&[0; 1 << 16]) {
                Err(error) if error.kind() == ErrorKind::StorageFull => return Ok(()),
                written => written?,
            }
        }
    }

    pub fn free(&self) -> Result<()> {
        Ok(std::fs::remove_file(self.ballast())?)
    }

    fn ballast(&self) -> PathBuf {
        self.root.join("ballast")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = self.holder.file_log(Path::new("/dev/null"));
    }
}
