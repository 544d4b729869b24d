//! A schema of ours, in the form that a registry takes.

use std::any::Any;
use std::sync::Arc;

use uuid::Uuid;

use super::Texts;

/// What a serde makes of the schemas of one format.
pub(crate) trait Parsed: Any + Send + Sync + Sized {
    /// The registry's name for the format.
    const FORMAT: &str;
    /// Whether `parse` needs the schemas that one refers to.
    const NEEDS_REFERENCES: bool = false;
    /// Added to the query of a request for a schema.
    const QUERY: &[(&str, &str)] = &[];

    fn parse(texts: &Texts) -> Result<Self, String>;

    /// Its id in a registry in memory. Without one, the id comes from its text.
    fn local_id(&self) -> Option<u32> {
        None
    }
}

pub(crate) struct Definition {
    pub text: String,
    pub references: Vec<Reference>,
    /// Of the text and of all that it refers to.
    pub digest: Uuid,
}

pub(crate) struct Reference {
    /// What the text calls it.
    pub name: String,
    pub subject: String,
    pub target: Arc<Definition>,
}

impl Definition {
    pub fn new(text: String, references: Vec<Reference>) -> Arc<Self> {
        let digest =
            references.iter().fold(Uuid::new_v5(&Uuid::nil(), text.as_bytes()), |all, it| {
                Uuid::new_v5(&all, format!("{} {}", it.subject, it.target.digest).as_bytes())
            });
        Arc::new(Self { text, references, digest })
    }
}
