//! An `--env-file`: any bytes, and the same text as a quoted password.

use rtd_service::settings::env_file::syntax::parse;

use super::{as_on_windows, assert_brief};

pub fn run(input: &[u8]) {
    let read = parse(input);
    match &read {
        // The environment takes nothing else.
        Ok(all) => assert!(all.iter().all(|it| {
            !it.name.is_empty()
                && !it.name.contains(['=', '\0'])
                && !it.value.expose().contains('\0')
        })),
        Err(error) => assert_brief(error),
    }
    let Ok(text) = str::from_utf8(input) else { return };
    if text.contains(['\r', '\u{feff}']) {
        return;
    }
    let windows = as_on_windows(text);
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(parse(&utf16), parse(windows.as_bytes()));
    assert_eq!(parse(&utf16).ok(), read.ok());
    if !text.contains(['\'', '\n', '\0', char::REPLACEMENT_CHARACTER]) {
        let password = text.trim();
        let read = parse(format!("PASSWORD='{password}'").as_bytes()).unwrap();
        assert_eq!(read[0].value.expose(), password);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        include_str!("../../../../sample.env").into(),
        "export a = \"b\\\"\\$c\" # d\nFEED_HEADERS='a: 1\nb: 2'\nSTATE_DIR=\"C:\\new\\\"\nP=a$$b#c".into(),
    ]
}
