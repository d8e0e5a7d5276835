//! The pages in real Chromium. These need `chromedriver`, and some `nginx` or `mvn`, on the `PATH`.

mod adaptive_charts;
mod charts;
mod customers;
mod forms;
mod import;
mod incident;
mod java;
mod live;
mod stories;
