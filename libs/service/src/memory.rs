//! Makes glibc's allocator give freed memory back. By itself it keeps the most that each thread has
//! ever used, so a program that works in bursts grows in steps.

/// For a program whose large allocations are rare: one that allocates all the time gets slower.
pub fn give_back_freed_memory() -> std::io::Result<()> {
    #[cfg(target_env = "gnu")]
    glibc::start()?;
    Ok(())
}

#[cfg(target_env = "gnu")]
#[expect(unsafe_code)]
mod glibc {
    use std::time::Duration;

    /// Larger blocks come from the system, and go back when they are freed. Unless it is set, glibc
    /// raises this limit, and with it how much it keeps at the end of each heap.
    const LARGE_BYTES: i32 = 1 << 20;

    /// How often the free pages between blocks go back.
    const TRIM_INTERVAL: Duration = Duration::from_secs(10);

    pub fn start() -> std::io::Result<()> {
        // SAFETY: it only sets a limit, under the allocator's lock.
        unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES) };
        let trim = || {
            loop {
                std::thread::sleep(TRIM_INTERVAL);
                // SAFETY: it takes the allocator's locks, and touches only free memory.
                unsafe { libc::malloc_trim(0) };
            }
        };
        std::thread::Builder::new().name("trim".into()).spawn(trim).map(drop)
    }
}
