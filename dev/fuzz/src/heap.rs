//! The allocation cap. libFuzzer's own needs a sanitizer, which stable Rust lacks, and its look at
//! resident memory once a second misses a short peak.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static CEILING: AtomicUsize = AtomicUsize::new(usize::MAX);

#[global_allocator]
static HEAP: Capped = Capped;

struct Capped;

/// Ends the process once the heap has grown by more than `bytes` from now.
pub fn allow(bytes: usize) {
    CEILING.store(IN_USE.load(Relaxed).saturating_add(bytes), Relaxed);
}

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if IN_USE.fetch_add(layout.size(), Relaxed) + layout.size() > CEILING.load(Relaxed) {
            // A null would not do: `try_reserve` would turn the finding into an ordinary error.
            allow(usize::MAX);
            eprintln!("the input passed the allocation cap, asking for {} bytes", layout.size());
            std::process::abort();
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the block came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
