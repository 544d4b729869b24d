//! The schemas of a registry without a server, in a file each.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use kstreams_core::serdes::SerdeError;
use serde::{Deserialize, Serialize};

use super::{Definition, SchemaId, Texts};

const FORMAT: u32 = 1;

pub(super) struct Folder(pub PathBuf);

#[derive(Serialize, Deserialize)]
struct Saved {
    format: u32,
    schema: String,
    /// Each before its first user.
    references: Vec<String>,
}

impl Folder {
    pub fn save(&self, id: u32, definition: &Definition) -> Result<(), SerdeError> {
        let mut references = Vec::new();
        gather(definition, &mut references);
        let saved = Saved { format: FORMAT, schema: definition.text.clone(), references };
        let (draft, path) = (self.0.join(format!("{id}.draft")), self.path(id));
        let write = || {
            fs::create_dir_all(&self.0)?;
            let mut file = fs::File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&saved)?)?;
            fs::rename(&draft, &path)
        };
        write().map_err(|cause| self.failure(&cause))
    }

    pub fn load(&self, id: SchemaId) -> Result<Texts, SerdeError> {
        let SchemaId::Number(number) = id else { return Err(id.unknown()) };
        let bytes = fs::read(self.path(number)).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => id.unknown(),
            _ => self.failure(&cause),
        })?;
        match serde_json::from_slice(&bytes) {
            Ok(Saved { format: FORMAT, schema, references }) => {
                Ok(Texts { main: schema, references })
            }
            _ => Err(SerdeError::Invalid(format!(
                "{} is damaged, or of a later release",
                self.path(number).display()
            ))),
        }
    }

    fn path(&self, id: u32) -> PathBuf {
        self.0.join(format!("{id}.json"))
    }

    fn failure(&self, cause: &io::Error) -> SerdeError {
        SerdeError::Unavailable(format!("cannot use the schemas in {}: {cause}", self.0.display()))
    }
}

fn gather(definition: &Definition, texts: &mut Vec<String>) {
    for target in definition.references.iter().map(|reference| &reference.target) {
        if !texts.contains(&target.text) {
            gather(target, texts);
            texts.push(target.text.clone());
        }
    }
}
