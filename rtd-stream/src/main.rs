//! The `rtd-stream` binary.

use std::process::ExitCode;

/// It also replaces `malloc` for librdkafka, which allocates on one thread and frees on another.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    rtd_service::main(rtd_stream::run)
}
