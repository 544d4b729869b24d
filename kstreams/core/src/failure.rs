//! Any error of the application's own code, kept whole.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use regex::Regex;

type Boxed = Box<dyn Error + Send + Sync>;

/// A URL, with its scheme and its host as groups. The rest can hold a secret.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\w://)(?:[^\s/]*@)?([^\s/?#)"]*)(?:\S*[^\s)":,])?"#).expect("it is valid")
});

/// The error that fallible and async operators take. `?` makes one of any standard error, of a
/// `Box<dyn Error + Send + Sync>`, of an `anyhow::Error` and of a text.
///
/// It is shown with all its sources, and with each URL cut down to its host. It keeps them whole:
///
/// ```
/// use std::num::ParseIntError;
///
/// fn parse(text: &str) -> Result<i64, kstreams::Failure> {
///     Ok(text.parse()?)
/// }
///
/// let failure = parse("many").unwrap_err();
/// assert_eq!(failure.to_string(), "invalid digit found in string");
/// assert!(failure.find::<ParseIntError>().is_some());
/// ```
#[derive(Clone)]
pub struct Failure(Arc<dyn Error + Send + Sync>);

impl Failure {
    /// The first error of this type among the error and its sources.
    pub fn find<E: Error + 'static>(&self) -> Option<&E> {
        self.chain().find_map(<dyn Error>::downcast_ref)
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn Error + 'static)> {
        std::iter::successors(Some(&*self.0 as &dyn Error), |&error| error.source())
    }
}

impl<E: Into<Boxed> + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        // anyhow's usual conversion hides the type of the error in it.
        let mut error = Some(error);
        let anyhow = (&mut error as &mut dyn Any).downcast_mut().and_then(Option::take);
        let boxed = anyhow.map(anyhow::Error::reallocate_into_boxed_dyn_error_without_backtrace);
        Self(boxed.or(error.map(Into::into)).expect("one of the two has the error").into())
    }
}

impl Deref for Failure {
    type Target = dyn Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.0.to_string();
        for source in self.chain().skip(1).map(ToString::to_string) {
            // Many errors already quote their source.
            if !text.contains(&source) {
                text = format!("{text}: {source}");
            }
        }
        f.write_str(&URL.replace_all(&text, "$1$2"))
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}
