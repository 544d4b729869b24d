//! A damaged database must fail, or hold an earlier state in full. With a hole in it, its saved
//! changelog offset would promise entries that are gone.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use crate::state::{Engine, StateDirectory, StoreSet, StoreSpec, engines};
use crate::{Config, Result};

const SAVES: u32 = 24;

fn open(directory: &StateDirectory, folder: &str) -> Result<StoreSet> {
    let spec = StoreSpec { persistent: true, ..StoreSpec::in_memory("store") };
    StoreSet::open(directory, folder, &[spec.into()])
}

/// For each save, whether its entry is there.
fn saves_held(directory: &StateDirectory, folder: &str) -> Result<Vec<bool>> {
    let set = open(directory, folder)?;
    let holds =
        |save: u32| Ok(set.find("store").unwrap().borrow_mut().get(&save.to_be_bytes())?.is_some());
    (0..SAVES).map(holds).collect()
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(std::result::Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

#[test]
fn no_cut_or_lost_file_leaves_a_hole_in_the_state() -> Result<()> {
    assert_eq!(engines().len(), 2);
    engines().into_iter().try_for_each(damage)
}

fn damage(engine: Arc<dyn Engine>) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let mut config = Config::new("app", folder.path());
    config.engine = Some(engine);
    // A few saves fill a write buffer, so that there are tables as well as a log.
    config.rocksdb_bytes = 1 << 20;
    let (directory, root) = (StateDirectory::lock(&config)?, folder.path().join("app"));
    let set = open(&directory, "whole")?;
    for save in 0..SAVES {
        set.find("store").unwrap().borrow_mut().put(&save.to_be_bytes(), Some(&[7; 25_000]), 0);
        set.save()?;
    }
    drop(set);

    let mut refusals = 0;
    for file in fs::read_dir(root.join("whole")).unwrap().map(std::result::Result::unwrap) {
        let (bytes, name) = (fs::read(file.path()).unwrap(), file.file_name());
        let cuts = if ["MANIFEST", "state"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            12
        } else {
            1
        };
        for length in (1..=cuts).map(|cut| Some(bytes.len() * cut / (cuts + 1))).chain([None]) {
            directory.remove("damaged")?;
            copy(&root.join("whole"), &root.join("damaged"));
            let path = root.join("damaged").join(&name);
            length
                .map_or_else(|| fs::remove_file(&path), |n| fs::write(&path, &bytes[..n]))
                .unwrap();
            match saves_held(&directory, "damaged") {
                Ok(held) => {
                    assert!(held.is_sorted_by(|a, b| a >= b), "{name:?} {length:?} {held:?}")
                }
                Err(_) => refusals += 1,
            }
        }
    }
    assert!(refusals > 0 && !saves_held(&directory, "whole")?.contains(&false));
    Ok(())
}
