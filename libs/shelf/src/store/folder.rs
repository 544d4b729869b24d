//! A store in a folder: `<version>.zip` for each timetable, and `feed-<name>.json` for each listing.

use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use super::{Contents, Result, Store};
use crate::Unavailable;
use crate::listing::Listing;

pub(crate) struct Folder(pub PathBuf);

impl Folder {
    fn fault(&self, error: io::Error) -> Unavailable {
        Unavailable::Failed(format!("{}: {error}", self.0.display()))
    }

    fn if_found<T>(&self, outcome: io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.fault(error)),
        }
    }

    fn set(&self, name: &str, content: Option<&[u8]>) -> Result<()> {
        let Some(content) = content else {
            return self.if_found(std::fs::remove_file(self.0.join(name))).map(drop);
        };
        (std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0))
            .and_then(|()| rtd_service::files::replace(&self.0, name, content))
            .map_err(|error| self.fault(error))
    }
}

fn zip_name(version: &str) -> String {
    format!("{version}.zip")
}

fn listing_name(feed: &str) -> String {
    format!("feed-{feed}.json")
}

impl Store for Folder {
    fn has(&self, version: &str) -> Result<bool> {
        Ok(self.if_found(self.0.join(zip_name(version)).metadata())?.is_some())
    }

    fn read(&self, version: &str) -> Result<Option<Vec<u8>>> {
        self.if_found(std::fs::read(self.0.join(zip_name(version))))
    }

    fn write(&self, version: &str, zip: &[u8]) -> Result<()> {
        self.set(&zip_name(version), Some(zip))
    }

    fn remove(&self, version: &str) -> Result<()> {
        self.set(&zip_name(version), None)
    }

    fn listing(&self, feed: &str) -> Result<Option<Listing>> {
        let json = self.if_found(std::fs::read(self.0.join(listing_name(feed))))?;
        json.map_or(Ok(None), |json| Listing::parse(&json))
    }

    fn write_listing(&self, feed: &str, listing: Option<&Listing>) -> Result<()> {
        self.set(&listing_name(feed), listing.map(Listing::to_json).as_deref())
    }

    fn contents(&self) -> Result<Contents> {
        let mut contents = Contents::default();
        for entry in self.if_found(self.0.read_dir())?.into_iter().flatten() {
            let entry = entry.map_err(|error| self.fault(error))?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some(version) = name.strip_suffix(".zip") {
                let written = self.if_found(entry.metadata())?.map(|it| it.mtime() * 1000);
                contents.zips.extend(written.map(|written| (version.to_owned(), written)));
            } else if let Some(feed) =
                name.strip_prefix("feed-").and_then(|rest| rest.strip_suffix(".json"))
            {
                contents.listings.extend(self.listing(feed)?.map(|it| (feed.to_owned(), it)));
            }
        }
        Ok(contents)
    }
}
