//! Hands one target to libFuzzer, under the caps on memory and time. `./x fuzz` builds and runs it.

// libFuzzer's interface is C, and the allocation cap is a global allocator.
#![allow(unsafe_code)]

mod heap;
mod targets;

use std::ffi::{CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use clap::Parser;

use targets::{TARGETS, Target};

/// What one input may add to the heap.
const HEAP_BYTES: usize = 64 << 20;
const RESIDENT_MEGABYTES: usize = 1024;
const SECONDS_PER_INPUT: u32 = 10;
const INPUT_BYTES: usize = 64 << 10;

static CHOSEN: OnceLock<&Target> = OnceLock::new();

#[derive(Parser)]
struct Options {
    /// Without one, the targets are listed
    target: Option<String>,

    /// Where the corpus and the findings are kept
    #[arg(long, default_value = ".")]
    folder: PathBuf,

    #[arg(long, default_value = "60")]
    seconds: u32,

    /// Run this one input instead
    #[arg(long)]
    replay: Option<PathBuf>,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    heap::allow(HEAP_BYTES);
    (CHOSEN.get().expect("a target was chosen").run)(input);
    heap::allow(usize::MAX);
});

unsafe extern "C" {
    fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> c_int;
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *mut *mut c_char,
        test: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

fn main() -> io::Result<()> {
    let options = Options::parse();
    let Some(name) = &options.target else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        return Ok(());
    };
    let target = TARGETS.iter().find(|target| target.name == name);
    let target = target.ok_or_else(|| io::Error::other(format!("{name} is no target")))?;
    CHOSEN.get_or_init(|| target);

    let mut arguments = vec![
        "rtd-fuzz".to_owned(),
        format!("-rss_limit_mb={RESIDENT_MEGABYTES}"),
        format!("-timeout={SECONDS_PER_INPUT}"),
    ];
    match &options.replay {
        Some(input) => arguments.push(input.display().to_string()),
        None => arguments.extend(prepare(target, &options.folder, options.seconds)?),
    }
    enlarge_signal_stack();
    std::process::exit(drive(arguments))
}

/// Writes the seeds, and gives libFuzzer's arguments for a search.
fn prepare(target: &Target, folder: &Path, seconds: u32) -> io::Result<[String; 5]> {
    let [corpus, seeds, findings] = ["corpus", "seeds", "findings"].map(|name| folder.join(name));
    [&corpus, &seeds, &findings].into_iter().try_for_each(fs::create_dir_all)?;
    for (number, seed) in (target.seeds)().iter().enumerate() {
        fs::write(seeds.join(number.to_string()), seed)?;
    }
    Ok([
        format!("-max_total_time={seconds}"),
        format!("-max_len={INPUT_BYTES}"),
        format!("-artifact_prefix={}/", findings.display()),
        corpus.display().to_string(),
        seeds.display().to_string(),
    ])
}

/// Rust's own is too small for libFuzzer to save the input that overflowed the stack.
fn enlarge_signal_stack() {
    let memory = vec![0_u8; 1 << 20].leak();
    let stack =
        libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: memory.len() };
    // SAFETY: the memory is never freed, and nothing else uses it.
    assert_eq!(unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) }, 0);
}

fn drive(arguments: Vec<String>) -> c_int {
    let mut count = arguments.len() as c_int;
    let text = |argument| CString::new(argument).expect("an argument has no NUL").into_raw();
    let pointers = arguments.into_iter().map(text).chain([std::ptr::null_mut()]);
    let mut pointers = pointers.collect::<Vec<_>>().leak().as_mut_ptr();
    // SAFETY: these are `count` C strings and a null, as `main` gets them, and they are never freed.
    unsafe { LLVMFuzzerRunDriver(&mut count, &mut pointers, LLVMFuzzerTestOneInput) }
}
