//! A writer's own folder in `<archive>/.work`, with its journal, runs and drafts. The writer holds
//! a lock on it, which ends with the process.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rtd_model::Table;

use crate::rows::{Batch, fields_of};
use crate::sorting::frames::{self, Torn};
use crate::sorting::{Pending, name_of_run, paths_in, sync_folder};

const WORK: &str = ".work";
const JOURNAL: &str = "journal";

/// Held while a workspace is made, or looked for, so that a new one is not taken for abandoned.
const WRITERS_LOCK: &str = "writers";

/// The most that a power cut loses of a busy journal.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// Waits for a lock that all writers of the archive share. It lasts while the file is open.
pub(super) fn lock(root: &Path, name: &str) -> Result<File> {
    let path = root.join(WORK).join(format!("{name}.lock"));
    let lock = || {
        fs::create_dir_all(root.join(WORK))?;
        let file = open(&path)?;
        file.lock().map(|()| file)
    };
    lock().with_context(|| format!("cannot lock {}", path.display()))
}

fn open(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(path)
}

pub(super) struct Workspace {
    pub folder: PathBuf,
    /// Also bears the lock.
    journal: File,
    length: u64,
    synced: Instant,
}

impl Workspace {
    fn create(root: &Path) -> Result<Self> {
        let _writers = lock(root, WRITERS_LOCK)?;
        let folder = root.join(WORK).join(uuid::Uuid::new_v4().simple().to_string());
        fs::create_dir(&folder)?;
        let workspace = Self::claim(folder)?.context("a new folder is locked")?;
        sync_folder(&workspace.folder)?;
        sync_folder(&root.join(WORK))?;
        Ok(workspace)
    }

    fn claim(folder: PathBuf) -> Result<Option<Self>> {
        let journal = open(&folder.join(JOURNAL))?;
        match journal.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => Ok(locked
                .map(|()| Some(Self { folder, journal, length: 0, synced: Instant::now() }))?),
        }
    }

    /// Those whose writers have died, the one that was written first coming first.
    pub fn abandoned(root: &Path, own: &Path) -> Result<Vec<Self>> {
        let _writers = lock(root, WRITERS_LOCK)?;
        let mut folders = paths_in(&root.join(WORK))?;
        folders.retain(|folder| folder.is_dir() && folder != own);
        folders
            .sort_by_cached_key(|it| it.join(JOURNAL).metadata().and_then(|it| it.modified()).ok());
        folders.into_iter().filter_map(|folder| Self::claim(folder).transpose()).collect()
    }

    /// Turns a dead writer's journal into runs.
    pub fn recover(&mut self) -> Result<()> {
        let mut pending = Pending::after(&self.folder)?;
        for frame in frames::read(&self.folder.join(JOURNAL))? {
            let (name, rows) = match frame {
                // It died while it wrote this, and so never answered for it.
                Err(error) if error.is::<Torn>() => break,
                frame => frame?,
            };
            let table = Table::ALL.into_iter().find(|table| table.name == name);
            let table =
                table.with_context(|| format!("a later release has left rows of {name}"))?;
            pending.add(table, rows.project(&fields_of(table)));
        }
        self.spill(&mut pending)
    }

    fn append(&mut self, rows: &[(Table, Batch)], sync: bool) -> Result<()> {
        let mut bytes = Vec::new();
        rows.iter().try_for_each(|(table, rows)| frames::write(&mut bytes, *table, rows))?;
        if let Err(error) = self.journal.write_all_at(&bytes, self.length) {
            self.journal.set_len(self.length)?;
            return Err(error.into());
        }
        if sync || self.synced.elapsed() >= SYNC_INTERVAL {
            self.journal.sync_data()?;
            self.synced = Instant::now();
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    fn spill(&mut self, pending: &mut Pending) -> Result<()> {
        pending.spill(&self.folder)?;
        self.journal.set_len(0)?;
        self.length = 0;
        Ok(())
    }

    /// Fails if it still has rows.
    pub fn remove(self, root: &Path) -> Result<()> {
        let _writers = lock(root, WRITERS_LOCK)?;
        let has_runs = paths_in(&self.folder)?.iter().any(|path| name_of_run(path).is_some());
        ensure!(!has_runs && self.length == 0, "rows are left in {}", self.folder.display());
        // Over NFS, an open file keeps its folder from being removed.
        drop(self.journal);
        Ok(fs::remove_dir_all(&self.folder)?)
    }
}

/// The rows that are not in a run yet.
pub(super) struct Intake {
    root: PathBuf,
    workspace: Option<Workspace>,
    pending: Pending,
}

impl Intake {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), workspace: None, pending: Pending::default() }
    }

    pub fn append(&mut self, rows: &mut Vec<(Table, Batch)>, sync: bool) -> Result<()> {
        if self.pending.is_full() {
            self.spill()?;
        }
        self.open()?.0.append(rows, sync)?;
        rows.drain(..).for_each(|(table, rows)| self.pending.add(table, rows));
        Ok(())
    }

    /// Returns the folder that has the runs.
    pub fn spill(&mut self) -> Result<PathBuf> {
        let (workspace, pending) = self.open()?;
        workspace.spill(pending)?;
        Ok(workspace.folder.clone())
    }

    /// Removes the workspace, or else leaves it to the next writer.
    pub fn leave(&mut self) {
        if let Some(Err(error)) = self.workspace.take().map(|it| it.remove(&self.root)) {
            tracing::warn!("{error:#}, for the next writer of this archive");
        }
    }

    /// Makes a workspace if there is none yet, or if the folder has been deleted or replaced.
    fn open(&mut self) -> Result<(&mut Workspace, &mut Pending)> {
        let workspace = match self.workspace.take().filter(|it| it.folder.exists()) {
            Some(workspace) => workspace,
            None => Workspace::create(&self.root)?,
        };
        Ok((self.workspace.insert(workspace), &mut self.pending))
    }
}
