//! Puts the styles, the scripts and the data into one file that may load nothing else.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A module comes after those that it imports.
const MODULES: [&str; 11] = [
    include_str!("../web/js/data.js"),
    include_str!("../web/js/csv.js"),
    include_str!("../web/js/parts.js"),
    include_str!("../web/js/heading.js"),
    include_str!("../web/js/on-time.js"),
    include_str!("../web/js/speed-map.js"),
    include_str!("../web/js/speeds.js"),
    include_str!("../web/js/regularity.js"),
    include_str!("../web/js/trips.js"),
    include_str!("../web/js/quality.js"),
    include_str!("../web/js/main.js"),
];

pub fn html(data: Value) -> String {
    let drawing = joined(shared("js/draw/"));
    // The block keeps our names apart from the map's.
    let script = format!("\"use strict\";\n{drawing}{{\n{}}}\n", joined(MODULES));
    let style = String::from_iter(shared("draw.css")) + include_str!("../web/report.css");
    let script_hash = BASE64_STANDARD.encode(Sha256::digest(&script));
    // With no `<`, no text in the data can end its element.
    let data = packed(data).to_string().replace('<', "\\u003c");
    format!(
        include_str!("../web/page.html.in"),
        script_hash = script_hash,
        style = style,
        data = data,
        script = script
    )
}

/// The map's files whose path starts so.
fn shared(prefix: &str) -> impl Iterator<Item = &'static str> {
    let files = rtd_live::web::FILES.iter().filter(move |file| file.path.starts_with(prefix));
    files.map(|file| str::from_utf8(file.bytes).expect("scripts and styles are UTF-8"))
}

/// Modules as one script: without their imports, and with their exports as plain declarations.
fn joined<'a>(modules: impl IntoIterator<Item = &'a str>) -> String {
    let (mut script, mut is_import) = (String::new(), false);
    for line in modules.into_iter().flat_map(str::lines) {
        is_import |= line.starts_with("import ");
        if !is_import {
            script.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
        }
        is_import &= !line.ends_with(';');
    }
    script
}

/// A list of objects names its fields once, and a number keeps eight digits. `data.js` unpacks it.
fn packed(value: Value) -> Value {
    match value {
        Value::Array(items) => match items.first().and_then(Value::as_object) {
            Some(first) => {
                let columns = Vec::from_iter(first.keys().cloned());
                let row = |mut item: Value| {
                    Value::from_iter(columns.iter().map(|column| packed(item[column].take())))
                };
                let rows = Value::from_iter(items.into_iter().map(row));
                Value::from_iter([("columns", json!(columns)), ("rows", rows)])
            }
            None => items.into_iter().map(packed).collect(),
        },
        Value::Object(fields) => fields.into_iter().map(|(name, it)| (name, packed(it))).collect(),
        Value::Number(number) if number.is_f64() => {
            json!(number.as_f64().and_then(|it| format!("{it:.7e}").parse::<f64>().ok()))
        }
        other => other,
    }
}
