//! The library, inside the test process.

mod adaptive;
mod embedding;
mod methods;
