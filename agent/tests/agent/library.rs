//! The library, inside the test process.

mod embedding;
mod methods;
