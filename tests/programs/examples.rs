//! The program `test-examples`, which runs the example that its argument names.

#[path = "../../examples/axum_shop.rs"]
mod axum_shop;
#[path = "../../examples/tonic_health.rs"]
mod tonic_health;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    match std::env::args().nth(1).as_deref() {
        Some("axum_shop") => axum_shop::main(),
        Some("tonic_health") => tonic_health::main(),
        other => Err(format!("no example is called {other:?}").into()),
    }
}
