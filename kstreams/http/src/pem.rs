//! PEM text as editors leave it. TLS libraries differ in what they forgive, and some pass over a
//! certificate without a word, so all of them are given the same plain form.

/// `pem` without byte order marks, blank lines or white space around a line, and with line feeds.
pub fn plain_pem(pem: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(pem);
    // Joining two files leaves the second one's mark inside, and perhaps no line end before it.
    let text = text.replace('\u{feff}', "").replace("----------BEGIN", "-----\n-----BEGIN");
    let lines = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
    lines.flat_map(|line| [line, "\n"]).collect::<String>().into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_reads_the_same_however_it_was_saved() {
        let one = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        for saved in [
            one.to_owned(),
            format!("\u{feff}{}", one.replace('\n', "\r\n")),
            format!("\n  {}", one.replace('\n', " \t\n\n  ")),
            one.replace('\n', "\r"),
            one.trim_end().to_owned(),
        ] {
            assert_eq!(
                plain_pem(saved.repeat(2).as_bytes()),
                one.repeat(2).as_bytes(),
                "{saved:?}"
            );
        }
    }
}
