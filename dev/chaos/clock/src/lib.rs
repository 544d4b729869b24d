//! Moves the wall clock by as many seconds as the target of the link at `CHAOS_CLOCK` says.
//!
//! libfaketime would also move the deadlines that librdkafka works out with `gettimeofday`, while
//! the kernel judged them by the true clock. No real jump does that, so those are left alone.

#![allow(unsafe_code)]

use libc::{c_int, clockid_t, timespec};

/// # Safety
///
/// As for the C library's function: `time` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    // SAFETY: the kernel checks the pointer, and it is written here only after the kernel has.
    unsafe {
        let result = libc::syscall(libc::SYS_clock_gettime, clock, time) as c_int;
        if result == 0 && clock == libc::CLOCK_REALTIME {
            (*time).tv_sec += shift().unwrap_or(0);
        }
        result
    }
}

/// It allocates nothing, since an allocator may ask for the time.
fn shift() -> Option<libc::time_t> {
    let mut text = [0u8; 24];
    // SAFETY: the name ends in a NUL, the path is checked, and the length is the buffer's.
    let length = unsafe {
        let path = std::ptr::NonNull::new(libc::getenv(c"CHAOS_CLOCK".as_ptr()))?;
        libc::readlink(path.as_ptr(), text.as_mut_ptr().cast(), text.len())
    };
    str::from_utf8(&text[..usize::try_from(length).ok()?]).ok()?.parse().ok()
}
