//! The text of an env file: one `NAME=VALUE` a line.
//!
//! Shells, Compose and the dotenv libraries disagree about `$`, `#` and `\`, which passwords and
//! Windows paths are full of. Here they are plain text. Where the writer may well have meant
//! something else, the file is refused with the way to say which. No error quotes a value.

use std::collections::HashMap;

use crate::Secret;
use crate::settings::trimmed;

#[derive(Debug, PartialEq, Eq)]
pub struct Assignment {
    pub line: usize,
    /// In upper case.
    pub name: String,
    /// Whether the name is safe to show: half of a key that was wrapped can look like `abC1=`.
    pub is_plainly_a_name: bool,
    pub value: Secret,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct SyntaxError {
    line: usize,
    fault: Fault,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Fault {
    #[error("this is not UTF-8 text; save the file as UTF-8")]
    Encoding,
    #[error("expected NAME=VALUE, or a comment that starts with #")]
    NoAssignment,
    #[error("line {0} gives the same name another value; remove one")]
    Repeated(usize),
    #[error("the quote is not closed")]
    Unclosed,
    #[error("text follows the closing quote; put the whole value in quotes of the other kind")]
    AfterQuote,
    #[error("use straight quotes, ' or \"")]
    OddQuote,
    #[error("a # may start a comment or belong to the value; add a space after it, or use quotes")]
    Hash,
    #[error("$NAME, ${{NAME}} and ~ are not expanded; write the value out, in single quotes")]
    Expansion,
    #[error("\\n, \\r and \\t are not escapes; write the value out, in single quotes")]
    Escape,
    #[error("a \\ does not join lines; put a value of several lines in single quotes")]
    Continuation,
    #[error("give each setting a line of its own, or put the value in quotes")]
    Crowded,
    #[error("a variable loses the spaces around its value; to keep them, use the flag")]
    OuterSpace,
}

/// A byte order mark chooses between UTF-8 and UTF-16.
pub fn parse(bytes: &[u8]) -> Result<Vec<Assignment>, SyntaxError> {
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let (mut assignments, mut places) = (Vec::<Assignment>::new(), HashMap::new());
    let (mut rest, mut line) = (text.as_str(), 1);
    while !rest.is_empty() {
        let (assignment, after) =
            statement(rest, line).map_err(|fault| SyntaxError { line, fault })?;
        if let Some(new) = assignment {
            let place = *places.entry(new.name.clone()).or_insert(assignments.len());
            match assignments.get(place) {
                None => assignments.push(new),
                Some(first) if first.value == new.value => {}
                Some(first) => {
                    return Err(SyntaxError { line, fault: Fault::Repeated(first.line) });
                }
            }
        }
        line += rest[..rest.len() - after.len()].matches('\n').count();
        rest = after;
    }
    Ok(assignments)
}

/// What `text` starts with, and the lines after it.
fn statement(text: &str, line: usize) -> Result<(Option<Assignment>, &str), Fault> {
    let (first, after) = split_line(text);
    if first.contains('\0') {
        return Err(Fault::Encoding);
    }
    if trimmed(first).is_empty() || trimmed(first).starts_with(['#', ';']) {
        return Ok((None, after));
    }
    let (name, bare) = first.split_once('=').ok_or(Fault::NoAssignment)?;
    let name = without_export(trimmed(name)).replace(['-', '.'], "_");
    if !name.starts_with(|it: char| it.is_ascii_alphabetic()) || leading_name(&name) != name {
        return Err(Fault::NoAssignment);
    }
    let from_value = &text[first.len() - bare.trim_start().len()..];
    let (value, after) = match from_value.chars().next() {
        Some(quote @ ('\'' | '"')) => quoted(&from_value[1..], quote)?,
        Some('‘' | '’' | '“' | '”' | '„' | '«' | '`') => return Err(Fault::OddQuote),
        _ => (unquoted(bare)?.to_owned(), after),
    };
    if value.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return Err(Fault::Encoding);
    }
    let upper = name.to_ascii_uppercase();
    let is_plainly_a_name = !value.starts_with('=')
        && (name == upper || name.contains('_') && name == name.to_ascii_lowercase());
    Ok((
        Some(Assignment { line, name: upper, is_plainly_a_name, value: Secret::new(value) }),
        after,
    ))
}

fn unquoted(text: &str) -> Result<&str, Fault> {
    let mut hashes = text.match_indices('#').map(|(at, _)| text.split_at(at));
    let comment = hashes.find(|(before, _)| before.ends_with(char::is_whitespace));
    let (value, comment) = comment.unwrap_or((text, ""));
    if comment.trim_start_matches('#').starts_with(|it: char| !it.is_whitespace()) {
        return Err(Fault::Hash);
    }
    let value = value.trim();
    if value.split_whitespace().skip(1).any(starts_a_setting) {
        return Err(Fault::Crowded);
    }
    if value.ends_with(" \\") {
        return Err(Fault::Continuation);
    }
    refuse_expansion(value)?;
    Ok(value)
}

/// `text` starts after the opening quote. Returns the value and the lines after it.
fn quoted(text: &str, quote: char) -> Result<(String, &str), Fault> {
    let has_escapes = quote == '"' && !is_windows_path(text);
    let (mut value, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next().ok_or(Fault::Unclosed)? {
            character if character == quote => break,
            // The quote that ends this value would otherwise be taken from a later one.
            '\n' if starts_a_setting(without_export(characters.as_str())) => {
                return Err(Fault::Unclosed);
            }
            '\\' if has_escapes => match characters.clone().next() {
                Some('"' | '\\' | '$') => value.extend(characters.next()),
                Some('n' | 'r' | 't') => return Err(Fault::Escape),
                Some('\n') => return Err(Fault::Continuation),
                _ => value.push('\\'),
            },
            character => value.push(character),
        }
    }
    if quote == '"' {
        refuse_expansion(&text[..text.len() - characters.as_str().len()])?;
    }
    let (tail, after) = split_line(characters.as_str());
    let is_comment = tail.starts_with(char::is_whitespace) && tail.trim_start().starts_with('#');
    if !tail.trim().is_empty() && !is_comment {
        return Err(Fault::AfterQuote);
    }
    if !value.contains('\n') && !value.trim().is_empty() && value.trim() != value {
        return Err(Fault::OuterSpace);
    }
    Ok((value, after))
}

/// `${NAME}`, `$(command)`, `~/`, and a `$NAME` that starts a word. Any other `$` is a password's.
fn refuse_expansion(value: &str) -> Result<(), Fault> {
    let expands = value.match_indices('$').any(|(at, _)| {
        let (before, after) = (&value[..at], &value[at + 1..]);
        let starts_a_word = !before.ends_with(|it: char| it.is_alphanumeric() || it == '$');
        !before.ends_with('\\')
            && (after.starts_with(['{', '(']) || starts_a_word && is_capitals(leading_name(after)))
    });
    if expands || value.starts_with("~/") { Err(Fault::Expansion) } else { Ok(()) }
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn without_export(text: &str) -> &str {
    match text.split_at_checked("export".len()) {
        Some((word, rest))
            if word.eq_ignore_ascii_case("export") && rest.starts_with([' ', '\t']) =>
        {
            rest.trim_start()
        }
        _ => text,
    }
}

fn leading_name(text: &str) -> &str {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').next().unwrap_or_default()
}

fn is_capitals(name: &str) -> bool {
    name.len() > 2
        && name.starts_with(|it: char| it.is_ascii_uppercase())
        && !name.contains(|it: char| it.is_ascii_lowercase())
}

fn starts_a_setting(text: &str) -> bool {
    let name = leading_name(text);
    is_capitals(name) && text[name.len()..].starts_with('=')
}

fn is_windows_path(text: &str) -> bool {
    matches!(text.as_bytes(), [_, b':', b'\\', ..] | [b'\\' | b'.', b'\\', ..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn pairs(bytes: impl AsRef<[u8]>) -> Vec<(String, String)> {
        let all = parse(bytes.as_ref()).unwrap().into_iter();
        all.map(|it| (it.name, it.value.expose().into())).collect()
    }

    #[test]
    fn a_file_means_the_same_however_it_was_saved() {
        let clean = "FEED_URL=Zürich\nFEED_HEADERS='a: 1\nb: 2'\n";
        let typed =
            "# Mine\n\n export feed_url = \"Zürich\" # ours\n\tFeed-Headers\t='a: 1\nb: 2' ";
        let windows = format!("\u{feff}{}", typed.replace('\n', "\r\n"));
        let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
        let expected = [("FEED_URL", "Zürich"), ("FEED_HEADERS", "a: 1\nb: 2")];
        for bytes in [
            clean.into(),
            clean.repeat(2).into(),
            clean.replace('\n', "\r").into(),
            [b"# caf\xe9\n", clean.as_bytes()].concat(),
            windows.clone().into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ] {
            assert_eq!(pairs(bytes), expected.map(|(name, value)| (name.into(), value.into())));
        }
    }

    #[test]
    fn passwords_and_paths_are_taken_as_written() {
        for text in [
            "pa$$word#1",
            "#1$ecret",
            "Pa$WORD",
            "it's",
            "x-api-key: abc==",
            "http://host/?KEY=1&b=2#c",
            r"C:\new\temp\",
            r"\\server\rail\Route 5",
        ] {
            assert_eq!(pairs(format!("A={text}"))[0].1, text);
            assert_eq!(pairs(format!("A=\"{text}\" #note"))[0].1, text);
        }
        for (text, value) in [
            ("1 # note", "1"),
            (" # note", ""),
            (r"'${a} \n #b'", r"${a} \n #b"),
            (r#""user=\"me\" \$HOME \\ \d""#, r#"user="me" $HOME \ \d"#),
        ] {
            assert_eq!(pairs(format!("A={text}"))[0].1, value);
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused_with_its_line() {
        for (text, fault) in [
            (&b"A=hunter\xe9"[..], Fault::Encoding),
            (b"A\0=\0", Fault::Encoding),
            (b"hunter2", Fault::NoAssignment),
            (b"A: http://me:hunter2@host/?a=b", Fault::NoAssignment),
            (b"first=hunter2", Fault::Repeated(1)),
            (b"A='hunter2", Fault::Unclosed),
            (b"A='hunter2\nexport NEXT=b'", Fault::Unclosed),
            (b"A='hunter'2'", Fault::AfterQuote),
            (b"A='hunter'#2", Fault::AfterQuote),
            ("A=“hunter2”".as_bytes(), Fault::OddQuote),
            (b"A=hunter #2", Fault::Hash),
            (b"A = #hunter2", Fault::Hash),
            (b"A=${hunter2}", Fault::Expansion),
            (b"A=\"$HOME/rtd\"", Fault::Expansion),
            (b"A=~/rtd", Fault::Expansion),
            (br#"A="a: 1\nb: hunter2""#, Fault::Escape),
            (b"A=required \\\n password=hunter2", Fault::Continuation),
            (b"export A=1 PASSWORD=hunter2", Fault::Crowded),
            (b"A='hunter2 '", Fault::OuterSpace),
        ] {
            let refused = parse(&[b"FIRST='1\r\n2'\r\n", text].concat());
            assert_eq!(refused, Err(SyntaxError { line: 3, fault }));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_value_without_spaces_is_whole_or_refused(text in r#"[a-bA-B$#\\={(é][a-bA-B$#\\="'é]*"#) {
            if let Ok(read) = parse(format!("A={text}\nB=1").as_bytes()) {
                prop_assert_eq!((read[0].value.expose(), read.len()), (text.as_str(), 2));
            }
        }
    }
}
