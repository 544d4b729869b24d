//! Which files in a folder or an archive are plainly not captures.

/// What tends to lie beside captures. Captures themselves go by too many names to list.
const OTHER_ENDINGS: &str = ".md .txt .rst .pdf .docx .xlsx .csv .tsv .parquet .geojson .html .htm \
    .proto .py .ipynb .sh .bat .ps1 .toml .yaml .yml .ini .png .jpg .jpeg .log .meta .md5 .sha256 \
    .lnk .url .tmp .part .crdownload :zone.identifier ~";

const OTHER_NAMES: [&str; 14] = [
    "readme",
    "license",
    "licence",
    "md5sums",
    "sha256sums",
    "_success",
    "nohup.out",
    "thumbs.db",
    "icon\r",
    "__macosx",
    "@eadir",
    "$recycle.bin",
    "system volume information",
    "lost+found",
];

/// Whether a file or folder is one that a desktop adds, or is hidden.
pub(in crate::source) fn is_clutter(name: &str) -> bool {
    let is_hidden = name.starts_with('.') && !matches!(name, "." | "..");
    is_hidden || OTHER_NAMES.iter().any(|other| name.eq_ignore_ascii_case(other))
}

/// `path` counts from the folder or archive that was given.
pub(in crate::source) fn may_be_capture(path: &str) -> bool {
    let path = path.to_lowercase();
    let unpacked = [".gz", ".bz2", ".xz", ".zst"].iter().find_map(|it| path.strip_suffix(it));
    let path = unpacked.unwrap_or(&path);
    !path.split(['/', '\\']).any(is_clutter)
        && !OTHER_ENDINGS.split(' ').any(|ending| path.ends_with(ending))
}
