//! The files under `web/`, which are built into the binary.

pub struct File {
    /// Under `web/`, such as `js/main.js`.
    pub path: &'static str,
    pub bytes: &'static [u8],
}

macro_rules! web_file {
    ($path:literal) => {
        File {
            path: $path,
            bytes: include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/web/", $path)),
        }
    };
}

pub static FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/web_files.rs"));

pub fn file(path: &str) -> Option<&'static File> {
    FILES.iter().find(|file| file.path == path)
}

impl File {
    pub fn media_type(&self) -> &'static str {
        match self.path.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js" | "mjs") => "text/javascript; charset=utf-8",
            Some("json") => "application/json",
            Some("svg") => "image/svg+xml",
            Some("png") => "image/png",
            Some("woff2") => "font/woff2",
            _ => "text/plain; charset=utf-8",
        }
    }
}
