//! Reads the user name and password from Java's `sasl.jaas.config`, which librdkafka refuses.
//!
//! The text holds a password, so no error quotes any of it but the login module's class name.

use std::iter::Peekable;
use std::str::Chars;

use crate::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginModule {
    Plain,
    Scram,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Login {
    pub module: LoginModule,
    pub username: Secret,
    pub password: Secret,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum JaasError {
    #[error("expected `<login module> required username=\"...\" password=\"...\";`")]
    Malformed,
    #[error("a quote is never closed")]
    UnclosedQuote,
    #[error("{0} is not supported; use PlainLoginModule or ScramLoginModule")]
    UnsupportedModule(String),
    #[error("the option `{0}` is missing or empty")]
    Missing(&'static str),
    #[error("delegation tokens (`tokenauth`) are not supported")]
    DelegationToken,
}

enum Token {
    Text(String),
    Equals,
    End,
}

pub fn parse(text: &str) -> Result<Login, JaasError> {
    use Token::{End, Equals, Text};

    let tokens = tokenize(super::trimmed(text))?;
    // Java insists on the semicolon, but shells and `.env` readers tend to eat it.
    let ([Text(class), Text(flag), options @ .., End] | [Text(class), Text(flag), options @ ..]) =
        tokens.as_slice()
    else {
        return Err(JaasError::Malformed);
    };
    let module = login_module(class)?;
    let flags = ["required", "requisite", "sufficient", "optional"];
    if !flags.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
        return Err(JaasError::Malformed);
    }

    let (mut username, mut password) = (None, None);
    for option in options.chunks(3) {
        let [Text(key), Equals, Text(value)] = option else { return Err(JaasError::Malformed) };
        match key.to_lowercase().as_str() {
            "username" => username = Some(value),
            "password" => password = Some(value),
            "tokenauth" if value.eq_ignore_ascii_case("true") => {
                return Err(JaasError::DelegationToken);
            }
            _ => {}
        }
    }
    let require = |value: Option<&String>, name| {
        value.filter(|value| !value.is_empty()).map(Secret::new).ok_or(JaasError::Missing(name))
    };
    Ok(Login {
        module,
        username: require(username, "username")?,
        password: require(password, "password")?,
    })
}

fn login_module(class: &str) -> Result<LoginModule, JaasError> {
    // Only the last part counts: shaded clients put a prefix before the package.
    match class.rsplit('.').next().unwrap_or(class) {
        "PlainLoginModule" => Ok(LoginModule::Plain),
        "ScramLoginModule" => Ok(LoginModule::Scram),
        name if name.ends_with("LoginModule") && name.chars().all(char::is_alphanumeric) => {
            Err(JaasError::UnsupportedModule(name.to_owned()))
        }
        _ => Err(JaasError::Malformed),
    }
}

fn tokenize(text: &str) -> Result<Vec<Token>, JaasError> {
    let mut chars = text.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(first) = chars.next() {
        tokens.push(match first {
            '=' => Token::Equals,
            ';' => Token::End,
            '"' | '\'' => Token::Text(quoted(&mut chars, first)?),
            _ if first.is_whitespace() || first == '\\' => continue,
            _ => {
                let rest = std::iter::from_fn(|| next_in_word(&mut chars));
                Token::Text(std::iter::once(first).chain(rest).collect())
            }
        });
    }
    Ok(tokens)
}

fn next_in_word(chars: &mut Peekable<Chars>) -> Option<char> {
    let mut ahead = chars.clone();
    let is_continued = ahead.next() == Some('\\') && is_at_line_end(ahead);
    chars.next_if(|next| !is_continued && !next.is_whitespace() && !"=;\"'".contains(*next))
}

/// A backslash there continues the line in a `.properties` file, where the text often comes from.
fn is_at_line_end(mut rest: Peekable<Chars>) -> bool {
    rest.find(|next| !" \t".contains(*next)).is_some_and(|next| "\r\n".contains(next))
}

fn quoted(chars: &mut Peekable<Chars>, quote: char) -> Result<String, JaasError> {
    let mut text = String::new();
    loop {
        match chars.next().ok_or(JaasError::UnclosedQuote)? {
            '\\' if is_at_line_end(chars.clone()) => {
                while chars.next_if(|next| next.is_whitespace()).is_some() {}
            }
            '\\' => text.push(escaped(chars)?),
            // As in Java. Otherwise the password would depend on the file's line ends.
            '\r' | '\n' => return Err(JaasError::UnclosedQuote),
            closing if closing == quote => return Ok(text),
            plain => text.push(plain),
        }
    }
}

/// The escapes of `java.io.StreamTokenizer`, which Kafka reads the setting with.
fn escaped(chars: &mut Peekable<Chars>) -> Result<char, JaasError> {
    Ok(match chars.next().ok_or(JaasError::UnclosedQuote)? {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        first @ '0'..='7' => {
            let more_digits = if first <= '3' { 2 } else { 1 };
            let rest = std::iter::from_fn(|| chars.next_if(|digit| digit.is_digit(8)));
            let digits = std::iter::once(first).chain(rest.take(more_digits));
            char::from(digits.fold(0, |code, digit| code * 8 + (digit as u8 - b'0')))
        }
        itself => itself,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

    #[test]
    fn the_usual_spellings_give_the_same_login() {
        for options in [
            r#"required username="me" password="p w";"#,
            "required username='me' password='p w'",
            "REQUIRED \\\n  password = \"p\\40w\" \\\r\n  username=me other=\"1\" ;",
        ] {
            let login = parse(&format!("{PLAIN} {options}")).unwrap();
            assert_eq!(
                (login.username.expose(), login.password.expose()),
                ("me", "p w"),
                "{options}"
            );
        }
    }

    #[test]
    fn a_login_reads_the_same_however_it_was_saved() {
        let clean = "PlainLoginModule required\\\n Username=me\\\n password=' p \\\n  w ';";
        for saved in [
            clean.to_owned(),
            format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n")),
            format!(" {} ", clean.replace('\n', " \t\n")),
        ] {
            let login = parse(&saved).unwrap();
            assert_eq!((login.username.expose(), login.password.expose()), ("me", " p w "));
        }
    }

    #[test]
    fn faults_are_named() {
        let kerberos = "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true;";
        assert_eq!(parse(kerberos), Err(JaasError::UnsupportedModule("Krb5LoginModule".into())));
        for (options, error) in [
            ("required username=me;", JaasError::Missing("password")),
            ("required username=me password=\"p;", JaasError::UnclosedQuote),
            ("required username=me password=\"p\r\nw\";", JaasError::UnclosedQuote),
            ("username=me password=p;", JaasError::Malformed),
            ("required username=me password=p; more", JaasError::Malformed),
            ("required username=me password=p tokenauth=true;", JaasError::DelegationToken),
        ] {
            assert_eq!(parse(&format!("{PLAIN} {options}")), Err(error), "{options}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_password_survives_quoting(password in "[ -~é\t]{1,24}", quote in "[\"']") {
            let escaped = password.replace('\\', "\\\\").replace(&quote, &format!("\\{quote}"));
            let text = format!("{PLAIN} required username=me password={quote}{escaped}{quote};");
            prop_assert_eq!(parse(&text).unwrap().password, Secret::new(password));
        }

        #[test]
        fn no_error_shows_the_password(noise in "[ a=;\"'\\\\0-7]{0,6}", at in 0..100usize) {
            let mut text = format!("{PLAIN} required password=\"hunter2\" username=\"me\";");
            text.insert_str(at.min(text.len()), &noise);
            let shown = parse(&text).map_or_else(|error| error.to_string(), |login| format!("{login:?}"));
            prop_assert!(!shown.contains("hunter"));
        }
    }
}
