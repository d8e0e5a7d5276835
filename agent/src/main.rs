//! The sidecar.

// A request makes a dozen small allocations, on which the system's allocator spends far longer.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tidegate_agent::sidecar::main()
}
