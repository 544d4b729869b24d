//! Reads a login from Java's `sasl.jaas.config`, which librdkafka refuses.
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

/// A token file needs none of it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct OAuthLogin {
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub scope: Option<String>,
    pub extensions: Vec<(String, String)>,
}

const OAUTH_MODULE: &str = "OAuthBearerLoginModule";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum JaasError {
    #[error("expected `<login module> required username=\"...\" password=\"...\";`")]
    Malformed,
    #[error("a quote is never closed")]
    UnclosedQuote,
    #[error(
        "{0} is not supported here; use PlainLoginModule, ScramLoginModule, or for OAUTHBEARER \
         {OAUTH_MODULE}"
    )]
    UnsupportedModule(String),
    #[error("OAUTHBEARER needs {OAUTH_MODULE}, not {0}")]
    NotOAuth(String),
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

/// A login with a user name and a password.
pub fn parse(text: &str) -> Result<Login, JaasError> {
    let (module, options) = entry(text)?;
    let module = match module.as_str() {
        "PlainLoginModule" => LoginModule::Plain,
        "ScramLoginModule" => LoginModule::Scram,
        _ => return Err(JaasError::UnsupportedModule(module)),
    };
    let (mut username, mut password) = (None, None);
    for (key, value) in &options {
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

pub fn parse_oauth(text: &str) -> Result<OAuthLogin, JaasError> {
    let (module, options) = entry(text)?;
    if module != OAUTH_MODULE {
        return Err(JaasError::NotOAuth(module));
    }
    let mut login = OAuthLogin::default();
    for (key, value) in options.into_iter().filter(|(_, value)| !value.is_empty()) {
        match (key.to_lowercase().as_str(), key.strip_prefix("extension_")) {
            ("clientid", _) => login.client_id = Some(value),
            ("clientsecret", _) => login.client_secret = Some(Secret::new(value)),
            ("scope", _) => login.scope = Some(value),
            (_, Some(name)) => login.extensions.push((name.to_owned(), value)),
            _ => {}
        }
    }
    Ok(login)
}

/// The login module's name, and its options.
fn entry(text: &str) -> Result<(String, Vec<(String, String)>), JaasError> {
    use Token::{End, Equals, Text};

    let tokens = tokenize(super::trimmed(text))?;
    // Java insists on the semicolon, but shells and `.env` readers tend to eat it.
    let ([Text(class), Text(flag), options @ .., End] | [Text(class), Text(flag), options @ ..]) =
        tokens.as_slice()
    else {
        return Err(JaasError::Malformed);
    };
    // Only the last part counts: shaded clients put a prefix before the package.
    let module = class.rsplit('.').next().unwrap_or(class);
    let is_module = module.ends_with("LoginModule") && module.chars().all(char::is_alphanumeric);
    let flags = ["required", "requisite", "sufficient", "optional"];
    if !is_module || !flags.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
        return Err(JaasError::Malformed);
    }
    let options = options.chunks(3).map(|option| match option {
        [Text(key), Equals, Text(value)] => Ok((key.clone(), value.clone())),
        _ => Err(JaasError::Malformed),
    });
    Ok((module.to_owned(), options.collect::<Result<_, _>>()?))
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
