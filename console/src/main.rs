//! The `tidegate` command.

// A large fleet's statistics are millions of small allocations a second, on every thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tidegate::run()
}
