//! Lists the files under `web/`, for `src/web.rs` to build into the binary.

use std::fmt::Write;
use std::path::PathBuf;

use walkdir::WalkDir;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=web");
    let mut list = String::new();
    let entries = WalkDir::new("web").sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|it| !it.file_name().to_string_lossy().starts_with('.')) {
        let entry = entry?;
        if entry.file_type().is_file() {
            writeln!(list, "web_file!({:?}),", entry.path().strip_prefix("web")?)?;
        }
    }
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    Ok(std::fs::write(out.join("web_files.rs"), format!("&[{list}]"))?)
}
