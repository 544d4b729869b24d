//! `SASL_JAAS_CONFIG`: any text, and the same text as a quoted password.

use rtd_service::settings::jaas::parse;

use super::as_on_windows;

const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let login = parse(text);
    if !text.contains('\r') {
        assert_eq!(parse(&as_on_windows(text)).ok(), login.ok());
    }
    if !text.is_empty() {
        let escapes = [('\\', r"\\"), ('"', "\\\""), ('\n', r"\n"), ('\r', r"\r")];
        let quoted = escapes.iter().fold(text.to_owned(), |text, (it, by)| text.replace(*it, by));
        let login = parse(&format!("{MODULE} required username=me password=\"{quoted}\";"));
        assert_eq!(login.unwrap().password.expose(), text);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        format!(r#"{MODULE} required username="me" password="p\40w\t";"#).into(),
        "ScramLoginModule OPTIONAL \\\n username=me \\\n password = 'pw' tokenauth=false".into(),
    ]
}
