//! Reads jpo-mec-deposit's variables. Their names are built from broker and type, and some have
//! several, so they are not flags.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use rtd_service::settings::trimmed;

/// An environment without its empty variables. It has no `Debug`, since it holds passwords.
pub struct Variables {
    texts: HashMap<String, String>,
    asked_for: Mutex<Vec<String>>,
}

/// One variable, which may be unset. Errors name it and never quote it.
#[derive(Clone)]
pub(super) struct Variable<'a> {
    name: String,
    pub text: Option<&'a str>,
}

impl Variables {
    pub fn from_environment() -> Self {
        let all = std::env::vars_os();
        Self::new(
            all.filter_map(|(name, text)| name.into_string().ok().zip(text.into_string().ok())),
        )
    }

    pub fn new(all: impl IntoIterator<Item = (impl Into<String>, impl AsRef<str>)>) -> Self {
        let all =
            all.into_iter().map(|(name, text)| (name.into(), trimmed(text.as_ref()).to_owned()));
        let texts = all.filter(|(_, text)| !text.is_empty()).collect();
        Self { texts, asked_for: Mutex::default() }
    }

    pub(super) fn get(&self, name: impl Into<String>) -> Variable<'_> {
        let name = name.into();
        self.asked_for.lock().push(name.clone());
        Variable { text: self.texts.get(&name).map(String::as_str), name }
    }

    pub(super) fn into_names_asked_for(self) -> Vec<String> {
        self.asked_for.into_inner()
    }

    /// `DEPOSITORS_<suffix>`, or the same under its older name.
    pub(super) fn depositors(&self, suffix: &str) -> Variable<'_> {
        self.get(format!("DEPOSITORS_{suffix}")).or(self.get(format!("ETX_DEPOSITORS_{suffix}")))
    }
}

impl<'a> Variable<'a> {
    pub fn or(self, other: Self) -> Self {
        if self.text.is_none() && other.text.is_some() { other } else { self }
    }

    pub fn text_or(&self, default: &str) -> String {
        self.text.unwrap_or(default).to_owned()
    }

    pub fn parse_with<T, E: Display>(
        &self,
        parse: impl FnOnce(&'a str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        self.text.map(parse).transpose().map_err(|error| anyhow!("{}: {error}", self.name))
    }

    pub fn required<T: FromStr<Err: Display>>(&self) -> Result<T> {
        self.parse_with(str::parse)?.with_context(|| format!("{} is not set", self.name))
    }

    pub fn flag(&self, default: bool) -> Result<bool> {
        let flag = self.parse_with(|text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err("expected true or false"),
        });
        Ok(flag?.unwrap_or(default))
    }

    pub fn number<T: FromStr + PartialOrd + Display>(
        &self,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        self.parse_with(|text| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| {
                format!("expected a number from {} to {}", range.start(), range.end())
            })
        })
    }

    /// A number, where 0 or less means unset.
    pub fn positive(&self) -> Result<Option<u32>> {
        let number = self.number(i32::MIN..=i32::MAX)?;
        Ok(number.and_then(|number| u32::try_from(number).ok()).filter(|number| *number > 0))
    }

    /// One of `choices`, in its spelling there.
    pub fn choice(&self, choices: &[&'static str], default: &'static str) -> Result<&'static str> {
        Ok(self.parse_with(|text| choose(choices, text))?.unwrap_or(default))
    }

    /// Comma-separated items.
    pub fn list<T, C: FromIterator<T>, E: Display>(
        &self,
        parse: impl FnMut(&'a str) -> Result<T, E>,
    ) -> Result<Option<C>> {
        self.parse_with(|text| {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(parse).collect()
        })
    }
}

pub(super) fn choose(choices: &[&'static str], text: &str) -> Result<&'static str, String> {
    let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
    found.copied().ok_or_else(|| format!("expected one of {}", choices.join(", ")))
}
